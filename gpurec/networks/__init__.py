"""Recurrence networks of images and of series, and their measures."""

from .network import Network, Paths
from .series import network_windows, recurrence_network
from .spatial import spatial_network

__all__ = ["Network", "Paths", "network_windows", "recurrence_network", "spatial_network"]
