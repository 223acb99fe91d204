"""Writes each program under tests/cases, and in control.ricci, to a file of its own in the given folder."""

import re
import sys
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
tests = Path(__file__).parents[1]
for path in [*tests.glob("cases/*.ricci"), *tests.glob("fuzz/*.ricci")]:
    for number, case in enumerate(path.read_text().split("## ")[1:]):
        (folder / f"{path.parent.name}-{path.stem}-{number}").write_text(
            re.sub(r"(?m)^#.*\n", "", case.split("\n", 1)[1])
        )
