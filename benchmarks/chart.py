#!/usr/bin/env python3
"""Draw each task's speed-up over its fastest peer, from the file that `measure.py --json` writes.

    chart.py results.json docs/speed.svg [--hardware NAME]

A run in which any contender failed is refused, since a missing peer would flatter the speed-up.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import statistics
from collections.abc import Iterator
from html import escape
from pathlib import Path

TITLES = dict(map="maps", reduce="reductions", scatter="scatters", recur="recurrences", train="forward and backward")
TITLES |= dict(series="series and tables", science="scientific loops", learning="machine learning")

# In pixels. A column holds a name, a bar and its figure.
COLUMNS, NAME, BARS, FIGURE = 3, 165, 100, 40
MARGIN, TOP, LINE = 14, 50, 15

# The chart has its own background, because a page's theme may not be the one that the browser reports.
STYLE = """
text { font: 11px sans-serif; fill: #1f2328 } .title { font-size: 14px } .title, .family { font-weight: bold }
.page { fill: #ffffff } .faster { fill: #0969da } .slower { fill: #bc4c00 } line { stroke: #818b98 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117 } .faster { fill: #4493f8 } .slower { fill: #f0883e }
}
"""

Family = tuple[str, dict[str, float]]  # a prefix of the workloads' names, and their speed-ups


def figure(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 0.995 else 1 if ratio < 9.95 else 0}f}×"


def lines_in(column: list[Family]) -> int:
    return sum(len(ratios) + 2 for _, ratios in column)


def in_columns(families: list[Family]) -> list[list[Family]]:
    """The families in order, cut so that the longest column is as short as it can be."""
    choices = itertools.combinations(range(1, len(families)), min(COLUMNS, len(families)) - 1)
    layouts = ([families[a:b] for a, b in itertools.pairwise((0, *cuts, len(families)))] for cuts in choices)
    return min(layouts, key=lambda columns: max(map(lines_in, columns)))


def draw_column(column: list[Family], left: int, least: float, most: float) -> Iterator[str]:
    def x_of(ratio: float) -> float:
        return left + NAME + BARS * math.log(ratio / least) / math.log(most / least)

    y, even = TOP, x_of(1)
    for family, ratios in column:
        title = " ".join(TITLES.get(part, part) for part in family.split("/"))
        mean = figure(statistics.geometric_mean(ratios.values()))
        y += LINE
        yield f'<text class="family" x="{left}" y="{y}">{escape(title)}: geometric mean {mean}</text>'
        yield f'<line x1="{even:.1f}" x2="{even:.1f}" y1="{y + 4}" y2="{y + 4 + LINE * len(ratios)}"/>'
        for name, ratio in ratios.items():
            y += LINE
            start, end = sorted((even, x_of(ratio)))
            kind = "slower" if ratio < 1 else "faster"
            yield f'<text x="{left}" y="{y}">{escape(name)}</text>'
            yield f'<rect class="{kind}" x="{start:.1f}" y="{y - 9}" width="{end - start:.1f}" height="10"/>'
            yield f'<text x="{end + 4:.1f}" y="{y}">{figure(ratio)}</text>'
        y += LINE


def chart(speed_ups: dict[str, float], hardware: str) -> str:
    families: dict[str, dict[str, float]] = {}
    for workload, ratio in speed_ups.items():
        family, _, name = workload.rpartition("/")
        families.setdefault(family, {})[name] = ratio
    columns = in_columns(list(families.items()))
    least, most = min(1, *speed_ups.values()), max(2, *speed_ups.values())
    pitch = NAME + BARS + FIGURE
    width, height = 2 * MARGIN + COLUMNS * pitch, TOP + LINE * max(map(lines_in, columns))
    title = f"Speed-up over the fastest peer, on {escape(hardware)}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<title>{title}</title><style>{STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
        f'<text class="title" x="{MARGIN}" y="24">{title}</text>',
        f'<text x="{MARGIN}" y="40">The scale is logarithmic. Left of the line, the peer is faster.</text>',
    ]
    for position, column in enumerate(columns):
        parts += draw_column(column, MARGIN + position * pitch, least, most)
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--hardware", help="what the run was on, if the results do not say")
    args = parser.parse_args()
    if not (rows := json.loads(args.results.read_text())):
        parser.error(f"{args.results} has no workloads")
    if incomplete := [row["name"] for row in rows if row["failed"] or not row.get("speed_up")]:
        parser.error(f"a contender failed or was missing in {', '.join(incomplete)}")
    if not (hardware := args.hardware or rows[0].get("hardware")):
        parser.error(f"{args.results} does not name its hardware: pass --hardware")
    args.svg.write_text(chart({row["name"]: row["speed_up"] for row in rows}, hardware), encoding="utf-8")


if __name__ == "__main__":
    main()
