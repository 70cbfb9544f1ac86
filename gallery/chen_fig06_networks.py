"""Chen et al., Fig. 6: noise, a 2-D AR(2) process and a periodic image, and their networks."""

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import create_figure
from gpurec.systems.images import autoregressive_image, noise_image, periodic_image

options = parse_arguments(__doc__)
size = 20 if options.small else 200
images = {
    "uniform noise": noise_image(size),
    "2-D AR(2)": autoregressive_image(size),
    "periodic": periodic_image(size, period=size / 4),
}

figure = create_figure(11, 7.4)
for (top_ax, bottom_ax), (name, image) in zip(figure.subplots(2, 3).T, images.items(), strict=True):
    top_ax.imshow(image, cmap="gray")
    top_ax.set(title=name, xticks=[], yticks=[])
    net = gpurec.spatial_network(image)
    net.plot_graph(ax=bottom_ax)
    bottom_ax.set_title(f"{net.edge_count():,} edges")
figure.colorbar(bottom_ax.collections[-1], ax=figure.axes[3:], label="grey level", shrink=0.7)
save_figure(figure, options)
