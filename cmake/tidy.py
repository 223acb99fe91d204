"""Run clang-tidy on all that a configured build compiles, and on the kernels' headers: tidy.py BUILD JOBS."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OURS = f"^{ROOT}/(\\./)?(include|src|kernels|python|tests|examples)/"


def commands(build: Path) -> list[list[str]]:
    compiled = {entry["file"] for entry in json.loads((build / "compile_commands.json").read_text())}
    ours = [path for path in compiled if path.startswith((str(ROOT), str(build))) and "site-packages" not in path]
    result = [["-p", str(build), path] for path in ours if "nanobind" not in path and "kernel_headers" not in path]
    result.append(
        [str(ROOT / "tests/fuzz/fuzz_text.cpp"), "--", "-std=c++20", f"-I{ROOT}/include", f"-I{ROOT}/src", f"-I{ROOT}"]
    )
    common = sorted(ROOT.glob("kernels/common/*.hpp"))
    for platform, folder in (("kernels/cpu/platform.hpp", "cpu"), ("tests/emulator/prelude.hpp", "cuda")):
        unit = build / f"all_{folder}_kernels.cpp"
        headers = [ROOT / platform, *common, *sorted(ROOT.glob(f"kernels/{folder}/*"))]
        unit.write_text("".join(f'#include "{header}"\n' for header in headers))
        result.append([str(unit), "--", "-std=c++20", f"-I{ROOT}"])
    return result


def tidy(arguments: list[str]) -> bool:
    # A unity build includes .cpp files.
    options = [f"--config-file={ROOT}/.clang-tidy", f"--header-filter={OURS}", "--checks=-bugprone-suspicious-include"]
    done = subprocess.run(["clang-tidy", "--quiet", *options, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        sys.exit(not all(list(pool.map(tidy, commands(Path(sys.argv[1]).resolve())))))
