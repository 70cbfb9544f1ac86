"""Chen et al., Fig. 7: three images with the same histogram."""

import numpy as np

from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import BLUE, create_figure
from gpurec.systems.images import equal_histogram_images

options = parse_arguments(__doc__)
images = equal_histogram_images(16 if options.small else 80)

figure = create_figure(9, 4.6)
grid = figure.subplots(2, 3, height_ratios=(5, 2))
for (top_ax, bottom_ax), (name, image) in zip(grid.T, images.items(), strict=True):
    top_ax.imshow(image, cmap="gray")
    top_ax.set(title=name, xticks=[], yticks=[])
    bottom_ax.bar(range(8), np.bincount(image.ravel()), color=BLUE)
    bottom_ax.set(xlabel="grey level", ylabel="pixels", xticks=range(8))
    bottom_ax.spines[["top", "right"]].set_visible(False)
save_figure(figure, options)
