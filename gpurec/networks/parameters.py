"""The `parameters` cell of a feature table, which records what determines a row's numbers."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import InputError

# A row has ``revision=2`` if its numbers differ from those of this version, which did not mark
# the rows that later corrections affect.
UNMARKED_VERSION = "0.1.0"


def format_parameters(parameters: Mapping[str, Any]) -> str:
    """Return `parameters` as one cell, such as "sigma=75.0 crop=640x480 grey"."""
    values = {
        name: "x".join(map(str, value[::-1])) if isinstance(value, tuple) else value
        for name, value in parameters.items()
        if value is not None and value is not False
    }
    return " ".join(name if value is True else f"{name}={value}" for name, value in values.items())


def parse_parameters(cell: str) -> dict[str, str]:
    """Return the entries of a cell. A flag has the value ""."""
    return {name: value for name, _, value in (entry.partition("=") for entry in cell.split())}


def parse_options(cell: str) -> dict[str, str]:
    """Return the entries of a cell that must be equal in all rows of a table."""
    return {k: v for k, v in parse_parameters(cell).items() if k not in ("gpurec", "revision")}


def is_unmarked(cell: str) -> bool:
    """Return whether a row with this cell may lack a correction without saying so."""
    return parse_parameters(cell).get("gpurec") == UNMARKED_VERSION


def check_comparable(cells: Iterable[str], source: str) -> None:
    """Raise an InputError unless the rows with these cells follow one definition."""
    first, *others = distinct = list(dict.fromkeys(cells)) or [""]
    for cell in others:
        if parse_options(cell) != parse_options(first):
            raise InputError(f"{source} mixes rows computed with ({first}) and with ({cell})")
    if any(map(is_unmarked, distinct)) and any("revision" in parse_parameters(c) for c in distinct):
        raise InputError(
            f"{source} mixes rows of gpurec {UNMARKED_VERSION} with rows whose measures have been "
            "corrected since; resume `gpurec network` on all of its images to update them"
        )
