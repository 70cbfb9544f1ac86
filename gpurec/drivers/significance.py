"""A test of whether the series hold more slow variation than a linear process would give them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..backend import Engine
from ..core.arrays import Array, to_host
from ..core.checks import check_integer
from ..errors import TooLargeError
from ..recurrence.smoothing import smooth_matrix
from .analysis import Analysis
from .eigen import compute_leading_eigenpairs
from .nuisance import Projection
from .series import compute_row_means
from .similarity import Similarity
from .surrogates import NullModel

Z_THRESHOLD = 4
MIN_SURROGATES, MAX_SURROGATES = 9, 100_000
# The error of an eigenvalue is about the square of this tolerance on the residual.
EIGENVALUE_TOLERANCE = 1e-3
MAX_BATCH_SIZE = 32


@dataclass(frozen=True, repr=False)
class Significance:
    """Each series' statistic against those of linear Gaussian surrogates.

    Attributes
    ----------
    z : dict
        Standard deviations above the surrogates' mean, by series. Above 4 is significant. A low z
        means that a linear process explains the series; it does not mean that there is no driver.
    withheld : dict
        The reason for each series that has no z.
    statistic : dict
        The record's statistic, by series.
    null : dict
        The surrogates' statistics, by series.
    surrogates, seed : int
    """

    z: Mapping[str, float]
    withheld: Mapping[str, str]
    statistic: Mapping[str, float]
    null: Mapping[str, np.ndarray]
    surrogates: int
    seed: int

    @property
    def flagged(self) -> tuple[str, ...]:
        """The series with z above 4."""
        return tuple(name for name, z in self.z.items() if z > Z_THRESHOLD)

    def __repr__(self) -> str:
        lines = [f"Against {self.surrogates} linear surrogates (seed {self.seed}):"]
        for name, z in self.z.items():
            verdict = "more than" if z > Z_THRESHOLD else "nothing beyond"
            lines.append(f"  {name:<11} z = {z:.1f}: {verdict} a linear process")
        lines += [f"  {name:<11} no z: {reason}" for name, reason in self.withheld.items()]
        return "\n".join(lines)


def check_surrogate_options(surrogates: int, seed: int) -> None:
    """Raise an InputError unless `surrogates` and `seed` are integers within their limits."""
    if check_integer(surrogates, "surrogates", MIN_SURROGATES) > MAX_SURROGATES:
        raise TooLargeError(
            f"`surrogates=` must be at most {MAX_SURROGATES:,}, not {surrogates:,}. Each costs as "
            "much as the analysis itself, and 999 already give z to about 2 %"
        )
    check_integer(seed, "seed", 0)


@dataclass(frozen=True)
class SurrogateTest:
    """The settings under which a record and its surrogates are reduced to statistics.

    Each statistic is the fraction of a series' variation that remains after smoothing.
    """

    analysis: Analysis
    bandwidth: float
    projection: Projection
    contrast_projection: Projection | None
    """None if anisotropy is not tested."""

    def run_test(self, engine: Engine, count: int, seed: int) -> Significance:
        """Test the record against `count` surrogates."""
        observed = self.compute_statistics(engine, [self.analysis.similarity], 1)[0]
        null = self._compute_null_statistics(engine, count, seed).T
        names = ("pattern", "texture", "anisotropy")[: len(observed)]
        z_scores, withheld = {}, {"band": "it has no statistic of its own; see pattern"}
        for name, statistic, null_statistics in zip(names, observed, null, strict=True):
            with np.errstate(divide="ignore", invalid="ignore"):
                sample = _normalise_statistic(null_statistics)
                z = (_normalise_statistic(statistic) - sample.mean()) / sample.std(ddof=1)
            if math.isfinite(z) and np.ptp(sample) > 0:
                z_scores[name] = float(z)
            else:
                withheld[name] = "its statistic is undefined, or the same for all surrogates"
        observed_by_name = dict(zip(names, observed.tolist(), strict=True))
        null_by_name = dict(zip(names, null, strict=True))
        return Significance(z_scores, withheld, observed_by_name, null_by_name, count, seed)

    def compute_statistics(
        self, engine: Engine, similarities: Iterable[Similarity], count: int
    ) -> np.ndarray:
        """Return a row of statistics for each of `count` similarities, solved as one batch."""
        size = self.analysis.record.values.shape[0]
        stack, rows = engine.xp.empty((count, size, size)), []
        engine = engine.reserve_arrays(stack)
        for similarity, smoothed in zip(similarities, stack, strict=True):
            anisotropy = []
            if self.contrast_projection is not None:
                contrast = self.contrast_projection.apply_to(
                    engine, similarity.compute_contrast(engine)
                )
                anisotropy.append(self._smooth_and_measure(engine, contrast, smoothed)[0])
                del contrast
            matrix = self.projection.apply_to(engine, similarity.compute_matrix(engine))
            texture, mean = self._smooth_and_measure(engine, matrix, smoothed)
            centred_trace = to_host(matrix.diagonal()).sum(dtype=np.float64) - size * mean
            rows.append([1 / (centred_trace or math.nan), texture, *anisotropy])
            del similarity, matrix
        statistics = np.array(rows)
        statistics[:, 0] *= compute_leading_eigenpairs(
            engine, stack, 1, centre=True, tolerance=EIGENVALUE_TOLERANCE
        )[0][:, 0]
        return statistics

    def _smooth_and_measure(self, engine: Engine, matrix: Array, out: Array) -> tuple[float, float]:
        """Smooth `matrix` into `out`; return the row means' variance ratio and the matrix mean."""
        smooth_matrix(engine, matrix, self.bandwidth, out=out)
        before, after = compute_row_means(engine, matrix), compute_row_means(engine, out)
        return after.var() / (before.var() or math.nan), before.mean()

    def _compute_null_statistics(self, engine: Engine, count: int, seed: int) -> np.ndarray:
        model = NullModel.fit_record(engine.local, self.analysis.record)
        engine = engine.reserve_arrays(model.spectra)
        step_count, pixel_count = self.analysis.record.values.shape
        # A surrogate's values, bins, strips and matrices; and its entry in the batch.
        tile_bytes, item_bytes = (
            (48 * pixel_count + 24 * step_count) * step_count,
            8 * step_count**2,
        )
        if not engine.can_fit(tile_bytes + item_bytes):
            # Each surrogate is streamed, and its strips are distributed instead.
            spans = (range(index, index + 1) for index in range(count))
            return np.vstack([_run_batch(engine, span, self, model, seed) for span in spans])
        batches = engine.run(
            _run_batch,
            count,
            *(self, model, seed),
            item_bytes=item_bytes,
            tile_bytes=tile_bytes,
            max_items=min(MAX_BATCH_SIZE, engine.compute_batch_size(item_bytes)),
            label="Surrogates",
        )
        return np.vstack([to_host(statistics) for _, statistics in batches])


def _run_batch(
    engine: Engine, span: range, test: SurrogateTest, model: NullModel, seed: int
) -> np.ndarray:
    """Return the statistics of the surrogates with the indices in `span`."""
    analysis = test.analysis
    # One surrogate exists at a time, and it is as large as the record.
    remaining = engine.reserve_memory(analysis.resident_bytes)

    def iter_similarities() -> Iterator[Similarity]:
        for index in span:
            yield analysis.similarity.with_values(
                remaining, model.generate_surrogate(engine.local, (seed, index))
            )

    return test.compute_statistics(remaining, iter_similarities(), len(span))


def _normalise_statistic(fractions: np.ndarray) -> np.ndarray:
    """Return the cube root of the odds, a variance ratio; it is near normal (Wilson–Hilferty)."""
    fractions = np.minimum(fractions, 1 - 1e-6)
    return np.cbrt(fractions / (1 - fractions))
