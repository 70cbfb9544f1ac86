"""The stored rows of `gpurec network`: its table, and the journal of rows not yet in it."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...errors import InputError
from ...networks.parameters import parse_options
from ..output import stage_outputs
from .reader import load_table

type Row = dict[str, Any]

_TEXT_COLUMNS = ("file", "parameters", "checksum")


def compute_checksum(path: Path) -> str:
    """Return a digest of the file's content, or "unreadable"."""
    try:
        with path.open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    except OSError:  # the image reader reports the cause
        return "unreadable"


class Journal:
    """One JSON line for each finished row that the table at `table_path` does not hold yet."""

    def __init__(self, table_path: Path, parameters: str) -> None:
        self.table_path, self.parameters = table_path, parameters
        self.path = table_path.with_name(f"{table_path.name}.partial")
        self._lock = FileLock(table_path.with_name(f".{table_path.name}.lock"))

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude the other processes that use the table. The lock is reentrant."""
        with self._lock:
            try:
                yield
            finally:
                if self._lock.lock_counter == 1:
                    with contextlib.suppress(OSError):  # Windows deletes it on release
                        os.unlink(self._lock.lock_file)

    def append_row(self, row: Row) -> None:
        # The line break comes first, so that a line truncated by a kill cannot corrupt the next.
        with self.acquire_lock(), self.path.open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps(row)}")

    def discard_rows(self, file_names: Iterable[str]) -> None:
        """Remove the rows of `file_names` that have these options; keep those of other runs."""
        names = set(file_names)
        rows = [r for r in self._read_journal() if not (r["file"] in names and self._is_current(r))]
        if not rows:
            self.path.unlink(missing_ok=True)
            return
        with stage_outputs(self.path) as (draft,):
            draft.write_text("".join(f"\n{json.dumps(row)}" for row in rows), "ascii")

    def read_rows(self) -> tuple[list[Row], bool]:
        """Return the stored rows with these options, and whether they include the whole table."""
        with self.acquire_lock():
            written, pending = self._read_table(), self._read_journal()
        table_rows, journal_rows = (list(filter(self._is_current, r)) for r in (written, pending))
        is_complete = len(table_rows) == len(written)
        # An interrupted run that was to replace the table may go on to do so.
        if not journal_rows and (not is_complete or (pending and not written)):
            other = next(row for row in (*written, *pending) if not self._is_current(row))
            raise InputError(
                f"the rows in {self.table_path if written else self.path} were computed with other "
                f"parameters ({other['parameters']}) than these ({self.parameters}); repeat the "
                "earlier options, choose another `out=`, or omit `resume=True`"
            )
        return list({r["file"]: r for r in (*table_rows, *journal_rows)}.values()), is_complete

    def _is_current(self, row: Row) -> bool:
        return parse_options(str(row["parameters"])) == parse_options(self.parameters)

    def _read_journal(self) -> list[Row]:
        rows = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with contextlib.suppress(ValueError):  # truncated by a kill or a full disk
                rows.append(json.loads(line))
        return rows

    def _read_table(self) -> list[Row]:
        if not self.table_path.is_file() or not self.table_path.stat().st_size:
            return []
        table = load_table(self.table_path)
        if not set(_TEXT_COLUMNS) <= set(table.cells.columns):
            raise InputError(
                f"{self.table_path} lacks the columns {', '.join(_TEXT_COLUMNS)}, so it cannot be "
                "resumed; choose another `out=`, or omit `resume=True`"
            )
        for name in table.cells.columns.difference(_TEXT_COLUMNS):
            table.cells[name] = table.get_numbers(name)
        # A row without a checksum is truncated, and is computed again.
        return table.cells.dropna(subset=list(_TEXT_COLUMNS)).to_dict("records")
