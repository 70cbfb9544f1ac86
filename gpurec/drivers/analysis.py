"""A prepared record with its similarity and nuisance: the input of results and surrogates."""

from dataclasses import dataclass

from ..backend import Engine
from ..core.arrays import Array, to_host
from ..fields.record import Record
from .nuisance import (
    Nuisance,
    Projection,
    fit_projection,
    measure_gap_artefact,
    select_artefact_steps,
)
from .similarity import Similarity
from .surrogates import NullModel

# The seeds of `significance` have two entries, so none gives the same surrogate.
ARTEFACT_SEED = (0, 0, 1)


@dataclass(frozen=True)
class Analysis:
    """One record at one blur."""

    record: Record
    similarity: Similarity
    nuisance: Nuisance

    @property
    def resident_bytes(self) -> int:
        return self.record.resident_bytes + self.similarity.resident_bytes

    def fit_projection(self, engine: Engine, matrix: Array, *, is_contrast: bool) -> Projection:
        """Return the projection for `matrix`, which is the record's similarity or its contrast.

        The artefact of gaps is measured by applying the record's gaps to a surrogate.
        """
        engine, artefact = engine.local.reserve_arrays(matrix), None
        if self.nuisance.has_gap_artefact:
            steps = select_artefact_steps(self.nuisance, self.record.coverage)
            model = NullModel.fit_record(engine, self.record)
            frames = model.generate_frame_pairs(
                engine.reserve_arrays(model.spectra), ARTEFACT_SEED, steps
            )
            del model
            engine = engine.reserve_arrays(frames)
            pairs = self.similarity.with_values(engine, frames)
            compute_pairs = pairs.compute_contrast if is_contrast else pairs.compute_matrix
            pair_matrix = to_host(compute_pairs(engine.reserve_memory(pairs.resident_bytes)))
            artefact = measure_gap_artefact(self.nuisance, steps, pair_matrix)
        return fit_projection(engine, matrix, self.nuisance, artefact)
