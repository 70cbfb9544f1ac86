"""Counts and order statistics of the differences between all pairs of numbers, from one sort."""

import numpy as np

from ..backend.selection import Sample, search_ranks

# A sample has one pair per level, within these bounds, so it costs about as much as a count.
MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 2**12, 2**14


class PairDifferences:
    """The absolute differences of the unordered pairs of `numbers`, which are never all stored.

    The distinct numbers are the levels. A limit on the difference is represented by its `ends`:
    for each level, the index of the first level that exceeds it by more than the limit.
    """

    def __init__(self, numbers: np.ndarray) -> None:
        levels, self.weights = np.unique(numbers, return_counts=True)
        self.levels = levels.astype(np.float64)
        self.offsets = np.concatenate([[0], np.cumsum(self.weights)])

    def count_within(self, distance: float) -> int:
        """Return the number of pairs that differ by at most `distance`."""
        return self._count_pairs(self._find_ends(distance))

    def select_distance(self, rank: int) -> float:
        """Return the difference at a one-based `rank`."""
        equal_ends = np.arange(1, len(self.levels) + 1)
        zero_count = self._count_pairs(equal_ends)
        if rank <= zero_count:
            return 0.0
        sample, total = self._sample_between(equal_ends, np.full_like(equal_ends, len(equal_ends)))

        def count_bracket(
            _: np.ndarray, lows: np.ndarray, highs: np.ndarray, capacity: int
        ) -> tuple[np.ndarray, Sample]:
            low, high = max(float(lows[0]), 0.0), float(highs[0])
            to_low, to_high = self._find_ends(low), self._find_ends(high)
            below_low = self._find_ends(np.nextafter(low, 0), to_low)
            below_high = np.maximum(self._find_ends(np.nextafter(high, 0), to_high), to_low)
            cumulative = map(self._count_pairs, (below_low, to_low, below_high, to_high))
            counts = np.diff([zero_count, *cumulative])
            return counts[None], self._sample_between(to_low, below_high)[0]

        ranks = np.array([rank - zero_count - 1])
        return float(search_ranks(ranks, np.array([total]), sample, count_bracket)[0])

    def _find_ends(self, distance: float, estimate: np.ndarray | None = None) -> np.ndarray:
        """Return the ends for `distance`, bisecting wherever `estimate` is wrong."""
        levels = self.levels
        # The sum rounds differently from the difference, so this is only an estimate.
        ends = levels.searchsorted(levels + distance, "right") if estimate is None else estimate
        following = np.append(levels, np.nan)[ends]
        wrong = np.flatnonzero(
            (levels[ends - 1] - levels > distance) | (following - levels <= distance)
        )
        inside, outside = wrong, np.full_like(wrong, len(levels))
        while (outside - inside > 1).any():
            middle = (inside + outside) // 2
            is_near = levels[middle] - levels[wrong] <= distance
            inside, outside = np.where(is_near, middle, inside), np.where(is_near, outside, middle)
        ends = ends if estimate is None else ends.copy()
        ends[wrong] = outside
        return ends

    def _count_pairs(self, ends: np.ndarray) -> int:
        total = int(self.offsets[-1])
        return int(self.weights @ self.offsets[ends]) - total * (total + 1) // 2

    def _sample_between(self, lower_ends: np.ndarray, upper_ends: np.ndarray) -> tuple[Sample, int]:
        """Sample the pairs between two limits (all of them, if few), and return their count."""
        stops = self.offsets[upper_ends]
        cumulative = np.cumsum(self.weights * (stops - self.offsets[lower_ends]))
        total = int(cumulative[-1])
        size = min(max(len(self.levels), MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE)
        pair_indices = np.arange(min(total, size))
        if total > size:
            pair_indices = np.sort(np.random.default_rng(total).integers(total, size=size))
        lower = cumulative.searchsorted(pair_indices, "right")
        partner = stops[lower] - 1 - (cumulative[lower] - 1 - pair_indices) // self.weights[lower]
        upper = self.offsets.searchsorted(partner, "right") - 1
        differences = self.levels[upper] - self.levels[lower]
        return Sample(differences[None], np.array([0]), np.array([len(differences)])), total
