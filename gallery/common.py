"""The command line, records and figures that the gallery scripts have in common."""

import argparse
import os
import sys
from pathlib import Path

import gpurec
from gpurec.plotting.networks import draw_distribution, draw_map
from gpurec.plotting.style import create_figure

# The two sea-surface temperature records used instead of the record of Riedl et al.
RECORD_PATHS = {
    "ersst": "fields/ersstv5_north_pacific_1950_2019.nc",
    "glorys": "fields/glorys12_point_conception_1993_2021.nc",
}


def parse_arguments(description, **paths):
    """Parse ``--out``, ``--small`` and one path for each keyword.

    A keyword's value is its default path relative to GPUREC_DATA, if that variable is set.
    """
    parser = argparse.ArgumentParser(description=description)
    data_directory = os.environ.get("GPUREC_DATA")
    for name, relative_path in paths.items():
        default = (
            {"nargs": "?", "default": Path(data_directory, relative_path)} if data_directory else {}
        )
        parser.add_argument(
            name, type=Path, help=f"by default $GPUREC_DATA/{relative_path}", **default
        )
    parser.add_argument(
        "--out", type=Path, default=Path("out"), help="the directory for the figure"
    )
    parser.add_argument("--small", action="store_true", help="a quick run at a small size")
    return parser.parse_args()


def save_figure(figure, options, suffix=""):
    """Write a figure, named after the running script."""
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / f"{Path(sys.argv[0]).stem}{suffix}.png"
    figure.savefig(path)
    print(path)


def open_records(options):
    """Open NOAA ERSST v5 in the North Pacific, and GLORYS12 off Point Conception."""
    start = "2008" if options.small else None
    return {
        "north_pacific": gpurec.open_field(options.ersst, calendar="standard", start=start),
        "point_conception": gpurec.open_field(options.glorys, "thetao", start=start),
    }


def plot_node_measure(measure, size):
    """Return the map and the distribution of `measure` for each of the equal-histogram images."""
    images = gpurec.systems.equal_histogram_images(size)
    figure = create_figure(11, 5.6)
    columns = figure.subplots(2, 3, height_ratios=(3, 2)).T
    for (top_ax, bottom_ax), (name, image) in zip(columns, images.items(), strict=True):
        values = getattr(gpurec.spatial_network(image), measure)()
        draw_map(top_ax, values, measure)
        top_ax.set_title(name)
        draw_distribution(bottom_ax, values, measure)
    return figure
