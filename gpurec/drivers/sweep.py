"""The result of `driving_force_sweep`."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..backend import BackendLike
from ..core.arrays import to_host
from . import report
from .result import DrivingForce

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Driving forces at several blurs and bandwidths. ``sweep[blur, bandwidth]`` is one of them.

    Attributes
    ----------
    blurs, bandwidths : tuple
        As they were given.
    forces : tuple of DrivingForce
        All bandwidths of the first blur, then of the second, and so on.
    """

    blurs: tuple[Any, ...]
    bandwidths: tuple[Any, ...]
    forces: tuple[DrivingForce, ...]

    def __repr__(self) -> str:
        return f"Sweep(blurs={list(self.blurs)}, bandwidths={list(self.bandwidths)})"

    def __len__(self) -> int:
        return len(self.forces)

    def __iter__(self) -> Iterator[DrivingForce]:
        return iter(self.forces)

    def __getitem__(self, key: tuple[Any, Any]) -> DrivingForce:
        keys = itertools.product(self.blurs, self.bandwidths)
        return dict(zip(keys, self.forces, strict=True))[key]

    def to_dataframe(self) -> "pandas.DataFrame":
        """One row for each blur, bandwidth and time, with `pattern`, `texture` and `band`."""
        import pandas

        tables = (
            {"blur": force.blur, "bandwidth": force.bandwidth, "time": force.time}
            | force.series(anisotropy=False)
            for force in self.forces
        )
        return pandas.concat(map(pandas.DataFrame, tables), ignore_index=True)

    def plot(self, *, title: str | None = None, backend: BackendLike | None = None) -> "Figure":
        """A row for each blur: its recurrence plot, and its series at every bandwidth."""
        from ..plotting.drivers import build_sweep_figure

        rows, first = [], self.forces[0]
        for forces in itertools.batched(self.forces, len(self.bandwidths)):
            density = to_host(forces[0].recurrence.block_density(backend=backend))
            lines = [(report.format_bandwidth(f), f.series(anisotropy=False)) for f in forces]
            rows.append((forces[0].analysis.similarity.format_blur(), density, lines))
        title = report.format_heading(first) if title is None else title
        return build_sweep_figure(*report.compute_plot_times(first), rows, title)
