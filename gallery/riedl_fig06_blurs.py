"""Riedl et al., Fig. 6: mapogram recurrence plots at a fine and at a coarse blur."""

import gpurec
from gallery.common import RECORD_PATHS, open_records, parse_arguments, save_figure

options = parse_arguments(__doc__, **RECORD_PATHS)
for name, field in open_records(options).items():
    sweep = gpurec.driving_force_sweep(field, blurs=[0, 10], bandwidths=["auto", "12 months"])
    save_figure(sweep.plot(), options, f"_{name}")
