"""The three flows of Riedl, Marwan and Kurths, Appendix B.

The paper keeps its solver's uneven steps. Here the steps are uniform, so a lag is a duration.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..core.checks import check_integer
from ..errors import InputError

TOLERANCE = 1e-9


def lorenz(
    length: int = 1500,
    *,
    dt: float = 0.0175,
    noise: float = 0.0,
    seed: int | None = 0,
    transient: int = 2000,
    start: Sequence[float] = (1.0, 1.0, 1.0),
    s: float = 10.0,
    r: float = 28.0,
    b: float = 8 / 3,
) -> np.ndarray:
    """Integrate the Lorenz system (Riedl et al., Eq. 14), by default sampled as in their figures.

    Parameters
    ----------
    length : int
        Samples to return.
    dt : float
        Time between samples.
    noise : float
        Standard deviation of the white noise added to each component, as a fraction of that
        component's own. The paper's signal-to-noise ratio of 2.5 is ``noise=0.4``.
    seed : int, optional
        Seeds the noise. The trajectory depends only on `start`.
    transient : int
        Samples dropped before the first.
    start : sequence of float
        The initial state.
    s, r, b : float
        The system's parameters.

    Returns
    -------
    ndarray, shape (length, 3)

    Examples
    --------
    >>> lorenz(noise=0.4).shape
    (1500, 3)
    """

    def compute_derivatives(x: float, y: float, z: float) -> tuple[float, ...]:
        return s * (y - x), r * x - y - x * z, x * y - b * z

    return _simulate_flow(compute_derivatives, start, 3, length, dt, transient, noise, seed)


def roessler(
    length: int = 1500,
    *,
    dt: float = 0.1,
    noise: float = 0.0,
    seed: int | None = 0,
    transient: int = 2000,
    start: Sequence[float] = (0.1, 0.1, 0.1),
    a: float = 0.432,
    b: float = 2.0,
    c: float = 4.0,
) -> np.ndarray:
    """Integrate the Rössler system (Riedl et al., Eq. 15), with the options of `lorenz`.

    Returns
    -------
    ndarray, shape (length, 3)

    Examples
    --------
    >>> roessler(200, dt=0.05, a=0.25, b=0.25).shape
    (200, 3)
    """

    def compute_derivatives(x: float, y: float, z: float) -> tuple[float, ...]:
        return -y - z, x + a * y, b + z * (x - c)

    return _simulate_flow(compute_derivatives, start, 3, length, dt, transient, noise, seed)


def van_der_pol(
    length: int = 1500,
    *,
    dt: float = 0.05,
    noise: float = 0.0,
    seed: int | None = 0,
    transient: int = 2000,
    start: Sequence[float] = (0.5, 0.0),
    a: float = 5.0,
) -> np.ndarray:
    """Integrate the van der Pol oscillator (Riedl et al., Eq. 16), with the options of `lorenz`.

    Returns
    -------
    ndarray, shape (length, 2)

    Examples
    --------
    >>> print(van_der_pol()[:, 0].max().round(1))
    2.0
    """
    if not a > 0:
        raise InputError(f"`a=` must be positive, not {a!r}")

    def compute_derivatives(x: float, y: float) -> tuple[float, ...]:
        return a * (x - x * x * x / 3 - y), x / a

    return _simulate_flow(compute_derivatives, start, 2, length, dt, transient, noise, seed)


def _simulate_flow(
    compute_derivatives: Callable[..., tuple[float, ...]],
    start: Sequence[float],
    component_count: int,
    length: int,
    dt: float,
    transient: int,
    noise: float,
    seed: int | None,
) -> np.ndarray:
    from scipy.integrate import odeint

    check_integer(length, "length", 1)
    check_integer(transient, "transient", 0)
    if not 0 < dt < math.inf:
        raise InputError(f"`dt=` must be positive, not {dt!r}")
    if not 0 <= noise < math.inf:
        raise InputError(f"`noise=` must be non-negative and finite, not {noise!r}")
    if np.shape(start) != (component_count,):
        raise InputError(f"`start=` must have {component_count} numbers, not {start!r}")
    states, report = odeint(
        lambda state, _: compute_derivatives(*state.tolist()),  # Python floats are faster
        start,
        dt * np.arange(max(2, transient + length)),
        rtol=TOLERANCE,
        atol=TOLERANCE,
        mxstep=100_000,
        full_output=True,
    )
    if "successful" not in report["message"] or not np.isfinite(states).all():
        raise InputError("the trajectory diverges; change the parameters, `start=` or `dt=`")
    states = states[transient : transient + length]
    white_noise = np.random.default_rng(seed).standard_normal(states.shape)
    return states + noise * states.std(axis=0) * white_noise
