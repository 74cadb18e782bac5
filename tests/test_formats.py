"""What holds for every format: any converts to any, and nothing is lost unasked."""

import gzip
import itertools
import json
import pickle
import resource
import shutil
import tarfile
import zipfile
from pathlib import Path

import h5py
import pytest

import bpmat
from annotated import everything, sample
from support import assert_same, run

FORMATS = ["bpmat", "h5ad", "zarr", "10x-h5", "mtx", "loom"]
GENES = ["a", "b", "c"]


def assert_holds(ds, data):
    assert_same(ds.X[:, :], data.X)
    assert (list(ds.obs_names), list(ds.var_names)) == (list(data.obs_names), list(data.var_names))


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, FORMATS)))
def test_any_to_any_whatever_the_names(first, second):
    bpmat.convert(data := sample(GENES), "one.csv", format=first)
    assert_holds(bpmat.convert("one.csv", "two.loom", format=second), data)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [(0, 3), (4, 0)])
def test_empty_axes(format, shape):
    assert bpmat.convert(sample(GENES[: shape[1]], shape[0]), "out", format=format).shape == shape


@pytest.mark.parametrize("format", FORMATS)
def test_every_command_takes_it(format):
    written = bpmat.convert(data := sample(GENES), "in", format=format)
    assert_holds(pickle.loads(pickle.dumps(written)), data)
    about = json.loads(run("info", "in", "--json").stdout)
    assert (about["format"], about["shape"]) == (format, [4, 3])
    run("concat", "in", "in", "--key", "x", "--key", "y", "-o", "all.bpmat")
    run("append", "all.bpmat", "in")
    run("slice", "all.bpmat", "last.bpmat", "--where", "sample == 'in'")
    assert_holds(bpmat.open("last.bpmat"), data)
    run("vstack", "in", "-o", "matrix")
    assert_same(bpmat.DirMatrix("matrix")[:, :], data.X)


@pytest.mark.parametrize(
    ("out", "lost"),
    [
        ("out.mtx", "obs/plate, var/n, layers/log1p, uns/nested"),
        ("out.h5", "obs/plate, layers/log1p, uns/nested"),
        ("out.loom", "uns/nested"),
    ],
)
def test_parts_with_no_place_are_named_before_anything_is_written(out, lost):
    data = sample(GENES, obs={"plate": list("aabb")}, var={"n": range(3)}, uns={"nested": {"a": 1}})
    data.layers["log1p"] = data.X.log1p()
    bpmat.convert(data, "in.bpmat")
    message = run("convert", "in.bpmat", out, status=1).stderr
    assert set(message.split("no place for ")[1].split(". To")[0].split(", ")) == {
        *lost.split(", ")
    }
    assert [path.name for path in Path().iterdir()] == ["in.bpmat"]
    assert_holds(bpmat.convert(data, out, exclude=lost.split(", ")), data)
    assert "uns/nested" in run("convert", "in.bpmat", out, "--lossy", "--overwrite").stdout


@pytest.mark.parametrize("format", FORMATS[2:])
def test_only_an_earlier_output_is_overwritten(format):
    data = sample(GENES)
    for other in FORMATS:
        bpmat.convert(sample("xy"), other, format=other)
    Path("notes").write_text("mine")
    for path in {*FORMATS, "notes"} - {format}:
        with pytest.raises(FileExistsError, match="never overwritten"):
            bpmat.convert(data, path, format=format, overwrite=True)
    with pytest.raises(FileExistsError, match="pass overwrite=True"):
        bpmat.convert(data, format, format=format)
    with pytest.raises(FileExistsError, match="one of the inputs"):
        bpmat.convert(format, format, format=format, overwrite=True)
    assert_holds(bpmat.convert(data, format, format=format, overwrite=True), data)
    if Path(format).is_dir():
        shutil.copy("notes", format)
        with pytest.raises(FileExistsError, match="holds more than that"):
            bpmat.convert(data, format, format=format, overwrite=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("out", ["out.zarr", "out.zarr.zip", "out.h5", "out.mtx", "out.loom"])
def test_a_full_disk_leaves_nothing(out):
    bpmat.convert(everything(600, 400), "in.bpmat", exclude="uns")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert out in run("convert", "in.bpmat", out, "--lossy", status=1, preexec_fn=limit).stderr
    assert [path.name for path in Path().iterdir()] == ["in.bpmat"]


@pytest.mark.parametrize("name", ["in.h5", "in.loom", "in.zarr.zip"])
def test_a_truncated_file_is_named(name):
    bpmat.convert(sample(GENES), name)
    whole = Path(name).read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 30):
        Path(name).write_bytes(whole[:length])
        with pytest.raises(bpmat.FormatError, match=name):
            bpmat.convert(name, "out.bpmat")


def test_what_is_not_read_is_told_for_what_it_is():
    with h5py.File("molecules.h5", "w") as file:
        file["umi"] = [1]
    Path("a.h5ad.gz").write_bytes(gzip.compress(Path("molecules.h5").read_bytes()))
    Path("a.rds").write_bytes(gzip.compress(b"X\n\0\0\0\3"))
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        archive.add("a.rds")
    Path("empty").mkdir()
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.rds")
    for name, cause in {
        "molecules.h5": r"not h5ad, 10x, loom or BPCells; it holds \[umi\]",
        "a.h5ad.gz": "gunzip it first",
        "a.rds": "an R object",
        "a.tar.gz": "a tar archive",
        "a.zip": "no Zarr store in it",
        "empty": "not a dataset, a Zarr store",
    }.items():
        with pytest.raises(bpmat.FormatError, match=f"{name}: .*{cause}"):
            bpmat.open(name)


def test_hundreds_of_samples_and_the_one_that_fails():
    for i in range(6):
        bpmat.convert(sample(GENES, seed=i), f"s{i}/outs/counts", format=FORMATS[i])
    for i in range(6, 300):
        shutil.copytree("s4", f"s{i}")
    paths = [f"s{i}/outs/counts" for i in range(300)]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    run("concat", *paths, "-o", "all.bpmat", preexec_fn=limit)
    ds = bpmat.open("all.bpmat")
    assert list(ds.obs["sample"][::4]) == [f"s{i}" for i in range(300)]
    assert_same(ds.X[20:24, :], sample(GENES, seed=5).X)
    Path("s217/outs/counts/matrix.mtx.gz").write_text("%%MatrixMarket matrix coordinate real\n")
    assert "s217/outs/counts/matrix" in run("concat", *paths, "-o", "no.bpmat", status=1).stderr
    assert not Path("no.bpmat").exists()
