"""benchmarks/chart.py."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from programs import ROOT


def row(name, speed_up, **rest):
    return dict(name=name, speed_up=speed_up, failed={}) | rest


def draw(folder, rows, *flags):
    (folder / "results.json").write_text(json.dumps(rows))
    command = [sys.executable, "-S", ROOT / "benchmarks/chart.py", "results.json", "speed.svg", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_bars_are_grouped_and_logarithmic(tmp_path):
    rows = [row("map/a<b", 0.5), row("recur/b", 2), row("more/map/c", 1), row("recur/d", 8), row("new/e", 64)]
    assert draw(tmp_path, rows, "--hardware", "Q & Co").returncode == 0
    svg = ElementTree.parse(tmp_path / "speed.svg").getroot()
    texts = [text.text for text in svg.findall("{*}text")]
    assert texts[0].endswith("on Q & Co")
    assert texts[2:10] == [
        *("maps: geometric mean 0.50×", "a<b", "0.50×"),
        *("recurrences: geometric mean 4.0×", "b", "2.0×", "d", "8.0×"),
    ]
    bars = svg.findall("{*}rect")[1:]
    assert [bar.get("class") for bar in bars] == ["slower"] + ["faster"] * 4
    widths = [float(bar.get("width")) for bar in bars]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 1, 3, 0, 6], rel=0.01)
    for text in svg.findall("{*}text"):
        assert 0 < float(text.get("x")) < float(svg.get("width"))
        assert 0 < float(text.get("y")) < float(svg.get("height"))


def test_the_fields_families_have_titles(tmp_path):
    rows = [row("series/a", 1), row("science/b", 2), row("learning/c", 4)]
    assert draw(tmp_path, rows, "--hardware", "an abacus").returncode == 0
    titles = [text.text for text in ElementTree.parse(tmp_path / "speed.svg").findall("{*}text[@class='family']")]
    assert [title.split(":")[0] for title in titles] == ["series and tables", "scientific loops", "machine learning"]


def test_the_results_may_name_the_hardware(tmp_path):
    assert draw(tmp_path, [row("map/a", 1, hardware="an abacus")]).returncode == 0
    assert "on an abacus" in (tmp_path / "speed.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([], "no workloads"),
        ([row("map/a", 9, failed=dict(torch="out of memory"))], "failed or was missing in map/a"),
        ([row("map/a", 0.0)], "failed or was missing in map/a"),
        ([dict(name="map/a", failed={})], "failed or was missing in map/a"),
        ([row("map/a", 2)], "pass --hardware"),
    ],
)
def test_an_incomplete_run_is_not_drawn(tmp_path, rows, reason):
    done = draw(tmp_path, rows)
    assert done.returncode != 0 and reason in done.stderr
    assert not (tmp_path / "speed.svg").exists()
