"""Riedl et al., Fig. 2: meta plots and column minima recover the noisy Lorenz system."""

import numpy as np

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import BLUE, RED, create_figure

options = parse_arguments(__doc__)
length = 600 if options.small else 1500
noisy = gpurec.systems.lorenz(length, noise=0.4)
clean = gpurec.recurrence_plot(gpurec.systems.lorenz(length), rate=0.05).to_numpy()
plot = gpurec.recurrence_plot(noisy, rate=0.05)
kernel = gpurec.meta_plot(plot)
width = kernel.bandwidth

blocks = gpurec.meta_plot(plot, method="histogram", bandwidth=8).to_numpy()
smoothed = gpurec.smooth(gpurec.distance_matrix(noisy), width)
panels = {
    "(a) Histogram meta plot, blocks of 8": blocks.repeat(8, 0).repeat(8, 1)[:length, :length],
    f"(c) Kernel meta plot, $w$ = {width:g}": kernel.to_numpy(),
    "(d) Column minima of the smoothed distances": gpurec.column_extrema(smoothed, kind="minima"),
}

figure = create_figure(10.5, 10)
first_ax, lag_ax, *other_axes = figure.subplots(2, 2).ravel()
for ax, (title, mask) in zip([first_ax, *other_axes], panels.items(), strict=True):
    grey_levels = np.where(mask, 1, 0.3 * clean)
    ax.imshow(grey_levels, cmap="Greys", vmax=0.8, origin="lower", interpolation_stage="data")
    ax.set(title=title, xlabel="State $i$", ylabel="State $j$")
lag_ax.plot(range(1, 151), plot.lag_profile().rate[length:][:150], color=BLUE)
lag_ax.axvline(2 * width, color=RED, linestyle="--", label="$2w$, at the first clear minimum")
lag_ax.set(title="(b) Probability of recurrence", xlabel=r"Lag $\tau$", ylabel=r"$p_\tau$", ylim=0)
lag_ax.set_box_aspect(1)
lag_ax.legend(frameon=False)
figure.supxlabel("Grey: the recurrence plot without noise", fontsize="medium")
save_figure(figure, options)
