"""Failures that any command can meet."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "LandmarkCRFLib.cli"]
WRITERS = [
    "example",
    "demo",
    "check cases",
    "train cases",
    "predict model.lcrf new",
    "evaluate model.lcrf new",
    "crossval cases",
    "inspect model.lcrf",
]


def modules_loaded_by(*arguments):
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True
    )
    assert trace.returncode == 0
    return {line.split("|")[-1].strip() for line in trace.stderr.splitlines()}


def test_commands_import_only_what_they_need(run):
    assert not modules_loaded_by("--help") & {"numpy", "SimpleITK", "tqdm"}
    assert not modules_loaded_by("models") & {"numpy", "torch"}
    predicting = modules_loaded_by("predict", "model.lcrf", "new/phantom001.nrrd", "-o", "out")
    assert "numba" in predicting and not predicting & {"matplotlib", "sklearn", "torch", "scipy.stats"}


def test_inspecting_a_segmenter_imports_no_torch(run, segmenter):
    assert "torch" not in modules_loaded_by("inspect", "discs.lcrf")


def test_no_arguments_show_the_commands(run):
    assert "crossval" in run("").err


@pytest.mark.parametrize(
    "command", ["train cases", "train cases -o m --first 0", "train cases -o m --localizer no", "fly"]
)
def test_wrong_arguments_get_one_line(refused, command):
    assert refused(command, status=2)


@pytest.mark.parametrize(
    "command",
    [
        "check gone",
        "train gone -o m.lcrf",
        "train cases -o m.lcrf --config gone",
        "predict gone new -o out",
        "predict model.lcrf gone -o out",
        "predict model.lcrf new/phantom001.nrrd -o out --pin gone.mrk.json",
        "evaluate gone new",
        "evaluate model.lcrf gone",
        "crossval gone -o out",
        "inspect gone",
    ],
)
def test_a_missing_file_is_named(refused, command):
    assert refused(command).startswith("Error: gone")


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(refused, command):
    assert "quick.toml" in refused(command, "-o", "quick.toml/below")
    assert "too long" in refused(command, "-o", "x" * 300)


@pytest.mark.parametrize("command", WRITERS)
def test_a_data_set_is_no_output(refused, command):
    assert refused(command, "-o", "cases").startswith("Error: cases")


def test_a_name_cannot_break_the_line_or_steer_the_terminal(refused):
    assert r"a\nb\x1b[2J" in refused("predict model.lcrf -o out", "a\nb\x1b[2J")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("train cases --config quick.toml --seed 5 -o model.lcrf", "model.lcrf"),
        ("predict model.lcrf new -o out --conservative 1", "out/phantom001.mrk.json"),
        ("predict model.lcrf new -o out", "out/landmarks.csv"),
    ],
)
def test_a_full_disk_leaves_earlier_files_whole(run, monkeypatch, command, file):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run("predict model.lcrf new -o out")
    before = Path(file).read_bytes(), sorted(Path().rglob("*"))
    monkeypatch.setattr(os, "fsync", full)
    answer = run(command)
    assert answer.status == 1
    assert answer.err.splitlines()[-1] == f"Error: {Path(file)}: cannot be written: No space left on device"
    assert (Path(file).read_bytes(), sorted(Path().rglob("*"))) == before


@pytest.mark.platforms("linux", "darwin")  # sends a POSIX signal
def test_ctrl_c_ends_training_with_one_line_and_keeps_the_old_model(run):
    before = Path("model.lcrf").read_bytes()
    with subprocess.Popen(
        [*COMMAND, "train", "cases", "-o", "model.lcrf"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as process:
        next(line for line in process.stderr if "%" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert rest.endswith("Error: interrupted\n") and "Traceback" not in rest
    assert Path("model.lcrf").read_bytes() == before
