"""Order statistics by bracketing, against a full sort."""

import numpy as np
import pytest

from gpurec.backend import select_engine, selection
from gpurec.backend.cuda import selection as cuda_selection

RNG = np.random.default_rng(0)
VALUES = {
    "normal": RNG.normal(size=6000),
    "mostly constant": np.maximum(RNG.normal(size=6000), 0.8),
    "sorted float32": np.sort(RNG.random(6000, np.float32)),
    "few levels": RNG.integers(0, 4, 6000),
    "gaps": np.where(RNG.random(6000) < 0.4, np.nan, RNG.normal(size=6000)),
    "biased sample": np.where(np.arange(6000) % 500 % 97 == 0, -9.0, RNG.random(6000)),
    "infinite": np.where(RNG.random(6000) < 0.4, np.inf, 1) * RNG.normal(size=6000),
    "subnormal float32": (1e-41 * RNG.normal(size=6000)).astype(np.float32),
}


def check_order_statistics(backend, values, block_count):
    blocks = [select_engine(backend).asarray(part) for part in np.split(values, block_count)]
    ordered = np.sort(values[~np.isnan(values)])
    ranks = [0, 1, 900, 901, len(ordered) // 2, len(ordered) - 1]
    actual = selection.select_order_statistics(lambda: blocks, ranks, len(ordered))
    assert actual == ordered[ranks].tolist()


@pytest.mark.parametrize("name", VALUES)
def test_ranks_are_exact_when_brackets_miss_or_overflow(backend, monkeypatch, name):
    monkeypatch.setattr(selection, "SAMPLE_SIZE", 62)
    monkeypatch.setattr(selection, "MAX_CANDIDATES", 300)
    check_order_statistics(backend, VALUES[name], 12)


@pytest.mark.parametrize("name", ["gaps", "subnormal float32"])
def test_radix_selection_splits_long_rows_among_blocks(gpu, monkeypatch, name):
    monkeypatch.setattr(cuda_selection, "MAX_SINGLE_BLOCK_VALUES", 100)
    check_order_statistics(gpu, np.tile(VALUES[name], 3), 1)


def test_stride_that_divides_row_length_costs_no_extra_pass(monkeypatch):
    """Each column has its own range of values, so a sample of every 29th column is biased."""
    values = RNG.random((400, 87)) + 1e3 * (np.arange(87) % 29)
    monkeypatch.setattr(selection, "SAMPLE_SIZE", values.size // 29)
    passes = []

    def iter_blocks():
        passes.append(values)
        return [values]

    actual = selection.select_order_statistics(iter_blocks, [values.size // 2], values.size)
    assert (actual, len(passes)) == ([np.sort(values, None)[values.size // 2]], 2)


def test_selection_handles_more_blocks_than_candidates(monkeypatch):
    monkeypatch.setattr(selection, "SAMPLE_SIZE", 500)
    monkeypatch.setattr(selection, "MAX_CANDIDATES", 100)
    blocks, ranks = np.random.default_rng(0).normal(size=(800, 200)), [40_000, 80_000, 120_000]
    actual = selection.select_order_statistics(lambda: blocks, ranks, blocks.size)
    assert actual == np.sort(blocks, axis=None)[ranks].tolist()
