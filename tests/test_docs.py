"""The examples in the README and under docs/ run, and the files that they name exist.

A page's `python` blocks run in order, and its `pycon` blocks as doctests, in one namespace.
A `cpp` or `c` block is a program.
"""

import doctest
import linecache
import re

import pytest
from programs import ROOT, built, output_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, languages):
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```$", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python|pycon")], ids=lambda page: page.name)
def test_python_examples(page, monkeypatch):
    names = {}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for position, (language, text) in enumerate(blocks(page, "python|pycon")):
        if language == "python":
            file = f"<{page.name}, block {position}>"  # where ricci.jit finds a function's source
            monkeypatch.setitem(linecache.cache, file, (len(text), None, text.splitlines(keepends=True), file))
            exec(compile(text, file, "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, None)
            runner.run(test, clear_globs=False)
            names = test.globs
    assert runner.failures == 0


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "cpp|c")], ids=lambda page: page.name)
def test_cpp_examples(page, tmp_path):
    for language, text in blocks(page, "cpp|c"):
        source = tmp_path / f"main.{language}"
        source.write_text(text)
        assert output_of(built(source, tmp_path)).splitlines() == re.findall(r"// prints (.*)", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_files_exist(page):
    named = re.findall(r"`((?:benchmarks|examples|include|kernels|python|src|tests)/[\w./*]*)`", page.read_text())
    assert [path for path in named if not any(ROOT.glob(path))] == []
