"""Chen et al., Fig. 3: by intensity alone, images with one histogram have one network.

Linking by spatial distance as well distinguishes them.
"""

import numpy as np

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import create_figure
from gpurec.systems.images import autoregressive_image

options = parse_arguments(__doc__)
size = 14 if options.small else 30
smooth = autoregressive_image(size, coefficients=(1.8, -0.82), seed=3)
shuffled = np.random.default_rng(0).permutation(smooth.ravel()).reshape(size, size)

figure = create_figure(10, 6.6)
images = {"smooth": smooth, "the same pixels, shuffled": shuffled}
for axes, (name, image) in zip(figure.subplots(2, 3), images.items(), strict=True):
    axes[0].imshow(image, cmap="viridis")
    axes[0].set(title=name, xticks=[], yticks=[])
    networks = {
        "intensity alone": gpurec.recurrence_network(
            gpurec.recurrence_plot(image.ravel(), threshold=0.1 * 255)
        ),
        "intensity and distance": gpurec.spatial_network(image, sigma=size / 2, threshold=0.9),
    }
    for ax, (rule, net) in zip(axes[1:], networks.items(), strict=True):
        net.plot_graph(color=image, ax=ax)
        ax.set_title(f"{rule}\n{net.edge_count():,} edges")
save_figure(figure, options)
