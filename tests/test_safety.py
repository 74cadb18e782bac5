"""A write happens whole or not at all, and replaces only what it may."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bpmat
from annotated import everything
from bpmat import DirMatrix
from support import COMMAND, assert_same, files_of, python, random_counts, run

OLD, NEW = random_counts(5, 5), random_counts(1500, 1000, seed=1)


def test_only_an_earlier_matrix_is_overwritten():
    old = DirMatrix.from_scipy_sparse(OLD, "m")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        DirMatrix.from_scipy_sparse(NEW, "m")

    Path("link").symlink_to("m")
    Path("file").write_text("mine")
    for folder, name in [("notes", "thesis.txt"), ("lookalike", "version")]:
        Path(folder).mkdir()
        Path(folder, name).write_text("mine")
    DirMatrix.from_scipy_sparse(OLD, "annotated")
    Path("annotated/README").write_text("mine")
    for target in ["m", "link", "notes/../m/", "file", "notes", "lookalike", "annotated"]:
        with pytest.raises(FileExistsError, match="never overwritten"):
            DirMatrix.from_vstack([old, old.T], target, overwrite=True)
    assert_same(DirMatrix("m")[:, :], OLD)

    DirMatrix.from_scipy_sparse(NEW, "link", overwrite=True)
    assert_same(DirMatrix("m")[:, :], NEW)
    assert not list(Path().glob(".*"))


def test_parents_are_made_and_an_empty_folder_is_used():
    Path("empty").mkdir()
    for target in ["empty", "a/b/m"]:
        assert_same(DirMatrix.from_scipy_sparse(OLD, target)[:, :], OLD)


def test_a_write_that_runs_out_of_room_leaves_the_old_matrix():
    DirMatrix.from_scipy_sparse(NEW, "new")
    before = files_of(DirMatrix.from_scipy_sparse(OLD, "m").dir)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = run("slice", "new", "m", "--overwrite", status=1, preexec_fn=limit)
    assert "m/index_data: File too large" in done.stderr
    assert (files_of("m"), sorted(os.listdir())) == (before, ["m", "new"])


@pytest.mark.parametrize("suffix", ["bpmat", "h5ad", "h5", "loom", "mtx", "zarr", "zarr.zip"])
def test_a_conversion_that_runs_out_of_room_leaves_nothing(suffix):
    DirMatrix.from_scipy_sparse(NEW, "new")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = run("convert", "new", f"out.{suffix}", "--cells", "rows", status=1, preexec_fn=limit)
    assert f"out.{suffix}" in done.stderr
    assert done.stderr.endswith("File too large (os error 27)\n")
    assert os.listdir() == ["new"]


def test_hdf5_survives_running_out_of_room_at_any_point():
    bpmat.convert(everything(), "d.bpmat")
    code = """if True:
        import os, resource, bpmat
        ds = bpmat.open("d.bpmat")
        for name in ("out.h5ad", "out.loom", "out.h5"):
            size = os.path.getsize(bpmat.convert(ds, "whole" + name, lossy=True).path)
            for limit in range(0, size - 1, size // 40):
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
                try:
                    bpmat.convert(ds, name, lossy=True)
                except OSError as error:
                    print(error.errno)
                assert not os.path.exists(name)
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    """
    assert set(python(code).split()) == {str(errno.EFBIG)}


STACK_IN_PYTHON = (
    "from bpmat import DirMatrix as D; D.from_vstack([D('new')] * 20_000, 'm', overwrite=True)"
)


@pytest.mark.parametrize(
    ("command", "number"),
    [
        *(("shell", number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)),
        ("python", signal.SIGINT),
    ],
)
def test_a_write_that_is_stopped_leaves_the_old_matrix(command, number):
    DirMatrix.from_scipy_sparse(NEW, "new")
    before = files_of(DirMatrix.from_scipy_sparse(OLD, "m").dir)
    args = {
        "shell": [*COMMAND, "vstack", *["new"] * 3000, "-o", "m", "--overwrite"],
        "python": [sys.executable, "-c", STACK_IN_PYTHON],
    }[command]
    # A shell that runs the tests in the background has them ignore SIGINT.
    with subprocess.Popen(
        args,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not Path(".m.partial/new/index_data").exists():
            assert process.poll() is None
            time.sleep(0.002)
        with pytest.raises(FileExistsError, match="another write"):
            DirMatrix.from_scipy_sparse(OLD, "m", overwrite=True)
        process.send_signal(number)
        process.communicate(timeout=60)
    assert process.returncode == -number
    assert files_of("m") == before

    if number == signal.SIGKILL:
        DirMatrix.from_scipy_sparse(OLD, "m", overwrite=True)
    assert sorted(os.listdir()) == ["m", "new"]


def test_a_result_too_large_for_memory_is_an_error():
    DirMatrix.from_scipy_sparse(NEW, "m")
    code = """if True:
        import resource, numpy, bpmat
        matrix = bpmat.DirMatrix("m")
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
        try:
            matrix[numpy.zeros(10_000_000, int)]
        except MemoryError as error:
            print(error)
    """
    assert "cannot allocate" in python(code)
