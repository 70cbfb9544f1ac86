import numpy as np
import pytest

import gpurec
from gpurec.drivers.surrogates import NullModel
from gpurec.systems import driven_field, driverless_field
from gpurec.systems.fields import DRIVERLESS, DRIVERS
from tests.drivers.records import simulate_ocean


def generate_one_surrogate(frames):
    force = gpurec.driving_force(frames, anomalies=False, bandwidth=3, backend="cpu")
    record = force.analysis.record
    surrogate = NullModel.fit_record(force.engine, record).generate_surrogate(force.engine, (0, 0))
    return surrogate.array.reshape(frames.shape)


def test_surrogate_preserves_covariances_but_not_values():
    frames = driverless_field(length=400, size=8)
    surrogate = generate_one_surrogate(frames)
    for shift in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (2, 0, 1)]:
        actual, expected = (np.mean(f * np.roll(f, shift, (0, 1, 2))) for f in (surrogate, frames))
        assert actual == pytest.approx(expected, rel=0.03)
    assert abs(np.corrcoef(surrogate.ravel(), frames.ravel())[0, 1]) < 0.15


def test_surrogate_has_ties_and_interpolated_gaps_of_record():
    frames = driverless_field("zeros", length=200, size=8)
    frames[50:53, 2], frames[:, 0, 0] = np.nan, np.nan
    surrogate = generate_one_surrogate(frames)
    assert np.mean(surrogate[:, 1:] == 0) == pytest.approx(0.8, abs=0.02)
    np.testing.assert_allclose(
        surrogate[49:54, 2], np.linspace(surrogate[49, 2], surrogate[53, 2], 5)
    )
    assert np.isnan(surrogate[:, 0, 0]).all()


def test_seed_gives_same_surrogates_on_every_backend(backend):
    field = simulate_ocean(24, 3, 4)
    field[5, 1, 1] = np.nan
    force = gpurec.driving_force(field, bandwidth=3, backend="cpu")
    actual, expected = (force.significance(surrogates=9, backend=b) for b in (backend, "cpu"))
    assert actual.z == pytest.approx(expected.z, abs=0.1)
    assert set(actual.z) == {"pattern", "texture", "anisotropy"}
    assert force.significance(surrogates=9, seed=1).z != expected.z


def test_statistics_equal_variance_fractions_after_smoothing():
    force = gpurec.driving_force(driverless_field(length=60, size=8), bandwidth=4)
    raw, smoothed, centring = (
        force.similarity,
        gpurec.smooth(force.similarity, 4),
        np.eye(60) - 1 / 60,
    )
    top = np.linalg.eigvalsh(centring @ smoothed @ centring)[-1]
    result = force.significance(surrogates=9, anisotropy=False)
    expected = {
        "pattern": top / np.trace(centring @ raw @ centring),
        "texture": smoothed.mean(axis=1).var() / raw.mean(axis=1).var(),
    }
    assert result.statistic == pytest.approx(expected, rel=1e-4)
    assert "nothing beyond a linear process" in repr(result)
    assert "no driver" not in repr(result)
    assert "band" in result.withheld


@pytest.mark.parametrize(
    "kind", ["scale", *(pytest.param(k, marks=pytest.mark.slow) for k in list(DRIVERS)[1:])]
)
def test_significance_flags_driver(kind):
    force = gpurec.driving_force(driven_field(kind, seed=31)[0], blur=4, bandwidth=10)
    assert DRIVERS[kind] in force.significance(anisotropy=kind == "orientation").flagged


@pytest.mark.slow
@pytest.mark.parametrize("kind", DRIVERLESS)
def test_driverless_fields_have_few_false_alarms(kind):
    period = 12 if kind in ("seasonal variance", "polar night") else None
    fields = (driverless_field(kind, length=240, size=16, seed=seed) for seed in range(40, 55))
    assert (
        sum(bool(gpurec.driving_force(f, period=period).significance().flagged) for f in fields)
        <= 1
    )


def test_significance_supports_states():
    states = np.random.default_rng(0).normal(size=(200, 5))
    assert not gpurec.driving_force(states, bandwidth=8).significance().flagged
    states *= np.exp(np.sin(np.arange(200) / 15))[:, None]
    assert "texture" in gpurec.driving_force(states, bandwidth=8).significance().flagged


def test_too_few_surrogates_raise():
    with pytest.raises(gpurec.InputError, match="at least 9"):
        gpurec.driving_force(simulate_ocean()).significance(surrogates=2)


def test_too_many_surrogates_raise():
    with pytest.raises(gpurec.TooLargeError, match="at most 100,000"):
        gpurec.driving_force(simulate_ocean()).significance(surrogates=10**9)
