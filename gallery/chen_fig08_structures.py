"""Chen et al., Fig. 8: the networks of three images with the same histogram, by grey level.

With eight levels, one step is a seventh of the range. At the default threshold, 0.95, only equal
levels are linked (above); at 0.85 neighbouring levels are too, as the paper describes (below).
"""

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import create_figure
from gpurec.systems.images import equal_histogram_images

options = parse_arguments(__doc__)
images = equal_histogram_images(8 if options.small else 80)

figure = create_figure(11, 7.6)
for axes, (name, image) in zip(figure.subplots(2, 3).T, images.items(), strict=True):
    for ax, threshold in zip(axes, (0.95, 0.85), strict=True):
        gpurec.spatial_network(image, threshold=threshold).plot_graph(ax=ax)
        ax.set_title(f"{name}, ξ = {threshold}")
figure.colorbar(ax.collections[-1], ax=figure.axes, label="grey level", shrink=0.4)
save_figure(figure, options)
