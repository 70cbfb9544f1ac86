"""Riedl et al., Fig. 9: the bands of two real records above the NINO3.4 index."""

import matplotlib.pyplot as plt

import gpurec
from gallery.common import RECORD_PATHS, open_records, parse_arguments, save_figure

options = parse_arguments(__doc__, **RECORD_PATHS, nino="indices/nina34.anom.data")
nino = gpurec.open_index(options.nino)
figure, axes = plt.subplots(3, sharex=True, figsize=(9, 6), dpi=150, layout="constrained")
for ax, (name, field) in zip(axes, open_records(options).items(), strict=False):
    force = gpurec.driving_force(field.sel(time=slice("1993", "2018")))
    r = force.compare(nino, anisotropy=False).r["band"]
    ax.plot(force.time, force.band, color="black")
    ax.set(title=f"{name.replace('_', ' ').title()}: band, r = {r:.2f}", ylabel="s.d.")
nino = nino.to_timestamp()[force.time[0] : force.time[-1]]
axes[2].fill_between(nino.index, nino, color="#E69F00")
axes[2].set(title="NINO3.4", ylabel="K", xlabel="Year")
for ax in axes:
    ax.grid(axis="x")
save_figure(figure, options)
