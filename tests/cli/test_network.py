import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import gpurec
from gpurec.cli import app
from gpurec.cli.batch import FeatureBatch
from gpurec.io import output
from gpurec.networks import features

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 10, 12), np.uint8)
BATCH = "network in --out f.csv --threads 1"


def run_command(line, *arguments):
    return CliRunner().invoke(app, [*line.split(), *arguments], catch_exceptions=False)


def read_measures():
    return gpurec.read_table("f.csv", missing=[]).set_index("file").select_dtypes("number")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for number, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"in/{number}.png")


@pytest.fixture
def computed(monkeypatch):
    """The images measured so far; once there are `.stop`, the next raises KeyboardInterrupt."""

    class Calls(list):
        stop = None

    calls, measure = Calls(), features._measure_image

    def count_call(engine, image, *rest):
        if len(calls) == calls.stop:
            raise KeyboardInterrupt
        calls.append(image)
        return measure(engine, image, *rest)

    monkeypatch.setattr(features, "_measure_image", count_call)
    return calls


def test_command_forwards_every_option():
    options = "--crop 10x8 --resize 6 --sigma 9 --threshold 0.7 --data-range 300 --spacing 2,1"
    assert run_command(f"{BATCH} {options} --sources 9 --seed 3 --statistics").exit_code == 0
    expected = gpurec.network_features(
        IMAGES, crop=(8, 10), resize=6, sigma=9, threshold=0.7, data_range=300, spacing=(2, 1),
        sources=9, seed=3, statistics=True,
    )  # fmt: skip
    np.testing.assert_array_equal(read_measures(), expected)
    assert sorted(os.listdir()) == ["f.csv", "in"]
    assert run_command("network in/0.png").stdout.startswith("file,degree_min,")


def test_storage_formats_produce_equal_rows():
    Image.fromarray(IMAGES[0]).convert("RGBA").save("a.png")
    Image.fromarray(IMAGES[0]).convert("P").save("b.png")
    Image.fromarray(IMAGES[0].astype(np.uint16) * 257).save("c.png")
    np.save("d.npy", IMAGES[0])
    np.savetxt("e.txt", IMAGES[0] * 1e-9)
    tifffile.imwrite("stack.tif", IMAGES[:2])
    assert (
        run_command(
            "network in/0.png a.png b.png c.png d.npy e.txt stack.tif --out f.csv --mixed-sizes"
        ).exit_code
        == 0
    )
    assert len(read_measures()[:-1].drop_duplicates()) == 1
    assert read_measures().iloc[-1].to_dict() == gpurec.spatial_network(IMAGES[:2]).measures()


def test_unreadable_image_is_named_and_others_are_written(computed):
    Path("in/1.png").write_bytes(b"broken")
    result = run_command(BATCH)
    assert result.exit_code == 1
    assert "in/1.png cannot be read" in result.stderr
    assert list(read_measures().index) == ["in/0.png", "in/2.png", "in/3.png"]
    Image.fromarray(IMAGES[1]).save("in/1.png")
    computed.clear()
    assert run_command(BATCH, "--resume").exit_code == 0
    assert (len(computed), len(read_measures())) == (1, 4)


def test_interrupt_keeps_earlier_output_and_resume_produces_the_same_bytes(computed):
    run_command(BATCH)
    expected = Path("f.csv").read_bytes()
    Path("f.csv").unlink()
    run_command(BATCH, "--sigma", "5")
    earlier = Path("f.csv").read_bytes()
    computed.stop = len(computed) + 2
    result = run_command(BATCH)
    assert (result.exit_code, Path("f.csv").read_bytes()) == (130, earlier)
    assert "--resume" in result.stderr
    with open("f.csv.partial", "a") as journal:
        journal.write('\n{"file": "in/2.png", "degree_mi')
    computed.clear()
    assert run_command(BATCH, "--resume").exit_code == 0
    assert (len(computed), Path("f.csv").read_bytes()) == (2, expected)
    assert not Path("f.csv.partial").exists()


@pytest.mark.parametrize("stop", [None, 2])
def test_resume_rejects_rows_from_other_parameters(computed, stop):
    computed.stop = stop
    run_command(BATCH)
    before = {path: path.read_bytes() for path in Path().glob("f.*")}
    result = run_command(BATCH, "--resume", "--threshold", "0.9")
    assert result.exit_code == 1
    assert "threshold=0.95" in result.stderr
    assert before == {path: path.read_bytes() for path in Path().glob("f.*")}


def test_resume_notices_changed_and_moved_files_and_keeps_other_rows(computed):
    run_command(BATCH)
    Image.fromarray(IMAGES[0]).save("in/1.png")
    Path("in/2.png").rename("2.png")
    computed.clear()
    run_command("network in/1.png 2.png --out f.csv --resume")
    assert len(computed) == 1
    assert list(read_measures().index) == ["in/0.png", "in/3.png", "in/1.png", "2.png"]
    assert read_measures().loc["in/1.png"].equals(read_measures().loc["in/0.png"])


def test_full_disk_keeps_the_rows(computed, monkeypatch):
    def raise_disk_full(table, path):
        path.write_text("file,deg")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(output, "write_csv", raise_disk_full)
        assert "cannot write f.csv: No space" in run_command(BATCH).stderr
    assert sorted(os.listdir()) == ["f.csv.partial", "in"]
    run_command(BATCH, "--resume")
    assert len(computed) == len(read_measures()) == 4


