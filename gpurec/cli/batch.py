"""One run of ``gpurec network``: the rows that it restores, computes and writes."""

import logging
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from ..errors import InputError, TooLargeError
from ..io import output
from ..io.images import ImageFiles
from ..io.paths import TEXT_SUFFIXES, TIFF_SUFFIXES, format_items
from ..io.tables.journal import Journal, Row, compute_checksum
from ..networks import features
from ..networks.options import FeatureConfig
from ..networks.parameters import (
    UNMARKED_VERSION,
    check_comparable,
    format_parameters,
    is_unmarked,
    parse_parameters,
)
from .common import print_data, print_message

_LOGGER = logging.getLogger(__name__)
# The images of a batch are usually alike, so it stops if this many are too large at its start.
_MAX_INITIAL_FAILURES = 3


class FeatureBatch:
    """The images `files`, and their `rows` by the name under which they were given."""

    def __init__(
        self,
        files: ImageFiles,
        config: FeatureConfig,
        reading_options: dict[str, Any],
        out: Path | None,
        maps: Path | None,
    ) -> None:
        self.files, self.config, self.out = files, config, out
        self.options = config.to_parameters() | reading_options
        self.version = __version__
        self.journal: Journal | None = None
        if out and output.is_replaceable(out):
            self.journal = Journal(out, self._format_parameters())
        self.paths = {name: Path(name) for name in files}
        if out and len(files) > 1 and out.is_file() and _is_feature_table(out):
            self.paths = {n: path for n, path in self.paths.items() if not path.samefile(out)}
        self.checksums = {name: compute_checksum(path) for name, path in self.paths.items()}
        self.row_names = {name: self._make_row_name(path) for name, path in self.paths.items()}
        self.figures = _make_figure_paths(list(self.paths), maps) if maps else {}
        self.rows: dict[str, Row] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.moved_names: set[str] = set()
        self.failed: list[str] = []
        if maps:
            output.remove_stale_drafts(maps)

    def restore_rows(self) -> None:
        """Take over the stored rows of unchanged images, also if the images have moved."""
        stored = self.journal.read_rows()[0] if self.journal else []
        if any(is_unmarked(row["parameters"]) for row in stored):
            self.version = UNMARKED_VERSION  # for the rows that it would compute identically
        by_content = {(Path(row["file"]).name, row["checksum"]): row for row in stored}
        by_name = {(row["file"], row["checksum"]): row for row in stored}
        for name, checksum in self.checksums.items():
            if (name, checksum) in by_name:
                self.row_names[name] = name
            row_name = self.row_names[name]
            row = by_name.get((row_name, checksum)) or by_content.get(
                (Path(row_name).name, checksum)
            )
            if row and not self._is_other_file(row["file"], name):
                self.moved_names.add(row["file"])
            if (
                row
                and (not self.figures or self.figures[name].exists())
                and self._is_valid(name, row)
            ):
                self.rows[name] = row | {"file": row_name}
        others = self._select_other_rows(stored)
        if not self.shapes and others and (path := self._locate_file(others[0]["file"])):
            self._inspect_image({str(path): self.files.reader(path)}, str(path))
        suffix = f", and keeping {len(others)} rows of others" if others else ""
        _LOGGER.info(
            "Resuming: %s of %s images are done%s.", len(self.rows), len(self.paths), suffix
        )

    def compute_rows(self, backend: Any, mixed_sizes: bool) -> None:
        """Measure the images that have no row, and add each row to the journal."""
        names = [name for name in self.paths if name not in self.rows]
        has_maps = bool(self.figures)
        try:
            for name, result in features.measure_images(
                self.files, names, self.config, backend, maps=has_maps
            ):
                if isinstance(result, InputError):
                    self._record_failure(name, result)
                    continue
                if not mixed_sizes and result.info.shape not in self.shapes.values():
                    self.shapes[name] = result.info.shape
                    features.check_equal_shapes(self.shapes)
                self._add_row(name, result)
        except BaseException:
            self._report_journal()
            raise

    def write_table(self, resume: bool) -> None:
        """Write the table, unless a failed image would cost rows of an earlier one."""
        failure = f"{len(self.failed)} of {len(self.paths)} images have no row: "
        failure += format_items(self.failed)
        if self.rows and self.journal:
            with self.journal.acquire_lock():  # another process may have added rows meanwhile
                stored, is_complete = self.journal.read_rows() if resume else ([], False)
                if self.failed and not is_complete and self.journal.table_path.exists():
                    self._report_journal()
                    raise InputError(f"{failure}; {self.out} is unchanged")
                rows = self._write_rows(self._select_other_rows(stored))
                self.journal.discard_rows({*(row["file"] for row in rows), *self.moved_names})
            count = f"{len(rows)} row{'s' * (len(rows) != 1)}"
            print_message(f"Wrote {self.out}: {count} ({self._format_parameters()}).")
        elif self.rows:
            self._write_rows([])
        if self.failed:
            raise InputError(failure)

    def _write_rows(self, others: list[Row]) -> list[Row]:
        rows = [self.rows[name] for name in self.paths if name in self.rows]
        if any("revision" in parse_parameters(row["parameters"]) for row in (*others, *rows)):
            self.version = __version__  # these rows are known to be correct under it
            for row in (row for row in rows if is_unmarked(row["parameters"])):
                row["parameters"] = self._format_parameters()
        rows = others + rows
        check_comparable((row["parameters"] for row in rows), str(self.out))
        if self.out:
            with output.stage_outputs(self.out) as (draft,):
                output.write_csv(pd.DataFrame(rows), draft)
        else:
            print_data(output.format_csv(pd.DataFrame(rows)))
        return rows

    def _format_parameters(self, revision: int = 1, version: str | None = None) -> str:
        entries = {"gpurec": version or self.version, **self.options}
        return format_parameters(entries | {"revision": revision if revision > 1 else None})

    def _make_row_name(self, path: Path) -> str:
        """Return the `file` cell of `path`, which must not name another file in another run."""
        directory = Path(os.path.abspath(self.out or "out")).parent
        if self.journal and not path.is_absolute() and not directory.is_relative_to(Path.cwd()):
            path = Path(os.path.abspath(path))
            path = path.relative_to(directory) if path.is_relative_to(directory) else path
        return _escape_name(str(path))

    def _locate_file(self, row_name: str) -> Path | None:
        candidates = (Path(row_name), Path(self.out or "").parent / row_name)
        return next((path for path in candidates if path.is_file()), None)

    def _is_other_file(self, row_name: str, name: str) -> bool:
        """Return whether `row_name` names an existing file that is not the image `name`."""
        path = self._locate_file(row_name)
        return path is not None and not path.samefile(name)

    def _select_other_rows(self, stored: list[Row]) -> list[Row]:
        """Return the `stored` rows that this run does not replace."""
        names = {self.row_names[name] for name in self.paths if name not in self.failed}
        return [r for r in stored if r["file"] not in names and r["file"] not in self.moved_names]

    def _inspect_image(self, images: Any, name: str) -> Any:
        info = features.inspect_image(images, name, self.config)
        if not isinstance(info, InputError) and info.shape not in self.shapes.values():
            self.shapes[name] = info.shape
        return info

    def _is_valid(self, name: str, row: Row) -> bool:
        """Return whether this version would compute the stored `row` from the image `name`."""
        if not is_unmarked(row["parameters"]):
            return bool(self.shapes) or not isinstance(
                self._inspect_image(self.files, name), InputError
            )
        if self._has_corrected_reader(name):
            return False
        info = self._inspect_image(self.files, name)
        return not isinstance(info, InputError) and info.revision == 1

    def _has_corrected_reader(self, name: str) -> bool:
        """Return whether `UNMARKED_VERSION` may have read other pixels from the file `name`."""
        try:
            is_affected = self.paths[name].suffix.lower() in TIFF_SUFFIXES | TEXT_SUFFIXES
            return is_affected or bool(np.isnan(self.files[name]).any())
        except InputError:
            return True

    def _add_row(self, name: str, result: features.ImageMeasures) -> None:
        if self.figures:
            from ..plotting.networks import plot_measures

            assert result.picture is not None
            assert result.maps is not None
            figure = plot_measures(result.picture, result.maps, _escape_name(Path(name).name))
            with output.stage_outputs(self.figures[name], remove_stale=False) as (draft,):
                figure.savefig(draft)
        revision = result.info.revision
        is_new = self.version != __version__ and (revision > 1 or self._has_corrected_reader(name))
        self.rows[name] = {
            "file": self.row_names[name],
            **result.row,
            "parameters": self._format_parameters(revision, __version__ if is_new else None),
            "checksum": self.checksums[name],
        }
        if self.journal:
            self.journal.append_row(self.rows[name])

    def _record_failure(self, name: str, error: InputError) -> None:
        if len(self.paths) == 1:
            raise error
        self.failed.append(name)
        _LOGGER.error("Error: %s", error)
        is_at_limit = _MAX_INITIAL_FAILURES <= len(self.failed) < len(self.paths)
        if isinstance(error, TooLargeError) and is_at_limit and not self.rows:
            raise InputError(f"the first {len(self.failed)} images failed; the rest were not tried")

    def _report_journal(self) -> None:
        if self.journal and self.rows:
            _LOGGER.info("%s finished rows are kept; continue with --resume.", len(self.rows))


def _is_feature_table(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(10_000).rstrip().endswith(b",parameters,checksum")


def _escape_name(name: str) -> str:
    """Return `name` with the bytes that are not UTF-8 as escape sequences."""
    return name.encode(errors="backslashreplace").decode()


def _make_figure_paths(names: list[str], directory: Path) -> dict[str, Path]:
    """Return NAME.maps.png for each image, numbered if images have the same stem."""
    paths, counts = {}, Counter[str]()
    for name in names:
        stem = Path(name).stem
        counts[key := stem.casefold()] += 1
        paths[name] = directory / f"{stem}.maps{counts[key] if counts[key] > 1 else ''}.png"
    return paths
