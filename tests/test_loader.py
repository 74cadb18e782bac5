"""The loader, without torch."""

import copy
import json
import multiprocessing
import os
import pickle
import time
from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import bpmat
from annotated import assert_equal, everything, sample
from bpmat import Loader
from support import assert_same, python

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
CELLS = 203


@pytest.fixture(scope="module")
def data():
    return everything(CELLS)


@pytest.fixture(scope="module")
def ds(data, tmp_path_factory):
    return bpmat.convert(data, tmp_path_factory.mktemp("loader") / "d.bpmat")


def indices(batches):
    return [batch["index"].tolist() for batch in batches]


def cells(batches):
    return [cell for batch in indices(batches) for cell in batch]


def loader_threads():
    names = (task / "comm" for task in Path("/proc/self/task").iterdir())
    return sum(name.exists() and name.read_text().startswith("bpmat-loader") for name in names)


@pytest.mark.parametrize("memory", [None, 1], ids=["held", "spilled"])
def test_each_cell_comes_once_with_its_own_values_and_labels(data, ds, memory):
    batches = list(Loader(ds, 32, obs=data.obs.columns, memory=memory))
    assert [len(batch["index"]) for batch in batches] == [32] * 6 + [11]
    assert sorted(cells(batches)) == list(range(CELLS)) != cells(batches)
    # All are checked after all have been read, so none was overwritten.
    for batch in batches:
        assert batch["X"].format == "csr"
        assert_same(batch["X"], data.X[batch["index"]])
        assert_equal(batch["obs"], data.obs.iloc[batch["index"]].reset_index(drop=True))


@pytest.mark.parametrize("memory", [None, 300_000])
def test_labels_from_many_pages(memory):
    obs = {"n": np.arange(150_000), "text": [f"t{i}" for i in range(150_000)]}
    ds = bpmat.convert(sample("ab", 150_000, obs=obs), "d.bpmat")
    for batch in islice(Loader(ds, obs=["n", "text"], memory=memory), 5):
        assert batch["obs"].n.tolist() == batch["index"].tolist()
        assert batch["obs"].text.tolist() == [f"t{i}" for i in batch["index"]]


def test_the_order_depends_on_seed_and_epoch_alone(ds):
    loader = Loader(ds, 50, seed=3)
    first, second = cells(loader), cells(loader)
    assert first != second != cells(Loader(ds, 50, seed=4))
    assert loader.epoch == 2
    for other in (Loader(ds, 7, seed=3, threads=1), Loader(ds.load().X, 99, seed=3, threads=9)):
        other.set_epoch(1)
        assert cells(other) == second
    assert cells(Loader(ds, 50, shuffle=False)) == list(range(CELLS))


def test_the_order_is_that_of_earlier_releases(ds):
    """Saved states rely on it."""
    assert next(iter(Loader(ds, 5, seed=1)))["index"].tolist() == [173, 172, 35, 51, 153]
    assert next(iter(Loader(ds, 5, seed=1, weights="kind")))["index"].tolist() == [
        191,
        161,
        56,
        21,
        22,
    ]


def test_a_look_at_the_first_batch_disturbs_no_pass(ds):
    loader = Loader(ds, 50)
    for _ in loader:
        next(iter(loader))
    assert (loader.epoch, loader.state_dict()["epoch"], loader.state_dict()["batch"]) == (1, 1, 0)


def test_only_a_finished_pass_moves_the_epoch_on(ds):
    loader = Loader(ds, 50)
    assert indices(islice(loader, 2)) == indices(islice(loader, 2))
    assert loader.epoch == 0
    list(islice(loader, len(loader)))
    assert loader.epoch == 1


@settings(max_examples=60)
@given(size=st.integers(2, 110), world=st.integers(1, 7), drop_last=st.booleans())
def test_ranks_get_as_many_batches_and_share_the_cells(ds, size, world, drop_last):
    loaders = [
        Loader(ds, size, drop_last=drop_last, rank=r, world_size=world) for r in range(world)
    ]
    shares = [indices(loader) for loader in loaders]
    assert {len(share) for share in shares} == {len(loader) for loader in loaders}
    assert len({len(share) for share in shares}) == 1
    found = [cell for share in shares for batch in share for cell in batch]
    assert len(found) == len(set(found)) == CELLS - drop_last * (CELLS % (size * world))


