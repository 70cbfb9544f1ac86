"""Recurrence plots of series and matrices, and their quantification."""

from .analysis import rqa
from .batches import rqa_batch
from .build import distance_matrix, recurrence_density, recurrence_plot
from .delay import DelayEstimate, estimate_delay
from .dimension import DimensionEstimate, estimate_dimension
from .embedding import embed
from .joint import joint_recurrence_plot
from .measures import RQA
from .plot import LagProfile, RecurrencePlot
from .thresholds import rqa_thresholds
from .windows import rqa_windows

__all__ = [
    "RQA",
    "DelayEstimate",
    "DimensionEstimate",
    "LagProfile",
    "RecurrencePlot",
    "distance_matrix",
    "embed",
    "estimate_delay",
    "estimate_dimension",
    "joint_recurrence_plot",
    "recurrence_density",
    "recurrence_plot",
    "rqa",
    "rqa_batch",
    "rqa_thresholds",
    "rqa_windows",
]
