"""Chen et al., Fig. 10: the betweenness of three images with the same histogram."""

from gallery.common import parse_arguments, plot_node_measure, save_figure

options = parse_arguments(__doc__)
save_figure(plot_node_measure("betweenness", 48 if options.small else 80), options)