@pytest.mark.parametrize("dtype", [None, "f2", "f8", "i2"])
def test_dense_batches_of_a_view(data, ds, dtype):
    rows, genes = np.arange(CELLS)[::-2], [7, 1, 2]
    for batch in Loader(ds[rows, genes], 40, output="dense", dtype=dtype, obs="i4"):
        expected = data[rows[batch["index"]], genes]
        assert_equal(batch["X"], expected.X.toarray().astype(dtype or "f4"))
        assert batch["obs"].i4.tolist() == expected.obs.i4.tolist()


def test_floats_round_and_nothing_else_does(data, ds):
    [batch] = Loader(ds, layer="scaled", dtype="f4", shuffle=False)
    assert_same(batch["X"], data.layers["scaled"].astype("f4"))
    with pytest.raises(ValueError, match="int32 cannot hold the value"):
        list(Loader(ds, layer="scaled", dtype="i4"))
    with pytest.raises(ValueError, match="float16 cannot hold the value 70000"):
        list(Loader(sp.csr_matrix([[70_000]]), output="dense", dtype="f2"))


def test_any_kind_of_matrix(data, ds):
    bpmat.DirMatrix.from_scipy_sparse(data.X.T, "by_gene")
    bpmat.convert(ds, "d.h5ad")
    bpmat.convert(ds, "indexed.bpmat").build_gene_index()
    kinds = [data.X, data.X.tocsc(), bpmat.MemMatrix("by_gene").T, ds.layers["csc"]]
    for source in (*kinds, bpmat.open("d.h5ad"), bpmat.open("indexed.bpmat")):
        for batch in pickle.loads(pickle.dumps(Loader(source, 64))):
            assert_same(batch["X"], data.X[batch["index"]])
            assert batch["obs"].shape == (len(batch["index"]), 0)
    [batch] = Loader(ds, layer="raw", shuffle=False)
    assert_same(batch["X"], data.raw.X)


def test_several_datasets_share_their_codes():
    a = sample("xy", 3, obs={"kind": pd.Categorical(list("TBT"))})
    b = sample("yx", 2, 1, "i2", obs={"kind": pd.Categorical(["NK", "B"])})
    parts = [bpmat.convert(part, f"{i}.bpmat") for i, part in enumerate((a, b))]
    loader, both = Loader(parts, 2, obs="kind"), sp.vstack([a.X, b.X[:, ::-1]]).tocsr()
    assert loader.categories["kind"].tolist() == ["B", "T", "NK"]
    for batch in loader:
        assert_same(batch["X"], both[batch["index"]])
        assert batch["obs"].kind.cat.codes.tolist() == [[1, 0, 1, 2, 0][i] for i in batch["index"]]
    for genes in ("xz", "xyz", "xx"):
        with pytest.raises(ValueError, match="dataset 1 has other genes"):
            Loader([parts[0], bpmat.convert(sample(genes), f"{genes}.bpmat")])


