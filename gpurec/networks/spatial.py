"""The spatial recurrence network of an image."""

from collections.abc import Sequence
from typing import Any

from ..backend import BackendLike, select_engine
from ..recurrence.images import read_pixels
from .frame import NodeGrid
from .network import Network
from .pixels import SIZE_REMEDY, PixelLinks
from .stencil import Closeness, LinkRule, check_positive


def spatial_network(
    image: Any,
    *,
    sigma: float = 75,
    threshold: float = 0.95,
    data_range: float | None = None,
    channel_axis: int | None = None,
    mask: Any = None,
    spacing: float | Sequence[float] | None = None,
    closeness: Closeness | None = None,
    backend: BackendLike = "auto",
) -> Network:
    """The network that links pixels which are both alike and near.

    Two pixels p ≠ q are linked where w = I·D ≥ `threshold`, with I = 1 − ‖s_p − s_q‖ / `data_range`
    and D = exp(−‖p − q‖² / 2σ²) (Chen, Yang and Kumara 2018, Eqs. 4 to 7). Their Gaussian is taken
    without its normalising factor. Edges are stored only once a measure needs them; the degree
    does not.

    Parameters
    ----------
    image : array or DataArray
        (X,), (Y, X) or (Z, Y, X), with one more axis for colour. A NaN or masked pixel is no node.
    sigma : float
        The Gaussian's width, in the units of `spacing`. Edges reach σ·sqrt(−2 ln `threshold`):
        24 pixels by default.
    threshold : float
        ξ, from 0 to 1.
    data_range : float, optional
        By default the maximum less the minimum over the nodes, and for colour the norm of the
        channels' ranges. Outliers such as hot pixels are left out of it. In a flat image I = 1.
    channel_axis : int, optional
        The axis that holds the colours.
    mask : array of bool, optional
        True at the pixels to use. It has the image's shape without the channel axis.
    spacing : float or sequence of float, optional
        The distance between pixels along each axis; 1 by default.
    closeness : callable, optional
        Replaces the Gaussian. It takes an array of distances, and never rises with them.
    backend : str or Backend
        Where the network's measures are computed.

    Returns
    -------
    Network

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.tile(np.arange(80) // 10, (80, 1))
    >>> degree = spatial_network(stripes).degree()
    >>> int(degree.min()), int(degree.max())
    (238, 475)
    """
    engine = select_engine(backend, image)
    array, valid = read_pixels(image, channel_axis, mask, "`spacing=1`" if spacing is None else "")
    engine.require_memory(8 * array.size, "a copy of this image", SIZE_REMEDY)
    if data_range is not None:
        data_range = check_positive(data_range, "data_range")
    rule = LinkRule.from_options(array.ndim - 1, sigma, threshold, spacing, closeness)
    links = PixelLinks.from_image(array, valid, rule, data_range)
    grid = NodeGrid.from_image(image, channel_axis, array.shape[1:], links.node_indices)
    return Network(links, grid, backend)
