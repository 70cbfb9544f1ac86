"""The k-d tree order of points, and the pairs of blocks in it that are near each other."""

from collections.abc import Callable

import numpy as np

# The smallest number of sources that a backend searches from together.
MIN_CELL_SIZE = 16


def compute_tree_order(points: np.ndarray) -> np.ndarray:
    """Return the order of (axes, n) `points` in a k-d tree whose cell sizes are powers of two.

    Every aligned run of 16, 32, 64, ... points in this order is therefore one compact box.
    """
    count = points.shape[1]
    size = 1 << (count - 1).bit_length()
    order = np.arange(count)
    points = points.astype(np.float32)
    while size > MIN_CELL_SIZE:
        split = count // size * size
        for start, stop, cell_size in ((0, split, size), (split, count, count - split)):
            if stop > start and cell_size > size // 2:
                cells = points[:, start:stop].reshape(len(points), -1, cell_size)
                indices = start + _partition_cells(cells, size // 2)
                order[start:stop], points[:, start:stop] = order[indices], points.take(indices, 1)
        size //= 2
    return order


def _partition_cells(cells: np.ndarray, rank: int) -> np.ndarray:
    """Return flat indices that put first each cell's `rank` lowest points on its widest axis."""
    cell_indices = np.arange(cells.shape[1])
    widest_axes = cells.var(axis=2).argmax(axis=0)
    offsets = np.argpartition(cells[widest_axes, cell_indices], rank, axis=1)
    return (offsets + cells.shape[2] * cell_indices[:, None]).ravel()


def find_near_blocks(
    lows: np.ndarray,
    highs: np.ndarray,
    is_near: Callable[[np.ndarray], np.ndarray],
    require_bytes: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes near each box, as int64 starts and increasing int32 indices.

    `lows` and `highs` are (axes, boxes), in tree order. `is_near` takes the (axes, pairs) gaps
    between boxes. Pairs are refined down the tree, so distant ones are never listed.
    `require_bytes` is called with the size of each refinement, and may raise.
    """
    levels = [(lows, highs)]
    while (count := lows.shape[1]) > 1:
        parents = np.arange(0, count, 2)
        lows, highs = np.minimum.reduceat(lows, parents, 1), np.maximum.reduceat(highs, parents, 1)
        levels.append((lows, highs))
    rows = columns = np.zeros(1, np.int32)
    for lows, highs in reversed(levels):
        require_bytes(4 * len(rows) * (32 * len(lows) + 64))
        rows = (2 * rows[:, None] + np.array([0, 0, 1, 1], np.int32)).ravel()
        columns = (2 * columns[:, None] + np.array([0, 1, 0, 1], np.int32)).ravel()
        exists = np.maximum(rows, columns) < lows.shape[1]
        rows, columns = rows[exists], columns[exists]
        gaps = np.maximum(lows[:, rows] - highs[:, columns], lows[:, columns] - highs[:, rows])
        near_pairs = is_near(np.maximum(gaps, 0, out=gaps))
        rows, columns = rows[near_pairs], columns[near_pairs]
    order = np.lexsort((columns, rows))
    starts = np.searchsorted(rows[order], np.arange(lows.shape[1] + 1))
    return starts.astype(np.int64), columns[order]
