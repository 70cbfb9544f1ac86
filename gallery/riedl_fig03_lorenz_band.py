"""Riedl et al., Fig. 3: a band of column minima traces the Lorenz system's z."""

import numpy as np
from scipy.signal import find_peaks

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import GREEN, RED, create_figure

options = parse_arguments(__doc__)
length = 600 if options.small else 1500
clean, noisy = gpurec.systems.lorenz(length), gpurec.systems.lorenz(length, noise=0.4)
z, width = clean[:, 2], 10
smoothed = gpurec.smooth(gpurec.distance_matrix(noisy), width)
minima = gpurec.column_extrema(smoothed, kind="minima")
rows, columns = np.nonzero(minima)

# Each band has a row on which its minima concentrate. z is fitted to the band nearest to row 540.
levels, _ = find_peaks(minima.sum(axis=1), distance=3 * width)
level = levels[np.abs(levels - 540).argmin()]
levels = levels[np.abs(levels - level) < 50]
on_band = np.abs(rows - level) <= width
fitted = np.polyval(np.polyfit(z[columns[on_band]], rows[on_band], 1), z)

figure = create_figure(12, 4.4)
band, space = figure.subplots(1, 2, width_ratios=(2.6, 1))
band.plot(columns, rows, ".", color="black", markersize=2, label="column minima")
band.plot(fitted, color=GREEN, linewidth=1, label="$z$ without noise, fitted to the band")
band.hlines(levels, 0, length, RED, "--", linewidth=0.8, label="rows on which minima concentrate")
band.set(xlim=(0, min(length, 800)), ylim=(level - 50, level + 50))
band.set(title="(a) Bands of the noisy system", xlabel="State $i$", ylabel="State $j$")
figure.legend(loc="outside lower left", ncols=3, frameon=False, markerscale=3)
space.plot(clean[:, 0], z, color="black", linewidth=0.4)
space.plot(clean[levels, 0], z[levels], "*", color=RED, markersize=11)
space.set(title="(b) The states on the dashed rows", xlabel="$x$", ylabel="$z$")
save_figure(figure, options)
