"""Atomic output files, and CSV in which users' text stays text."""

import contextlib
import os
import platform
import re
import secrets
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from ..errors import InputError
from .paths import PathLike

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet would evaluate such a cell, and a reader would trim it or take it for a comment.
_UNSAFE_START = r"'*[=+\-@#%\s]"
ESCAPE_PREFIX = re.compile(f"^'(?={_UNSAFE_START})")
"""The apostrophe that `format_csv` puts before such a cell, and the table reader removes."""
_HOST_ID = f"{zlib.crc32(platform.node().encode()):08x}"
_DRAFT_NAME = re.compile(r"\.gpurec-(?:([0-9a-f]{8})-(\d{1,9})-)?[0-9a-f]{12}(\..*)?")
# Whether the writer of a draft from another host is alive is unknown, so its age decides.
_FOREIGN_DRAFT_TIMEOUT_SECONDS = 24 * 3600


@contextlib.contextmanager
def stage_outputs(
    *paths: PathLike, inputs: Iterable[PathLike] = (), remove_stale: bool = True
) -> Iterator[list[Path]]:
    """Yield a draft path for each of `paths`; on exit, all drafts replace their targets, or none.

    A draft has its target's suffix. Missing directories are created, and with `remove_stale` the
    drafts of killed processes are deleted. A target that is one of `inputs` or is not writable
    raises on entry, so enter before a long computation.

    Examples
    --------
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     with stage_outputs(f"{directory}/out/a.txt") as (draft,):
    ...         _ = draft.write_text("done")
    ...     os.listdir(f"{directory}/out")
    ['a.txt']
    """
    targets = [Path(path) for path in paths]
    _check_targets(targets, inputs)
    files = {path: path.resolve() for path in targets if is_replaceable(path)}
    # A file behind a descriptor, such as a redirected /dev/stdout, is appended to. Other devices
    # and pipes are written directly.
    appended = [path for path in targets if path not in files and path.is_file()]
    drafts = {path: _make_draft_path(file) for path, file in files.items()}
    drafts |= {path: _make_draft_path(Path(tempfile.gettempdir(), path.name)) for path in appended}
    new_directories = {up for file in files.values() for up in file.parents if not up.exists()}
    for directory in {file.parent for file in files.values()} if remove_stale else ():
        remove_stale_drafts(directory)
    try:
        for draft in drafts.values():
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()  # tests the permissions
            draft.unlink()
        yield [drafts.get(path, path) for path in targets]
        _rename_all({drafts[path]: file for path, file in files.items() if drafts[path].exists()})
        for path in (path for path in appended if drafts[path].exists()):
            with path.open("ab") as stream:
                stream.write(drafts[path].read_bytes())
    except OSError as error:
        if error.filename and Path(str(error.filename)) not in drafts.values():
            raise
        names = ", ".join(map(str, targets))
        raise OSError(f"cannot write {names}: {error.strerror or error}") from error
    finally:
        for path in (*drafts.values(), *sorted(new_directories, reverse=True)):
            with contextlib.suppress(OSError):  # a renamed draft, or a directory with results
                path.rmdir() if path in new_directories else path.unlink()


def is_replaceable(path: Path) -> bool:
    """Return whether `path` is a regular or new file, and no device, pipe or descriptor."""
    is_descriptor = re.fullmatch(r"/dev/std\w+|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return not is_descriptor and (path.is_file() or not path.exists())


def remove_stale_drafts(directory: Path) -> None:
    """Delete the drafts in `directory` whose process has ended."""
    for path in directory.glob(".gpurec-*"):
        if match := _DRAFT_NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):  # another process deleted it, or owns it
                is_expired = time.time() - path.stat().st_mtime > _FOREIGN_DRAFT_TIMEOUT_SECONDS
                if not psutil.pid_exists(int(match[2])) if match[1] == _HOST_ID else is_expired:
                    path.unlink()


def _check_targets(targets: list[Path], inputs: Iterable[PathLike]) -> None:
    if len({path.resolve() for path in targets}) < len(targets):
        raise InputError(f"two outputs have the same path: {', '.join(map(str, targets))}")
    existing = [path for path in targets if path.exists()]
    sources = [source for source in inputs if existing and os.path.exists(source)]
    for path in existing:
        if path.is_dir():
            raise InputError(f"output path {path} is a directory; expected a file path")
        if any(path.samefile(source) for source in sources):
            raise InputError(f"output path {path} is also an input; choose another path")


def _make_draft_path(file: Path) -> Path:
    return file.with_name(f".gpurec-{_HOST_ID}-{os.getpid()}-{secrets.token_hex(6)}{file.suffix}")


def _rename_all(targets: dict[Path, Path]) -> None:
    """Rename each draft to its target, and undo every rename if one fails."""
    for draft, file in targets.items():
        with draft.open("rb+") as handle:
            os.fsync(handle.fileno())  # a network file system may report ENOSPC only on fsync
        if file.exists():
            shutil.copymode(file, draft)
    # A backup is not named like a draft: after a kill, it is the only copy of the earlier result.
    backups = {
        file: file.with_name(f"{file.name}.previous-{secrets.token_hex(3)}")
        for file in targets.values()
        if file.exists() and len(targets) > 1
    }
    try:
        for draft, file in targets.items():
            if file in backups:
                file.replace(backups[file])
            draft.replace(file)
    except BaseException:
        for draft, file in targets.items():
            if file in backups and backups[file].exists():
                backups[file].replace(file)
            elif not draft.exists() and len(targets) > 1:
                file.unlink()
        raise
    for backup in backups.values():
        backup.unlink()


def format_csv(table: "pd.DataFrame", *, index: bool = False) -> str:
    """Return `table` as CSV, at full precision and with an apostrophe before text such as =cmd.

    Examples
    --------
    >>> import pandas as pd
    >>> print(format_csv(pd.DataFrame({"file": ["=cmd.png"], "x": [-0.5]})), end="")
    file,x
    '=cmd.png,-0.5
    """
    table = table.reset_index() if index else table.copy(deep=False)
    for column_index, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(column_index, table.iloc[:, column_index].map(_escape_cell))
    return table.rename(columns=_escape_cell).to_csv(index=False, lineterminator="\n")


def write_csv(table: "pd.DataFrame", path: PathLike, *, index: bool = False) -> None:
    """Write `format_csv` as UTF-8, usually to a path from `stage_outputs`."""
    Path(path).write_bytes(format_csv(table, index=index).encode(errors="backslashreplace"))


def _escape_cell(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_UNSAFE_START, cell) else cell
