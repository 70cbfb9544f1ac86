"""Riedl et al., Fig. 4: without two separate regions of state space, the bands fade."""

import numpy as np

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import create_figure

options = parse_arguments(__doc__)
length = 400 if options.small else 1000
systems = {
    "(a) Van der Pol oscillator": gpurec.systems.van_der_pol(length),
    "(b) Rössler system": gpurec.systems.roessler(length),
}

figure = create_figure(11, 5.4)
for ax, (title, states) in zip(figure.subplots(1, 2), systems.items(), strict=True):
    smoothed = gpurec.smooth(gpurec.distance_matrix(states), 10)
    rows, columns = np.nonzero(gpurec.column_extrema(smoothed, kind="minima"))
    ax.plot(columns, rows, ".", color="black", markersize=1.2, markeredgewidth=0)
    ax.set(title=f"{title}: column minima", xlabel="State $i$", ylabel="State $j$")
    ax.set(xlim=(0, length), ylim=(0, length), aspect="equal")
save_figure(figure, options)