def test_weights_and_balanced_classes():
    kinds = pd.Categorical(["common"] * 9000 + ["rare"] * 900 + [None] * 100)
    weights = np.repeat([0.0, 1.0, 3.0, 0.0], 2500)
    ds = bpmat.convert(sample("ab", 10_000, obs={"kind": kinds, "w": weights}), "d.bpmat")
    for given_weights in (weights, "w", ds.obs.w):
        loader = Loader(ds, weights=given_weights)
        drawn = np.bincount(np.array(cells(loader)) // 2500, minlength=4)
        assert drawn[[0, 3]].sum() == 0
        np.testing.assert_allclose(drawn, [0, 2500, 7500, 0], atol=200)
    assert cells(loader) != cells(loader)
    drawn = pd.concat(batch["obs"] for batch in Loader(ds, weights="kind", obs="kind"))
    np.testing.assert_allclose(drawn.kind.value_counts(dropna=False), 10_000 / 3, atol=200)


def test_a_split_is_seeded_and_disjoint(ds):
    train, validation = Loader(ds, 16, drop_last=True).split(0.25, seed=1)
    held_out = cells(validation)
    assert (len(held_out), cells(validation)) == (51, held_out)
    assert held_out == cells(pickle.loads(pickle.dumps(Loader(ds, seed=9).split(0.25, seed=1)[1])))
    assert set(held_out) != set(cells(Loader(ds).split(0.25, seed=2)[1]))
    assert {*cells(train), *cells(train), *cells(train), *cells(train)} == set(range(CELLS)) - set(
        held_out
    )
    few = bpmat.convert(sample("a", 10_000, obs={"kind": [0] * 9994 + [1] * 6}), "few.bpmat")
    for seed in range(3):
        drawn = cells(Loader(few, weights="kind").split(0.5, seed)[0])
        assert np.mean(np.array(drawn) >= 9994) == pytest.approx(0.5, abs=0.03)
    assert not set(cells(Loader(ds, weights="kind").split(0.25, seed=1)[0])) & set(held_out)


@pytest.mark.parametrize("done", [0, 1, 6, 7])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "kind"}, {"rank": 1, "world_size": 2}], ids=str
)
def test_a_state_resumes_with_the_very_batches(ds, done, options):
    size = 32 // options.get("world_size", 1)
    loader = Loader(ds[1:], size, **options)
    loader.set_epoch(4)
    batches = iter(loader)
    list(islice(batches, done))
    state = json.loads(json.dumps(loader.state_dict()))
    expected = [indices(batches), indices(loader)]

    resumed = Loader(bpmat.open(ds.path)[1:], size, **options)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    resumed.set_epoch(4)
    assert [indices(resumed), indices(resumed)] == expected
    assert resumed.state_dict() == loader.state_dict() == {**state, "epoch": 6, "batch": 0}


def test_resuming_far_into_a_billion_cells_reads_only_what_comes():
    part = bpmat.convert(sp.csr_matrix((1_000_000, 2), dtype="f4"), "d.bpmat", cells="rows")
    loader = Loader([part] * 1000, 10)
    loader.load_state_dict({**loader.state_dict(), "batch": len(loader) - 2})
    found = cells(loader)
    assert (len(set(found)), max(found) > 500_000_000) == (20, True)


def test_a_state_of_other_data_or_settings_is_refused(data):
    ds = bpmat.convert(data, "d.bpmat")
    state, other = Loader(ds).state_dict(), bpmat.convert(data, "other.bpmat")
    for loader, message in [
        (Loader(ds, 5), "batch_size is 1024, and this loader's is 5"),
        (Loader(ds, seed=1), "seed"),
        (Loader(ds, weights="kind"), "weights"),
        (Loader(ds, layer="log1p"), "layer"),
        (Loader(ds, rank=0, world_size=2), "world_size"),
        (Loader(ds).split()[0], "split"),
        (Loader(ds[::-1]), "view"),
        (Loader(other), "store"),
        (Loader([ds, other]), "1 datasets"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(state)
    files = [bpmat.convert(ds[::step], f"{step}.h5ad") for step in (1, -1)]
    with pytest.raises(ValueError, match="content"):
        Loader(files[0]).load_state_dict(Loader(files[1]).state_dict())
    ds.update(uns={"a": 1})
    with pytest.raises(ValueError, match=r"bpmat.open\(path, version=0\)"):
        Loader(ds).load_state_dict(state)
    for junk in (None, {}, {**state, "batch": -1}):
        with pytest.raises(ValueError, match="not the state"):
            Loader(ds).load_state_dict(junk)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"obs": ["plate"]}, KeyError, "no obs/plate"),
        ({"layer": "counts"}, KeyError, "no layers/counts"),
        ({"weights": "plate"}, KeyError, "no obs/plate"),
        ({"weights": "f4"}, ValueError, "is NaN"),
        ({"weights": [1, 2]}, ValueError, "2 weights for 203 cells"),
        ({"weights": [-1] * CELLS}, ValueError, "cell 0 is -1"),
        ({"weights": [0] * CELLS}, ValueError, "add up to 0"),
        ({"weights": [1e308] * CELLS}, ValueError, "add up to inf"),
        ({"weights": pd.Series(1.0, map(str, range(CELLS)))}, ValueError, "weights' index"),
        ({"weights": "kind", "shuffle": False}, ValueError, "need shuffle"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"output": "tensor"}, ValueError, "output must be"),
        ({"dtype": "c8"}, ValueError, "complex64"),
        ({"rank": 0}, ValueError, "go together"),
        ({"rank": 2, "world_size": 2}, ValueError, "no rank 2"),
        ({"rank": 0, "world_size": 2, "batch_size": 1}, ValueError, "drop_last"),
    ],
    ids=range(16),
)
def test_a_wrong_call_fails_at_once(ds, options, error, message):
    with pytest.raises(error, match=message):
        Loader(ds, **options)


