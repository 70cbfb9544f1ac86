"""Gridded records: anomalies, bins and mapograms."""

from .mapograms import mapogram_similarity
from .record import Preparation
from .seasons import anomalies, seasonal_cycle

__all__ = ["Preparation", "anomalies", "mapogram_similarity", "seasonal_cycle"]
