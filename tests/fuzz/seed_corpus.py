"""Writes each program under tests/cases, and under tests/fuzz, to files in the given folder, in several lengths."""

import re
import sys
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
tests = Path(__file__).parents[1]
for path in [*tests.glob("cases/*.ricci"), *tests.glob("fuzz/*.ricci")]:
    for number, case in enumerate(path.read_text().split("## ")[1:]):
        text = re.sub(r"(?m)^#.*\n", "", case.split("\n", 1)[1])
        for padding in range(4 if path.parent.name == "fuzz" else 1):
            (folder / f"{path.parent.name}-{path.stem}-{number}-{padding}").write_text(text + "\n" * padding)
