"""The examples in the README and under docs/ run.

A page's `python` blocks run in order, and its `pycon` blocks as doctests, in one namespace. A `cpp` block is a program.
"""

import doctest
import os
import re
import subprocess
from pathlib import Path

import pytest

import ricci

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, languages):
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```$", page.read_text())


class Checker(doctest.OutputChecker):
    """Takes `ValueError: text` for an error that is also a ValueError."""

    def check_output(self, want, got, optionflags):
        got = re.sub(r"^ricci\._errors\.Bad(\w+)", r"\1Error", got)
        return super().check_output(want, got, optionflags)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python|pycon")], ids=lambda page: page.name)
def test_python_examples(page):
    names = {}
    runner = doctest.DocTestRunner(Checker(), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for language, text in blocks(page, "python|pycon"):
        if language == "python":
            exec(text, names)
        else:
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, None)
            runner.run(test, clear_globs=False)
            names = test.globs
    assert runner.failures == 0


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "cpp")], ids=lambda page: page.name)
def test_cpp_examples(page, tmp_path):
    library = Path(ricci.__file__).parents[2] / "libricci.a"
    for _, text in blocks(page, "cpp"):
        (tmp_path / "main.cpp").write_text(text)
        command = [os.environ.get("CXX", "c++"), "-std=c++20", f"-I{ROOT}/include", "main.cpp", library, "-pthread"]
        subprocess.run([*command, "-ldl"], cwd=tmp_path, check=True)
        printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout
        assert printed.splitlines() == re.findall(r"// prints (.*)", text)
