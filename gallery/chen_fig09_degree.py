"""Chen et al., Fig. 9: the degrees of three images with the same histogram."""

from gallery.common import parse_arguments, plot_node_measure, save_figure

options = parse_arguments(__doc__)
save_figure(plot_node_measure("degree", 48 if options.small else 80), options)