def test_special_characters_in_names_stay_text(computed):
    names = ["=cmd.png", r"a$\b$[red].png"]
    for name in names:
        Image.fromarray(IMAGES[0]).save(name)
    assert run_command("network --out f.csv --maps maps", names[1]).exit_code == 0
    assert os.listdir("maps") == [r"a$\b$[red].maps.png"]
    run_command("network --out f.csv --resume", *names)
    assert Path("f.csv").read_text().splitlines()[1].startswith("'=cmd.png,")
    assert (list(read_measures().index), len(computed)) == (names, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("network in --out in/0.png", "also an input"),
        ("network in --out f.csv --crop big", "--crop must be a size"),
        ("network in --out f.csv --crop 50", "larger than the image"),
        ("network in --out f.csv --resize 200 --memory-limit 100kB", "the rest were not tried"),
        ("network in --resume", "--resume needs --out"),
        ("network none.png --out f.csv", "no such file"),
    ],
)
def test_errors_write_nothing(line, message):
    result = run_command(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert os.listdir() == ["in"]


def test_failed_image_keeps_earlier_table():
    run_command(BATCH)
    earlier = Path("f.csv").read_bytes()
    Path("bad.png").write_text("broken")
    result = run_command("network in/0.png bad.png --out f.csv")
    assert (result.exit_code, Path("f.csv").read_bytes()) == (1, earlier)
    assert "f.csv is unchanged" in result.stderr


def test_other_options_keep_journal_of_interrupted_run(computed):
    computed.stop = 2
    run_command(BATCH)
    computed.stop = None
    run_command("network in/3.png --out f.csv --sigma 5")
    computed.clear()
    assert run_command(BATCH, "--resume").exit_code == 0
    assert (len(computed), len(read_measures())) == (2, 4)


def test_concurrent_resumes_keep_both_sets_of_rows(monkeypatch):
    compute_rows = FeatureBatch.compute_rows

    def run_second_process(batch, *arguments):
        compute_rows(batch, *arguments)
        monkeypatch.setattr(FeatureBatch, "compute_rows", compute_rows)
        assert run_command("network in/2.png in/3.png --out f.csv --resume").exit_code == 0

    monkeypatch.setattr(FeatureBatch, "compute_rows", run_second_process)
    assert run_command("network in/0.png in/1.png --out f.csv --resume").exit_code == 0
    assert sorted(read_measures().index) == [f"in/{number}.png" for number in range(4)]
    assert sorted(os.listdir()) == ["f.csv", "in"]


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("second_image", [0, 1])
def test_equal_file_names_in_two_directories_keep_both_rows(monkeypatch, is_inside, second_image):
    for directory, image in (("a", IMAGES[0]), ("b", IMAGES[second_image])):
        Path(directory).mkdir()
        Image.fromarray(image).save(f"{directory}/0.png")
        with monkeypatch.context() as patch:
            patch.chdir(directory if is_inside else ".")
            arguments = ". --out ../f.csv" if is_inside else f"{directory} --out f.csv"
            assert run_command(f"network {arguments} --resume").exit_code == 0
    assert list(read_measures().index) == ["a/0.png", "b/0.png"]


def test_outputs_are_not_inputs_of_next_run():
    Path("text").mkdir()
    np.savetxt("text/0.csv", IMAGES[0], delimiter=",")
    for _ in range(2):
        assert run_command("network in/0.png --maps in").exit_code == 0
        assert "1 row" in run_command("network text --out text/f.csv").stdout
    run_command(BATCH)
    assert len(read_measures()) == 4


def test_mixed_sizes_need_flag_also_on_resume():
    run_command(BATCH)
    np.save("small.npy", IMAGES[0, :6])
    for line in ("network in small.npy --out g.csv", "network small.npy --out f.csv --resume"):
        assert "--mixed-sizes" in run_command(line).stderr
        assert "--mixed-sizes" in run_command(line).stderr
        assert run_command(line, "--mixed-sizes").exit_code == 0


def test_keep_codes_reads_code_as_height():
    heights = np.where(IMAGES[0] > 240, -9999.0, IMAGES[0])
    np.savetxt("a.txt", heights)
    run_command("network a.txt --out f.csv --keep-codes")
    assert read_measures().iloc[0].to_dict() == gpurec.spatial_network(heights).measures()
    assert "keep_codes" in run_command("network a.txt --out f.csv --resume").stderr


def test_name_that_is_not_utf_8_is_drawn_and_resumed(computed):
    np.save(name := os.fsdecode(b"caf\xe9.npy"), IMAGES[0])
    for _ in range(2):
        assert run_command("network --out f.csv --resume --maps maps", name).exit_code == 0
    assert len(computed) == len(read_measures()) == 1


@pytest.mark.slow
def test_killed_batch_resumes_to_the_same_output():
    for number, image in enumerate(np.random.default_rng(1).random((40, 32, 32))):
        np.save(f"{number}.npy", image)
    line = "network *.npy --out f.csv"
    run_command(line)
    expected = Path("f.csv").read_bytes()
    Path("f.csv").unlink()
    journal = Path("f.csv.partial")
    root = {"PYTHONPATH": str(Path(gpurec.__file__).parents[1])}
    with subprocess.Popen(
        [sys.executable, "-m", "gpurec", *line.split()], env=os.environ | root
    ) as child:
        while child.poll() is None and not (journal.exists() and journal.stat().st_size > 3000):
            time.sleep(0.002)
        child.kill()
    assert not Path("f.csv").exists()
    assert "Resuming: 0 of" not in run_command(line, "--resume").stderr
    assert Path("f.csv").read_bytes() == expected
    assert not [name for name in os.listdir() if name.startswith((".", "f.csv."))]


@pytest.mark.slow
def test_scheduler_produces_equal_bytes(client):
    run_command(BATCH)
    local = Path("f.csv").read_bytes()
    assert (
        run_command("network in --out g.csv --scheduler", client.scheduler.address).exit_code == 0
    )
    assert Path("g.csv").read_bytes() == local
