import numpy as np
import pytest
from scipy.integrate import solve_ivp

from gpurec import InputError
from gpurec.systems import lorenz, roessler, van_der_pol

PUBLISHED_SYSTEMS = [
    (lorenz, (1, 1, 1), lambda x, y, z: (10 * (y - x), 28 * x - y - x * z, -8 / 3 * z + x * y)),
    (roessler, (0.1, 0.1, 0.1), lambda x, y, z: (-y - z, x + 0.432 * y, 2 + z * (x - 4))),
    (van_der_pol, (0.5, 0), lambda x, y: (5 * (x - x**3 / 3 - y), x / 5)),
]


@pytest.mark.parametrize(("system", "start", "flow"), PUBLISHED_SYSTEMS)
def test_trajectory_matches_published_equations(system, start, flow):
    times = 0.02 * np.arange(50, 200)
    expected = solve_ivp(
        lambda t, u: flow(*u), (0, 4), start, "DOP853", times, rtol=1e-11, atol=1e-11
    )
    np.testing.assert_allclose(system(150, dt=0.02, transient=50), expected.y.T, atol=1e-5)


def test_noise_is_seeded_and_scaled_to_each_component():
    clean, noisy = lorenz(), lorenz(noise=0.4, seed=3)
    np.testing.assert_allclose((noisy - clean).std(axis=0) / clean.std(axis=0), 0.4, rtol=0.06)
    assert np.array_equal(noisy, lorenz(noise=0.4, seed=3))
    assert not np.array_equal(noisy, lorenz(noise=0.4, seed=4))


def test_longer_run_continues_shorter_run():
    assert np.array_equal(lorenz(300)[:100], lorenz(100))
    assert lorenz(1, transient=0).tolist() == [[1, 1, 1]]


@pytest.mark.parametrize(
    "options", [{"length": 0}, {"length": 2.5}, {"dt": 0}, {"noise": -1}, {"start": (1, 2)}]
)
def test_error_names_invalid_option(options):
    with pytest.raises(InputError, match=next(iter(options))):
        lorenz(**options)


@pytest.mark.filterwarnings("ignore::scipy.integrate.ODEintWarning")
def test_divergent_trajectory_raises():
    with pytest.raises(InputError, match="diverges"):
        roessler(a=3)
