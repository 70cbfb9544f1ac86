"""Riedl et al., Fig. 10: the band over the whole record, and its two levels."""

import matplotlib.pyplot as plt

import gpurec
from gallery.common import RECORD_PATHS, open_records, parse_arguments, save_figure

options = parse_arguments(__doc__, **RECORD_PATHS)
figure, axes = plt.subplots(2, figsize=(9, 5), dpi=150, layout="constrained")
for ax, (name, field) in zip(axes, open_records(options).items(), strict=True):
    force = gpurec.driving_force(field)
    z = force.significance(anisotropy=False).z["pattern"]
    for side in (force.band > 0, force.band < 0):
        ax.axhline(force.band[side].median(), color="0.85", linewidth=9)
    ax.plot(force.time, force.band, color="black", label="band")
    ax.plot(force.time, force.pattern, color="#0072B2", linewidth=0.8, label="pattern")
    ax.set(title=f"{name.replace('_', ' ').title()}: z = {z:.1f} for pattern", ylabel="s.d.")
axes[1].legend(ncols=2, frameon=False)
axes[1].set_xlabel("Year")
save_figure(figure, options)
