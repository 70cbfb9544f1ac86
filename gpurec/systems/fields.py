"""Simulated fields: with a known driver that affects neither mean nor EOFs, and without one."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

DRIVERS = {
    "scale": "texture",
    "variance": "pattern",
    "patch": "pattern",
    "coupling": "texture",
    "orientation": "anisotropy",
}
"""The property that each kind of driver changes, and the series that detects it."""
DRIVERLESS = ("red noise", "zeros", "seasonal variance", "outage", "clouds", "polar night")
_AUTOCORRELATION = 0.5


def driven_field(
    kind: str = "scale", *, length: int = 500, size: int = 32, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a noisy field under a slow driver, with the same Gaussian histogram in each frame.

    The driver d is sin(2πt/170) + 0.6 sin(2πt/73), scaled to [0, 1]. The noise is AR(1) in time
    (φ = 0.5) under a periodic Gaussian filter of σ = 1 pixel; x and y run from −1 to 1.

    Parameters
    ----------
    kind : str
        ``"scale"``: σ = 0.7 + 1.3 d. ``"variance"``: times exp(0.4 (2d − 1) x). ``"patch"``: up to
        three times the amplitude in a patch at x = 0.7 (2d − 1). ``"coupling"``: a lattice of
        logistic maps with a coupling of 0.2 + 0.3 d. ``"orientation"``: σ = 2^±(2d − 1).
    length, size : int
        The number of frames, and the pixels along each side.
    seed : int

    Returns
    -------
    frames : (length, size, size) array
    driver : (length,) array

    Examples
    --------
    >>> frames, driver = driven_field("patch", length=100)
    >>> frames.shape, driver.shape
    ((100, 32, 32), (100,))
    """
    _check_kind(kind, tuple(DRIVERS))
    rng, time = np.random.default_rng(seed), np.arange(length)
    driver = np.sin(2 * np.pi * time / 170) + 0.6 * np.sin(2 * np.pi * time / 73)
    driver = (driver - driver.min()) / np.ptp(driver)
    if kind == "coupling":
        return _match_gaussian_histogram(_simulate_lattice(rng, 0.2 + 0.3 * driver, size)), driver
    d, x = driver[:, None, None], np.linspace(-1, 1, size)
    signed_driver, noise = 2 * d - 1, _generate_red_noise(rng, length, size)
    sigmas = {"scale": (0.7 + 1.3 * d,) * 2, "orientation": (2**signed_driver, 2**-signed_driver)}
    frames = _apply_gaussian_filter(noise, *sigmas.get(kind, (1, 1)))
    if kind == "variance":
        frames *= np.exp(0.4 * signed_driver * x)
    if kind == "patch":
        frames *= 1 + 2 * np.exp(-((x - 0.7 * signed_driver) ** 2 + x[:, None] ** 2) / 0.08)
    return _match_gaussian_histogram(frames), driver


def driverless_field(
    kind: str = "red noise", *, length: int = 500, size: int = 32, seed: int = 0
) -> np.ndarray:
    """Simulate the noise of `driven_field` with no driver, and an artefact of real records.

    Parameters
    ----------
    kind : str
        ``"red noise"``: none. ``"zeros"``: 80 % of the values are zero. ``"outage"``: a tenth of
        the frames, in one run, are missing. ``"clouds"``: patches of missing values, whose cover
        falls from 45 % to 5 %. ``"seasonal variance"`` and ``"polar night"`` have a year of 12
        steps, in which the amplitude varies by ±60 %, or up to half the rows are missing.
    length, size, seed : int
        As for `driven_field`.

    Returns
    -------
    (length, size, size) array, with NaN where missing

    Examples
    --------
    >>> float((driverless_field("zeros", length=50) == 0).mean())
    0.8
    """
    _check_kind(kind, DRIVERLESS)
    rng = np.random.default_rng(seed)
    frames = _apply_gaussian_filter(_generate_red_noise(rng, length, size), 1, 1)
    season = np.cos(2 * np.pi * np.arange(length) / 12)
    if kind == "zeros":
        frames = np.maximum(frames - np.quantile(frames, 0.8), 0)
    elif kind == "seasonal variance":
        frames *= 1 + 0.6 * season[:, None, None]
    elif kind == "outage":
        start = rng.integers(length // 10, 8 * length // 10)
        frames[start : start + length // 10] = np.nan
    elif kind == "clouds":
        clouds = _compute_ranks(_apply_gaussian_filter(rng.normal(size=frames.shape), 2, 2))
        frames[clouds < np.linspace(0.45, 0.05, length)[:, None, None]] = np.nan
    elif kind == "polar night":
        frames[np.arange(size) / size < season[:, None] / 2 - 0.01] = np.nan
    return frames


def _check_kind(kind: str, kinds: tuple[str, ...]) -> None:
    if kind not in kinds:
        raise InputError(f"`kind=` must be one of {', '.join(map(repr, kinds))}, not {kind!r}")


def _generate_red_noise(rng: np.random.Generator, length: int, size: int) -> np.ndarray:
    noise = rng.normal(size=(length, size, size))
    for t in range(1, length):
        noise[t] = _AUTOCORRELATION * noise[t - 1] + np.sqrt(1 - _AUTOCORRELATION**2) * noise[t]
    return noise


def _apply_gaussian_filter(
    noise: np.ndarray, row_sigma: ArrayLike, column_sigma: ArrayLike
) -> np.ndarray:
    """Apply a periodic Gaussian filter whose widths may differ between frames."""
    size = noise.shape[1]
    rows = np.multiply(np.fft.fftfreq(size)[:, None], row_sigma)
    columns = np.multiply(np.fft.rfftfreq(size), column_sigma)
    gain = np.exp(-2 * np.pi**2 * (rows**2 + columns**2))
    return np.fft.irfft2(np.fft.rfft2(noise) * gain, (size, size))


def _simulate_lattice(rng: np.random.Generator, couplings: np.ndarray, size: int) -> np.ndarray:
    """Return every third step of logistic maps coupled to four neighbours, after a transient."""
    state, frames, transient = rng.random((size, size)), [], 50
    for coupling in [couplings[0]] * transient + list(couplings):
        for _ in range(3):
            mapped = 4 * state * (1 - state)
            neighbour_sum = sum(
                np.roll(mapped, shift, axis) for shift in (-1, 1) for axis in (0, 1)
            )
            state = (1 - coupling) * mapped + coupling / 4 * neighbour_sum
        frames.append(state)
    return np.array(frames[transient:])


def _compute_ranks(frames: np.ndarray) -> np.ndarray:
    """Return each value's rank in its frame, as a fraction between 0 and 1."""
    flat = frames.reshape(len(frames), -1)
    ranks = np.empty(flat.shape)
    np.put_along_axis(ranks, flat.argsort(axis=1), np.arange(flat.shape[1]) + 0.5, axis=1)
    return ranks.reshape(frames.shape) / flat.shape[1]


def _match_gaussian_histogram(frames: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(_compute_ranks(frames))
