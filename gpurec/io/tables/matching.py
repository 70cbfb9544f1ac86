"""Matching the rows of a label table to images by file name."""

import re
import unicodedata

import numpy as np
import pandas as pd

from ...errors import InputError
from ..paths import RASTER_SUFFIXES, TEXT_SUFFIXES, format_items

_SUFFIX = re.compile(f"({'|'.join(map(re.escape, RASTER_SUFFIXES | TEXT_SUFFIXES | {'.npy'}))})$")


def match_rows(names: pd.Index, candidates: pd.DataFrame, source: str) -> np.ndarray:
    """Return the row of `candidates` for each of `names`, or -1, by the best-matching column.

    Case, directories and suffixes are ignored unless they are needed to distinguish images.
    """
    matches = {column: _match_column(names, candidates[column]) for column in candidates}
    counts = {column: int((rows >= 0).sum()) for column, (rows, _) in matches.items()}
    best = [column for column in counts if counts[column] == max(counts.values()) > 0]
    if not best:
        raise InputError(
            f"no column of {source} names the images ({format_items(names, 2)}); add one with "
            "their file names"
        )
    rows, duplicates = matches[best[0]]
    if any(not np.array_equal(rows, matches[other][0]) for other in best):
        raise InputError(
            f"{format_items(best)} in {source} could each name the images; select one with "
            "`id_column=`"
        )
    if duplicates:
        raise InputError(
            f"{format_items(duplicates, 3)} is in several rows of {source} or of the features; "
            "keep one row for each image, with its directory if images have the same name"
        )
    return rows


def _match_column(names: pd.Index, cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return the rows under the shortest key that is unique in both tables, or its duplicates."""
    paths = [[_split_path(cell) for cell in column] for column in (names, cells)]
    attempts = []
    for depth in range(1, max(map(len, paths[0])) + 1):
        for has_suffix in (False, True):
            left, right = (pd.Index([_make_key(p, depth, has_suffix) for p in s]) for s in paths)
            row_indices = {key: row for row, key in enumerate(right) if key}
            rows = np.array([row_indices.get(key, -1) for key in left])
            duplicates = {*left[left.duplicated()], *right[right.duplicated()]} & row_indices.keys()
            attempts.append((rows, sorted(duplicates & set(left))))
            if not attempts[-1][1] and (rows >= 0).any():
                return attempts[-1]
    return attempts[0]


def _split_path(cell: object) -> list[str]:
    if pd.isna(cell):
        return [""]
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    # macOS stores accents in file names decomposed, and spreadsheets store them composed.
    return re.split(r"[/\\]", unicodedata.normalize("NFKC", text).casefold().strip())


def _make_key(parts: list[str], depth: int, has_suffix: bool) -> str:
    name = parts[-1] if has_suffix else _SUFFIX.sub("", parts[-1])
    # A spreadsheet drops the leading zeros of 007.
    return "/".join([*parts[-depth:-1], str(int(name)) if name.isdecimal() else name])
