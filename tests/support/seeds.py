"""The seeds of random programs. RICCI_TEST_SEEDS=first:end chooses others, and runs each on more backends."""

import os

import pytest

CHOSEN = range(*map(int, text.split(":"))) if (text := os.environ.get("RICCI_TEST_SEEDS")) else None


def seeds(count):
    """For a test's parameter. `make oracle` runs every test that has them."""
    return [pytest.param(seed, marks=pytest.mark.seeded) for seed in CHOSEN or range(count)]
