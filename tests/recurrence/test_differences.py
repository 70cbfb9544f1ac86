"""Order statistics of pairwise differences, against the sorted list of all pairs."""

import numpy as np
import pytest

from gpurec.backend import selection
from gpurec.recurrence import differences

RNG = np.random.default_rng(0)
NUMBERS = {
    "normal": RNG.standard_normal(400),
    "mostly constant": np.maximum(RNG.standard_normal(400), 0.8),
    "few levels": RNG.integers(0, 3, 400).astype(float),
    "tenths": 0.1 * RNG.integers(0, 50, 400),
    "mixed scales": np.r_[1e-30 * RNG.random(200), [-1.0] * 100, 1e20 + 2**14 * np.arange(100)],
}


@pytest.mark.parametrize("margin", [0, 3])
@pytest.mark.parametrize("name", NUMBERS)
def test_order_statistics_are_exact_when_sampled(monkeypatch, name, margin):
    monkeypatch.setattr(differences, "MAX_SAMPLE_SIZE", 64)
    monkeypatch.setattr(selection, "MARGIN", margin)
    numbers = NUMBERS[name]
    ordered = np.sort(np.abs(numbers[:, None] - numbers)[np.triu_indices(len(numbers), 1)])
    pairs = differences.PairDifferences(numbers)
    borders = np.flatnonzero(np.diff(ordered))[:3] + 1
    for rank in [*np.linspace(1, len(ordered), 23).astype(int), *borders, *(borders + 1)]:
        assert pairs.select_distance(int(rank)) == ordered[rank - 1]
        assert pairs.count_within(ordered[rank - 1]) == (ordered <= ordered[rank - 1]).sum()
