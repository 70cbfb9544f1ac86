"""Riedl et al., Fig. 1: noise dissolves the lines of the Lorenz system's recurrence plot."""

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import create_figure

options = parse_arguments(__doc__)
length = 400 if options.small else 1500

figure = create_figure(11, 5.4)
panels = {"(a) Lorenz system": 0.0, "(b) With noise at a signal-to-noise ratio of 2.5": 0.4}
for ax, (title, noise) in zip(figure.subplots(1, 2), panels.items(), strict=True):
    plot = gpurec.recurrence_plot(gpurec.systems.lorenz(length, noise=noise), rate=0.05)
    ax.imshow(plot.to_numpy().T, cmap="Greys", origin="lower", interpolation_stage="data")
    ax.set(title=title, xlabel="State $i$", ylabel="State $j$")
save_figure(figure, options)