def test_no_cells(ds):
    loader = Loader(ds[:0], obs="kind")
    assert (len(loader), list(loader), loader.epoch) == (0, [], 1)


def test_an_error_in_a_thread_reaches_the_consumer_in_its_turn():
    bpmat.convert(sample([f"g{i}" for i in range(100)], 1000), "d.bpmat")
    [file] = Path("d.bpmat/fragments").iterdir()
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        opened.write(b"damage")
    batches = iter(Loader(bpmat.open("d.bpmat"), 100, shuffle=False))
    assert len(list(islice(batches, 3))) == 3
    with pytest.raises(bpmat.FormatError, match=file.name):
        list(batches)


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")
def test_leaving_early_stops_the_threads(ds):
    for _ in Loader(ds, 1, threads=3):
        while loader_threads() < 3:
            time.sleep(0.001)
        break
    for _ in range(1000):
        # A thread that has been joined can stay listed for a moment.
        time.sleep(0.001 * loader_threads())
    assert loader_threads() == 0


def test_appends_and_vacuums_leave_an_epoch_alone():
    parts = [sample("ab", 50, seed, obs={"n": range(50)}) for seed in range(8)]
    ds = bpmat.convert(parts[0], "d.bpmat")
    for i, part in enumerate(parts[1:]):
        ds.append(part, f"s{i}")
    loader = Loader(bpmat.open("d.bpmat"), 10, shuffle=False, obs="n")
    batches = iter(loader)
    found = [next(batches)]
    ds.append(parts[0], "late")
    ds.consolidate()
    assert ds.vacuum(timedelta(0)).files == 9
    found.extend(batches)
    assert_same(sp.vstack([batch["X"] for batch in found]), sp.vstack([part.X for part in parts]))
    assert len(cells(loader)) == 400


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_copies_and_forks_have_their_own_epochs(ds):
    loader = Loader(ds, 8)
    batches = iter(loader)
    next(batches)

    def child():
        with pytest.raises(ValueError, match="forked process"):
            list(batches)
        assert (len(cells(loader)), loader.epoch) == (CELLS, 1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0
    list(copy.copy(loader)), list(copy.deepcopy(loader))
    assert (loader.epoch, len(list(batches))) == (0, len(loader) - 1)


def test_a_fork_waits_for_threads_that_hold_locks():
    obs = {"text": [f"t{i}" for i in range(50_000)]}
    bpmat.convert(sample("abcdefgh", 50_000, obs=obs), "d.h5ad", compression="gzip")
    code = """
import bpmat, os, signal
loader = bpmat.Loader(bpmat.open("d.h5ad"), 200, obs="text", threads=2)
for _ in range(20):
    batches = iter(loader)
    next(batches)
    if not os.fork():
        signal.alarm(20)
        os._exit(len(next(iter(loader))["index"]) - 200)
    assert os.wait()[1] == 0
"""
    python(code)


def test_torch_is_imported_only_if_it_is_asked_for(ds):
    code = f"import bpmat, sys; list(bpmat.Loader(bpmat.open({ds.path!r})))"
    assert python(f"{code}; print('torch' in sys.modules)") == "False\n"


def test_a_lazy_matrix_has_the_labels_of_its_dataset():
    ds = bpmat.convert(sample("abcdef", 20, obs={"kind": list("ab") * 10}), "own.bpmat")
    x = bpmat.log1p(ds.X)
    batch = next(iter(bpmat.Loader(x, 8, obs="kind", weights="kind")))
    assert batch["obs"].kind.tolist() == ds.obs.kind.iloc[batch["index"]].tolist()
    assert_same(batch["X"], x[batch["index"]])
    assert (ds.X != 0).sum() == ds.X.nnz
