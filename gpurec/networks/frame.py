"""The location of a network's nodes in its image or series."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..backend import Engine
from ..core.arrays import Array, is_device, is_labelled
from ..core.labels import Labels, drop_channel_axis


@dataclass(frozen=True, eq=False)
class NodeGrid:
    """Converts per-node values to an array with the shape and the labels of the input."""

    shape: tuple[int, ...]
    node_indices: np.ndarray | None
    """The flat index of each node; None if every element is a node."""
    labels: Labels

    @classmethod
    def from_image(
        cls,
        image: Any,
        channel_axis: int | None,
        shape: tuple[int, ...],
        node_indices: np.ndarray | None,
    ) -> Self:
        """Return the grid of `image`, whose `shape` excludes `channel_axis`."""
        image, labels = drop_channel_axis(image, channel_axis), Labels(is_device(image))
        if is_labelled(image):
            labels = Labels(labels.on_device, image.dims, dict(image.coords.variables))
        return cls(shape, node_indices, labels)

    @property
    def on_device(self) -> bool:
        return self.labels.on_device

    @property
    def node_count(self) -> int:
        return math.prod(self.shape) if self.node_indices is None else len(self.node_indices)

    def scatter_values(self, values: np.ndarray) -> np.ndarray:
        """Return per-node `values` as a new array of `shape`, with NaN where there is no node."""
        if self.node_indices is None:
            return values.reshape(self.shape).copy()
        result = np.full(self.shape, np.nan)
        result.ravel()[self.node_indices] = values
        return result

    def label_values(self, engine: Engine, values: np.ndarray, name: str) -> Array:
        """Return the scattered `values` on the input's device, with the input's labels."""
        result = engine.to_input_device(self.scatter_values(values), self.on_device)
        return self.labels.attach_coordinates(result, self.labels.dims, name)
