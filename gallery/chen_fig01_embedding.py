"""Chen et al., Fig. 1: from one series, through its delay embedding, to a recurrence plot."""

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.style import BLUE, create_figure

options = parse_arguments(__doc__)
x = gpurec.systems.lorenz(5000)[:, 0]
delay = gpurec.estimate_delay(x).delay
dim = gpurec.estimate_dimension(x, delay=delay).dim
x = x[: 400 if options.small else 1000]

figure = create_figure(13, 4.3)
series = figure.add_subplot(131)
series.plot(x, color=BLUE, linewidth=0.8)
series.set(title="(a) The Lorenz system's $x$", xlabel="Step $t$", ylabel="$x_t$")
space = figure.add_subplot(132, projection="3d")
space.plot(*gpurec.embed(x, dim=3, delay=delay).T, color=BLUE, linewidth=0.6)
space.set(xlabel="$x_t$", ylabel=r"$x_{t+\tau}$", zlabel=r"$x_{t+2\tau}$")
space.set_title(rf"(b) Estimated delay $\tau$ = {delay} and dimension {dim}")
space.locator_params(nbins=4)
space.view_init(25, -30)
space.set_box_aspect(None, zoom=0.8)
plot = gpurec.recurrence_plot(x, dim=dim, delay=delay, rate=0.05)
plot.plot(ax=figure.add_subplot(133), title="(c) Recurrence plot at a rate of 5 %")
save_figure(figure, options)
