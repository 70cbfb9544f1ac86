import itertools

import numpy as np
import pytest

import gpurec
from gpurec.backend import select_engine
from gpurec.core.arrays import to_host
from gpurec.recurrence.bandwidth import find_first_minimum
from gpurec.systems import driven_field
from tests.drivers.records import compute_score


@pytest.mark.parametrize("seed", range(40))
def test_first_minimum_is_first_prominent_one(seed):
    rng, lags = np.random.default_rng(seed), np.arange(400)
    wave = 0.05 * rng.random() * np.cos(2 * np.pi * lags / rng.uniform(4, 150))
    profile = np.maximum(0, rng.uniform(0, 0.05) + wave + 0.01 * rng.normal(size=400)).round(3)
    means = [1] + [profile[t - t // 4 : t + t // 4 + 1].mean() for t in range(1, 100)]
    means, prominent = np.round(means, 12), []
    for level, group in itertools.groupby(range(100), means.__getitem__):
        lags = list(group)
        sides = means[lags[0] :: -1], means[lags[-1] :]
        rims = [max(itertools.takewhile(level.__le__, side)) for side in sides]
        lag = (lags[0] + lags[-1]) // 2
        if min(rims) - level >= 2 * np.sqrt(0.05 * 0.95 / (400 - lag)):
            prominent.append(lag)
    assert find_first_minimum(profile, 0.05, 400) == next(iter(prominent), None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sum_diagonals_matches_trace(backend, dtype):
    engine, matrix = select_engine(backend), np.random.default_rng(0).random((70, 70), dtype)
    actual = to_host(engine.fields.sum_diagonals(engine.asarray(matrix)))
    expected = [np.trace(matrix, lag, dtype=np.float64) for lag in range(70)]
    np.testing.assert_allclose(actual, expected, rtol=1e-14)


def test_bandwidth_equals_memory_without_minimum():
    states = np.random.default_rng(0).normal(size=(200, 300)).cumsum(axis=0)
    force = gpurec.driving_force(states)
    means = np.array([np.diagonal(force.similarity, lag).mean() for lag in range(1, 50)])
    excess = means - force.similarity[~np.eye(200, dtype=bool)].mean()
    assert force.bandwidth == 1 + np.argmax(excess <= excess[0] / np.e)
    assert "memory" in force.bandwidth_rule


def test_bandwidth_widens_for_weak_slow_driver():
    frames, driver = driven_field("patch", seed=21)
    force = gpurec.driving_force(frames)
    assert 8 <= force.bandwidth <= 25
    assert compute_score(force.pattern, driver) > 0.85


def test_bandwidth_is_capped_for_late_minimum():
    frames, driver = driven_field("scale", seed=21)
    force = gpurec.driving_force(frames)
    assert (force.bandwidth, force.minimum_lag > 50) == (25, True)
    assert compute_score(force.texture, driver) > 0.95
