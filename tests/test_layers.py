"""Includes run one way: a folder of `src` includes only those that the architecture lists before it."""

import re

from programs import ROOT

SOURCE = ROOT / "src"
LAYERS = re.findall(r"(?m)^\| `src/([\w/]+)` \|", (ROOT / "docs/architecture.md").read_text())
FILES = sorted(SOURCE.rglob("*.[ch]pp"))


def layer_of(path):
    return max((layer for layer in LAYERS if path.startswith(f"{layer}/")), key=len, default=None)


def test_the_architecture_lists_each_folder():
    assert {layer_of(str(file.relative_to(SOURCE))) for file in FILES} == set(LAYERS)


def test_no_folder_includes_a_later_one():
    edges = [
        (name, included)
        for name in (str(file.relative_to(SOURCE)) for file in FILES)
        for included in re.findall(r'#include "(.+)"', (SOURCE / name).read_text())
        if (SOURCE / included).exists()
    ]
    assert len(edges) > len(FILES)
    assert [edge for edge in edges if LAYERS.index(layer_of(edge[1])) > LAYERS.index(layer_of(edge[0]))] == []


def test_kernels_include_nothing_of_the_hosts():
    for file in (ROOT / "kernels").glob("*/*"):
        allowed = ("kernels/common/", f"kernels/{file.parent.name}/", "include/ricci/functions.hpp")
        assert all(path.startswith(allowed) for path in re.findall(r'#include "(.+)"', file.read_text())), file


def test_only_the_table_runs_a_rewrite():
    """A rule is named where it is declared and defined, and in the table. The architecture describes each."""
    rules = re.findall(r"RICCI_RULE\((?!function)(\w+)", (SOURCE / "rewrite/table.cpp").read_text())
    assert rules
    code = "".join(re.sub(r"//.*", "", file.read_text()) for file in FILES)
    assert [rule for rule in rules if len(re.findall(rf"\b{rule}\(", code)) != 2] == []
    described = (ROOT / "docs/architecture.md").read_text().split("## Rewrites")[1].split("\n## ")[0]
    assert [rule for rule in rules if f"`{rule}`" not in described] == []
