"""Chen, Yang and Kumara's rule for linking pixels (Eqs. 4 to 7), as a table over offsets."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from ..errors import InputError, TooLargeError

type Closeness = Callable[[np.ndarray], np.ndarray]

# A network is rejected if it exceeds both limits: the rule is then no longer local, and the image
# is too large to compare all pairs.
MAX_STENCIL_SIZE = 250_000
MAX_COMPARISONS = 1e11
_INFINITY_BITS = np.float64(np.inf).view(np.int64)


@dataclass(frozen=True)
class Gaussian:
    """The closeness exp(−d² / 2σ²)."""

    sigma: float

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        return np.exp(-(distance**2) / (2 * self.sigma**2))


@dataclass(frozen=True)
class LinkRule:
    """Pixels are linked where (1 − intensity difference / data range) × closeness ≥ ξ."""

    closeness: Closeness
    threshold: float
    spacing: tuple[float, ...]  # along z, y and x

    @classmethod
    def from_options(
        cls, axis_count: int, sigma: Any, threshold: Any, spacing: Any, closeness: Any = None
    ) -> Self:
        """Check the options of `spatial_network` for an image with `axis_count` spatial axes."""
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"`threshold=` must be from 0 to 1, not {threshold!r}")
        if closeness is None:
            closeness = Gaussian(check_positive(sigma, "sigma"))
        elif not callable(closeness):
            raise InputError(f"`closeness=` must be a function of distances, not {closeness!r}")
        if np.ndim(spacing) == 0:
            spacing = [1 if spacing is None else spacing] * axis_count
        if len(spacing) != axis_count:
            raise InputError(
                f"`spacing=` must have a number for each of {axis_count} axes, not {spacing!r}"
            )
        steps = tuple(check_positive(step, "spacing") for step in spacing)
        return cls(closeness, float(threshold), (1.0,) * (3 - axis_count) + steps)

    def compute_closeness(self, offsets: list[np.ndarray]) -> np.ndarray:
        """Return D of Eq. 6 at `offsets` in pixels along the three axes."""
        squares = sum(
            (offset * step) ** 2 for offset, step in zip(offsets, self.spacing, strict=True)
        )
        distance = np.sqrt(squares)
        # No pixel is linked to itself, so a function such as 1/d need not have a value at 0.
        is_distinct = distance > 0
        result = np.ones(distance.shape)
        result[is_distinct] = self.closeness(distance[is_distinct])
        if not (np.isfinite(result) & (result >= 0)).all():
            raise InputError("`closeness=` must return a finite number ≥ 0 at every distance")
        return result

    def compute_limits(self, shape: tuple[int, ...], data_ranges: np.ndarray) -> np.ndarray:
        """Return the `Pixels.limits` of images of `shape`, (channels, Z, Y, X), one a data range.

        Each entry is the last float64 difference that Eq. 7 accepts, so the table and the formula
        never disagree.
        """
        tabulate = (
            _tabulate_gaussian if isinstance(self.closeness, Gaussian) else _tabulate_quotients
        )
        quotients, level_indices = tabulate(self, shape[1:])
        ranges, is_colour = data_ranges[:, None], shape[0] > 1
        with np.errstate(all="ignore"):
            limits = _find_last_accepted(
                lambda difference: normalise_difference(difference, ranges, is_colour) <= quotients,
                np.where(ranges > 0, (quotients * ranges) ** (1 + is_colour), np.inf),
            )
        limits = np.where(quotients < 0, -1, limits)
        table = np.full((len(ranges), *np.add(level_indices.shape, 1)), -1.0)
        table[:, :-1, :-1, :-1] = limits[:, level_indices]
        # The entry at offset 0 serves bounding boxes that overlap.
        table[:, 0, 0, 0] = table.reshape(len(table), -1)[:, 1:].max(axis=1, initial=0)
        return table


def check_positive(value: Any, name: str) -> float:
    """Return the option `name` as a finite, positive float."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"`{name}=` must be a positive number, not {value!r}")
    return float(value)


def normalise_difference(difference: np.ndarray, data_range: Any, is_colour: bool) -> np.ndarray:
    """Return 1 − I of Eq. 5 from the absolute difference, or for colour the sum of squared ones."""
    norm = np.sqrt(difference) if is_colour else difference
    return norm / np.where(data_range > 0, data_range, np.inf)


def compute_envelope(limits: np.ndarray) -> np.ndarray:
    """Return the largest limit at each offset or beyond it; rounding can make a limit increase."""
    envelope = np.flip(limits, (-3, -2, -1))
    for axis in (-3, -2, -1):
        envelope = np.maximum.accumulate(envelope, axis)
    return np.flip(envelope, (-3, -2, -1))


def _tabulate_quotients(rule: LinkRule, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest accepted 1 − I, or -1, for each distinct closeness, and each offset's."""
    radii = [_find_radius(rule, axis, size) for axis, size in enumerate(shape)]
    stencil_size = math.prod(2 * radius + 1 for radius in radii)
    comparison_count = stencil_size * math.prod(shape)
    if stencil_size > MAX_STENCIL_SIZE and comparison_count > MAX_COMPARISONS:
        raise TooLargeError(
            f"at a threshold of {rule.threshold:g} edges reach {max(radii):,} pixels, so "
            f"{math.prod(shape):,} pixels need {comparison_count:.1e} comparisons (the limit is "
            f"{MAX_COMPARISONS:.0e}); raise `threshold=`, lower `sigma=`, or shrink the image "
            "with `resize=`"
        )
    closeness = rule.compute_closeness(list(np.ix_(*(np.arange(radius + 1) for radius in radii))))
    levels, level_indices = np.unique(closeness, return_inverse=True)
    with np.errstate(all="ignore"):
        quotients = _find_last_accepted(
            lambda quotient: (1 - quotient) * levels >= rule.threshold, np.zeros(len(levels))
        )
    return np.where(levels >= rule.threshold, quotients, -1), level_indices.reshape(closeness.shape)


# A user's function may be unhashable or have state, so only the Gaussian's tables are cached.
_tabulate_gaussian = functools.lru_cache(4)(_tabulate_quotients)


def _find_radius(rule: LinkRule, axis: int, size: int) -> int:
    """Return the largest offset along `axis` at which two pixels can be linked."""
    closeness = rule.compute_closeness([np.arange(1, size) * (other == axis) for other in range(3)])
    if (np.diff(closeness) > 1e-12 * closeness[1:]).any():
        raise InputError("`closeness=` must not rise with distance; pass a decreasing function")
    return int(np.flatnonzero(closeness >= rule.threshold).max(initial=-1)) + 1


def _find_last_accepted(
    is_accepted: Callable[[np.ndarray], np.ndarray], estimates: np.ndarray
) -> np.ndarray:
    """Return the largest finite floats that a monotonic test accepts, or 0, by bisecting bits.

    The search starts within 8 ulps of `estimates` wherever that brackets the result.
    """
    bits = np.abs(estimates).view(np.int64)
    low, high = np.maximum(bits - 8, 0), np.minimum(bits + 8, _INFINITY_BITS)
    low_is_accepted = is_accepted(low.view(np.float64))
    high = np.where(is_accepted(high.view(np.float64)), _INFINITY_BITS, high)
    low, high = np.where(low_is_accepted, low, 0), np.where(is_accepted(0 * low), high, 0)
    for _ in range(int((high - low).max()).bit_length()):
        middle = low + (high - low) // 2
        accepted = is_accepted(middle.view(np.float64))
        low, high = np.where(accepted, middle, low), np.where(accepted, high, middle)
    return low.view(np.float64)
