import csv
import errno
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from gpurec import InputError, read_table
from gpurec.io.output import stage_outputs, write_csv


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def write_outputs(directory, names, error=None):
    with stage_outputs(*(directory / name for name in names)) as drafts:
        for draft in drafts:
            draft.write_text("new")
        if error:
            raise error


def test_all_files_are_replaced_and_keep_their_mode(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    (tmp_path / "a.csv").chmod(0o600)
    write_outputs(tmp_path, ["a.csv", "b.png"])
    assert read_directory(tmp_path) == {"a.csv": "new", "b.png": "new"}
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), ValueError(), OSError(errno.ENOSPC, "full")]
)
def test_failure_leaves_earlier_output_and_nothing_else(tmp_path, error):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(type(error)) as caught:
        write_outputs(tmp_path, ["a.csv", "new/deep/b.png"], error)
    assert read_directory(tmp_path) == {"a.csv": "old"}
    assert not isinstance(error, OSError) or "a.csv" in str(caught.value)


@pytest.mark.parametrize("failing", range(1, 6))
def test_interrupt_between_renames_is_undone(tmp_path, monkeypatch, failing):
    for name in "ac":
        (tmp_path / name).write_text("old")
    replace, calls = Path.replace, []

    def replace_or_interrupt(self, target):
        calls.append(target)
        if len(calls) == failing:
            raise KeyboardInterrupt
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_outputs(tmp_path, "abc")
    assert read_directory(tmp_path) == {"a": "old", "c": "old"}


def test_inputs_and_directories_are_not_overwritten(tmp_path):
    (tmp_path / "a").write_text("data")
    (tmp_path / "link").symlink_to("a")
    with (
        pytest.raises(InputError, match="also an input"),
        stage_outputs(tmp_path / "link", inputs=[tmp_path / "a"]),
    ):
        pass
    with pytest.raises(InputError, match="is a directory"), stage_outputs(tmp_path):
        pass


def test_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with stage_outputs(tmp_path / "pipe") as (draft,):
        assert draft == tmp_path / "pipe"
    assert draft.is_fifo()


def test_drafts_of_killed_process_are_removed_unlike_live_ones(tmp_path):
    script = (
        "import os, sys; from gpurec.io.output import stage_outputs; "
        "context = stage_outputs(sys.argv[1]); context.__enter__()[0].touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], check=True)
    assert len(os.listdir(tmp_path)) == 1
    with stage_outputs(tmp_path / "b.csv") as (draft,):
        draft.write_text("new")
        write_outputs(tmp_path, ["c.csv"])
    assert read_directory(tmp_path) == {"b.csv": "new", "c.csv": "new"}


def test_file_behind_descriptor_is_appended_to(tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("earlier", file=log, flush=True)
        write_outputs(Path("/dev/fd"), [str(log.fileno())])
    assert read_directory(tmp_path) == {"log": "earlier\nnew"}


def test_users_text_stays_text_and_reads_back(tmp_path):
    names = [
        "=cmd.png",
        "+1.png",
        "-a.png",
        "@a.png",
        "'=a.png",
        "#1.png",
        " a.png",
        "a$b$[red].png",
    ]
    names += ['a,"b";c.png', "line\nbreak.png", "é.png", "'plain.png"]
    table = pd.DataFrame({"file": names, "=x": [-0.1 * n for n in range(1, 13)]})
    write_csv(table, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert not any(cell[0] in "=+-@" for cell in [*header, *(row[0] for row in rows)])
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.csv"), table, check_exact=True)
