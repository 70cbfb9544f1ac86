"""Chen et al., Fig. 2: an image's recurrence plot has four axes, and shows only in slices."""

import gpurec
from gallery.common import parse_arguments, save_figure

options = parse_arguments(__doc__)
size = 30 if options.small else 60
image = gpurec.systems.periodic_image(size, period=30) + 0.03 * gpurec.systems.noise_image(size)
plot = gpurec.generalised_recurrence_plot(image, rate=0.08)
save_figure(plot.plot((8, 14)), options)
