"""``gpurec network``."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError
from .common import ResourceOptions, create_option
from .tables import TableOptions

_IMAGE, _NETWORK = "Image", "Network"
Text = str | None


def network(
    context: typer.Context,
    images: Annotated[
        list[str],
        typer.Argument(help="PNG, JPEG, TIFF, .npy or text files, or directories of them."),
    ],
    out: Annotated[
        Path | None, typer.Option(help="The CSV file to write. By default it is printed.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the rows that an earlier run finished.")
    ] = False,
    maps: Annotated[
        Path | None, typer.Option(help="A directory for a figure of each image's node measures.")
    ] = None,
    statistics: Annotated[
        bool, typer.Option("--statistics", help="Add four plain image statistics as a baseline.")
    ] = False,
    crop: Annotated[
        Text, create_option(_IMAGE, "Keep the centre: 480, or width by height, 640x480.")
    ] = None,
    resize: Annotated[
        Text, create_option(_IMAGE, "Then average down to this size: 100, or 128x96.")
    ] = None,
    mixed_sizes: Annotated[
        bool, create_option(_IMAGE, "Accept images of different sizes.", "--mixed-sizes")
    ] = False,
    grey: Annotated[
        bool, create_option(_IMAGE, "Use the luminance of colour.", "--grey", "--gray")
    ] = False,
    sigma: Annotated[float, create_option(_NETWORK, "Width of the closeness, in pixels.")] = 75,
    threshold: Annotated[float, create_option(_NETWORK, "Minimum weight of an edge.")] = 0.95,
    data_range: Annotated[
        float | None, create_option(_NETWORK, "Range of intensity. By default each image's own.")
    ] = None,
    spacing: Annotated[
        Text, create_option(_NETWORK, "Distance between planes, rows and columns, as 2,1,1.")
    ] = None,
    sources: Annotated[
        int | None, create_option(_NETWORK, "Estimate path measures from this many nodes.")
    ] = None,
    seed: Annotated[int, create_option(_NETWORK, "Seed of the sample of --sources.")] = 0,
    *,
    reading: TableOptions,
    resources: ResourceOptions,
) -> None:
    """Measure each image's spatial recurrence network: one CSV row an image."""
    from ..io.images import open_images
    from ..io.output import stage_outputs
    from ..networks.options import FeatureConfig
    from .batch import FeatureBatch

    if resume and out is None:
        raise InputError("--resume needs --out, the table to continue")
    options: dict[str, Any] = {
        field.name: context.params[field.name] for field in dataclasses.fields(FeatureConfig)
    }
    options |= {name: _parse_size(options[name], name) for name in ("crop", "resize")}
    options["spacing"] = _parse_spacing(spacing)
    config = FeatureConfig(**options).validate()
    files = open_images(
        images, missing=reading.missing, memory_limit=resources.memory_limit, **reading.layout
    )
    parameters = {name: getattr(reading, name) for name in ("decimal", "header", "keep_codes")}
    batch = FeatureBatch(files, config, parameters, out, maps)
    with (
        stage_outputs(*[out] if out else [], inputs=batch.paths.values()),
        resources.open_backend() as settings,
    ):
        if resume:
            batch.restore_rows()
        batch.compute_rows(settings, mixed_sizes)
        batch.write_table(resume)


def _parse_size(text: Text, option: str) -> int | tuple[int, ...] | None:
    """Return WIDTHxHEIGHTxDEPTH in the order of an array's axes."""
    if text is None:
        return None
    if not re.fullmatch(r"\d+([xX×]\d+){0,2}", text):
        raise InputError(f"--{option} must be a size such as 100 or 640x480, not {text!r}")
    sides = tuple(int(side) for side in reversed(re.findall(r"\d+", text)))
    return sides if sides[1:] else sides[0]


def _parse_spacing(text: Text) -> float | tuple[float, ...] | None:
    if text is None:
        return None
    try:
        steps = tuple(float(step) for step in text.split(","))
    except ValueError:
        raise InputError(f"--spacing must be numbers such as 2,1,1, not {text!r}") from None
    return steps if steps[1:] else steps[0]
