"""Riedl et al., Figs. 7 and 8: p_τ, the bandwidth and the column maxima of two real records."""

import gpurec
from gallery.common import RECORD_PATHS, open_records, parse_arguments, save_figure

options = parse_arguments(__doc__, **RECORD_PATHS)
for name, field in open_records(options).items():
    save_figure(gpurec.driving_force(field).plot(anisotropy=False), options, f"_{name}")
