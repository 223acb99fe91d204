"""Random programs give what their own plain Python loops give. `make oracle` runs many more of them."""

import collections
import dataclasses
import functools
import re

import backends
import pytest
from oracle import check, families
from programs import ONLY_ON_A_CPU, ONLY_ON_A_GPU, ROOT, SKELETONS

SEARCHED = 8000
# What `explain` says where a pass has done something, or has found the limit of what it can do.
PASSES = {
    "hold_wider": "held wider",
    "tabulate": r"^(sum|logsumexp)\[.*: float\d+\[.*\], new",
    "tabulate, for a statement that can fail": "^the first bad item",
    "tabulate, in order": "in order, as it is repeated",
    "slide_windows": "^suffixes",
    "computed where it is read": "not stored",
    "joined": "in one kernel with",
    "totals of a scan": "combine the totals of its parts",
    "regroup": "one index at a time",
    "unroll": "written out",
    "lift": "compute a reduction ahead",
    "products": "BLAS",
    "laid out factors": "lay a factor out",
    "nested tiles": "one reduction inside another",
    "parts": "combine the parts",
    "border": "tests only at the border",
    "affine scan": "is affine\n  scan",
    "linear scan": "is linear in . values\n  scan",
    "associative scan": "is associative in .*\n  scan",
    "clamped scan": "is clamped\n  scan",
    "the largest state with an algebra": "linear in 8 values",
    "a larger state": "its state has 9 values",
    "the longest lag in registers": "its state has 16 values",
    "wavefronts": "by wavefronts",
    "blocks in one kernel": "the whole block is one kernel",
    "blocks by steps": "launches of its own",
    "exact sums": "exact sums",
    "last writes": "make each bin's last write",
    "sorted bins": "take each bin's steps",
    "staged targets": "in case the statement fails",
    "gradients of rows in order": "^first row",
    "gradients of rows out of order": "add along each range",
}
THRESHOLDS = ["special_work", "step_width", "reduce_items", "unroll_items", "window_items", "lift_items", "part_items"]
THRESHOLDS += ["row_items", "tile_columns", "tile_part", "library_work", "private_bytes", "bins_per_update"]
THRESHOLDS += ["exact_cells", "sort_items", "across_rows", "serial_rows", "scan_steps", "team_items", "team_depth"]
THRESHOLDS += ["sliding_items"]
TUNING = (ROOT / "src/tuning/tuning.hpp").read_text()

program = functools.cache(families.program)


@functools.cache
def plan_of(seed, backend):
    """With its gradient's, if the loops give that."""
    both = check.wanted_of(program(seed)) and program(seed).has_gradient
    try:
        return "".join(check.explain(program(seed), backend, gradient) for gradient in [False, True][: 1 + bool(both)])
    except check.Refused:
        return ""


def run_one_that(backend, is_it):
    """The first of such programs whose loops settle some values."""
    for seed in filter(is_it, range(SEARCHED)):
        if check.check_run(program(seed), [backend])["elements"]:
            return
    pytest.fail("no program reaches it")


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_programs_pass_the_verifier(first):
    plans = [check.check_plans(program(seed), backends.DEVICES) for seed in range(first, first + 500)]
    assert sum(plan["programs"] for plan in plans) > 490


RARE = {"a band": 2488, "one value, by twos": 4467, "a check in its own guard": 137800}
RARE |= {"seven sums over a record": 7029, "a reduction in a bound that can fail": 209320}
RARE |= {"a table beyond its array, in a gradient": 685}


@pytest.mark.parametrize("seed", RARE.values(), ids=RARE)
def test_rare_program(on_device, seed):
    assert check.check_run(program(seed), [on_device])["programs"] == 1


@pytest.mark.parametrize("seed", range(3 * len(families.FAMILIES)))
@pytest.mark.sweep
def test_program(on_device, seed):
    counts = check.check_run(program(seed), [on_device])
    assert counts["programs"] + counts["refused"] == 1


@pytest.mark.parametrize("family", [families.layers, families.normalised])
@pytest.mark.parametrize("turn", range(8))
@pytest.mark.sweep
def test_gradients_with_tiny_tiles(family, turn):
    """Only those have checkpoints, and sums across rows, at sizes that the loops have time for."""
    seed = families.RARE_FAMILIES[family] * (turn + 1) - 1
    tiny = [backends.RAISED_TINY, [backends.CPU_TINY, backends.GPU_TINY][turn % 2]]
    assert program(seed).family is family and check.check_run(program(seed), tiny)["programs"] == 1


def test_the_loops_settle_most_values():
    small = [program(seed) for seed in range(1000) if program(seed).work <= 200 and program(seed).samples is None]
    runs = [check.check_run(each, [backends.REFERENCE]) for each in small]
    counts = sum(runs, collections.Counter())
    open_shares = [run["open"] / (run["open"] + run["elements"]) for run in runs if run["open"]]
    assert sum(open_shares) < len(small) / 20 and counts["gradients"] > len(small) / 2
    assert counts["tangent elements"] > counts["tangents"] > len(small) / 2 and counts["batches"] > len(small) / 2
    assert 0 < counts["errors"] < len(small) / 10


@pytest.mark.parametrize("name", SKELETONS)
@pytest.mark.sweep
def test_skeleton(on_device, name):
    if on_device.gpu and name in ONLY_ON_A_CPU:
        pytest.skip("a GPU has no such skeleton")
    if not on_device.gpu and name in ONLY_ON_A_GPU:
        pytest.skip("a CPU has no such skeleton")
    # Checkpoints and chains wait for more work than the loops have time for.
    tiny = backends.GPU_TINY if on_device.gpu else backends.CPU_TINY
    backend = tiny if name in ("reverse_sweep", "chain") else on_device
    run_one_that(backend, lambda seed: f"\n  {name}: " in plan_of(seed, backend))


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.sweep
def test_pass(on_device, name):
    run_one_that(on_device, lambda seed: re.search(PASSES[name], plan_of(seed, on_device), re.M))


@pytest.mark.parametrize("side", [1 / 4, 4])
@pytest.mark.parametrize("name", THRESHOLDS)
@pytest.mark.sweep
def test_programs_lie_on_each_side_of_a_threshold(name, side):
    """So that moving it that way changes a plan, on some device."""

    def moved(backend):
        base, *shift = re.search(rf"X\({name}, (.*?), (.*?)\)", TUNING)[1 + backend.gpu].split("<<")
        value = max(1, int((int(base) << int(*shift or [0])) * side))
        return dataclasses.replace(backend, name=f"{backend.name} {name} {value}", tuning={name: value})

    pairs = [(backend, moved(backend)) for backend in backends.DEVICES]
    assert any(plan_of(seed, one) != plan_of(seed, other) for seed in range(SEARCHED) for one, other in pairs)
