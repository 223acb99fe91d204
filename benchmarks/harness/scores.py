"""Speed-ups, their means, and how they are printed."""

import statistics

from tasks import FIELD

from harness.trial import Row

FAILED = 0.01  # the speed-up of a task that ricci fails
LEVEL = 0.95
FIELD_FAMILIES = {task.family for task in FIELD}


def speed_up(row: Row) -> float:
    peers = [us for label, us in row["us"].items() if label != "ricci"]
    return float(f"{min(peers) / row['us']['ricci']:.3g}") if peers and "ricci" in row["us"] else FAILED


def lines_of(row: Row) -> str:
    parts = [f"{row['name']:38}"]
    parts += [f"speed-up {row['speed_up']:<8}"] if "speed_up" in row else []
    parts += [f"floor {row['floor_us']:g} |"] if "floor_us" in row else []
    times = ", ".join(f"{label} {us:g}" for label, us in sorted(row["us"].items(), key=lambda item: item[1]))
    parts += [times or ("failed" if row["failed"] else "passed")]
    return "\n".join([" ".join(parts), *(f"    {label} failed: {why}" for label, why in row["failed"].items())])


def groups_of(rows: list[Row]) -> dict[str, list[Row]]:
    """The rows of each family, and then those of the whole field."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["name"].rpartition("/")[0], []).append(row)
    field = [row for family, members in groups.items() if family in FIELD_FAMILIES for row in members]
    return groups | ({"field": field} if field else {})


def summary(group: str, rows: list[Row]) -> str:
    parts = [f"{group}: {len(rows)} tasks"]
    if all("speed_up" in row for row in rows):
        ratios = [row["speed_up"] for row in rows]
        parts += [f"geometric mean speed-up {statistics.geometric_mean(ratios):.3g}", f"worst {min(ratios):g}"]
        parts += [f"{sum(ratio >= LEVEL for ratio in ratios)} level or ahead"]
    elif all("ricci" in row["us"] for row in rows):
        parts += [f"geometric mean {statistics.geometric_mean(row['us']['ricci'] for row in rows):.1f} us"]
    return ", ".join([*parts, f"{sum(bool(row['failed']) for row in rows)} with a failed contender"])


def fast_enough(rows: list[Row], need: float, worst: float) -> bool:
    """`need` is for the mean of the whole field, and of each family outside it. A missing speed-up counts as 0."""
    ratios = {group: [row.get("speed_up", 0) for row in members] for group, members in groups_of(rows).items()}
    means = [
        statistics.geometric_mean(values) if all(values) else 0
        for group, values in ratios.items()
        if group not in FIELD_FAMILIES
    ]
    return min(means) >= need and min(map(min, ratios.values())) >= worst
