"""The loader under real PyTorch: tensors, workers, torchdata and torch.distributed."""

import json
import multiprocessing
import os
import runpy
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import bpmat
from annotated import everything
from bpmat import Loader
from bpmat._loader import environment
from support import FIXTURES, ROOT, python

torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader
StatefulDataLoader = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader

pytestmark = pytest.mark.filterwarnings("ignore")
CELLS = 103


@pytest.fixture(scope="module")
def data():
    return everything(CELLS)


@pytest.fixture(scope="module")
def ds(data, tmp_path_factory):
    return bpmat.convert(data, tmp_path_factory.mktemp("torch") / "d.bpmat")


def indices(batches):
    return [batch["index"].tolist() for batch in batches]


def epochs(ds, count, size=10):
    loader = Loader(ds, size)
    return [indices(loader) for _ in range(count)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("output", ["torch", "torch_csr"])
def test_tensors(data, ds, output, workers):
    loader = Loader(ds, 32, obs=["kind", "f8", "text"], output=output, dtype=torch.float64)
    for batch in DataLoader(loader, batch_size=None, num_workers=workers):
        x, expected = batch["X"], data[batch["index"].numpy()]
        assert (x.dtype, x.is_sparse_csr) == (torch.float64, output == "torch_csr")
        np.testing.assert_array_equal(x @ torch.eye(20, dtype=x.dtype), expected.X.toarray())
        codes = data.obs.kind.cat.codes.to_numpy(np.int64)[batch["index"]]
        np.testing.assert_array_equal(batch["obs"]["kind"].numpy(), codes, strict=True)
        np.testing.assert_array_equal(batch["obs"]["f8"], expected.obs.f8)
        assert list(batch["obs"]["text"]) == expected.obs.text.tolist()


@pytest.mark.parametrize(
    ("workers", "method", "persistent"),
    [
        (0, None, False),
        (3, "fork", False),
        (3, "fork", True),
        (13, "fork", False),
        (2, "spawn", True),
    ],
)
def test_workers_give_the_same_batches_and_move_the_epoch_on(ds, workers, method, persistent):
    loader, expected = Loader(ds, 10, obs="kind"), epochs(ds, 6)
    options = {"multiprocessing_context": method, "persistent_workers": persistent}
    outer = DataLoader(loader, batch_size=None, num_workers=workers, **options)
    assert len(outer) == 11
    assert [indices(outer), indices(outer)] == expected[:2]
    loader.set_epoch(4)
    assert [indices(outer), indices(outer)] == expected[4:]
    assert loader.epoch == 6


@pytest.mark.parametrize("persistent", [False, True])
def test_leaving_workers_early_never_mixes_or_repeats_epochs(ds, persistent):
    def slow_in_one(batch):
        time.sleep(0.01 * torch.utils.data.get_worker_info().id)
        return batch

    loader, expected = Loader(ds, 10), epochs(ds, 4)
    options = {"persistent_workers": persistent, "multiprocessing_context": "fork"}
    outer = DataLoader(loader, batch_size=None, num_workers=2, collate_fn=slow_in_one, **options)
    next(iter(loader))
    for epoch in (0, 2):
        torch.manual_seed(0)
        assert indices(islice(outer, 8)) == expected[epoch][:8]
        torch.manual_seed(0)
        assert indices(outer) == expected[epoch + 1]
    assert loader.state_dict()["epoch"] == loader.state_dict(batches_done=0)["epoch"] == 4
    list(islice(outer, 8))
    loader.set_epoch(1)
    assert indices(outer) == expected[1]


def read_two_epochs(loader, expected):
    outer = DataLoader(loader, batch_size=None, num_workers=2, multiprocessing_context="fork")
    assert [indices(outer), indices(outer)] == expected


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_that_are_given_one_loader_keep_their_own_epochs(ds, method):
    loader = Loader(ds, 10)
    for _ in range(2):
        arguments = (loader, epochs(ds, 2))
        process = multiprocessing.get_context(method).Process(
            target=read_two_epochs, args=arguments
        )
        process.start()
        process.join(60)
        assert process.exitcode == 0
    assert loader.epoch == 0


def test_resuming_under_a_plain_dataloader(ds):
    loader, expected = Loader(ds, 2), epochs(ds, 2, 2)
    list(islice(DataLoader(loader, batch_size=None, num_workers=2), 3))
    with pytest.raises(RuntimeError, match="batches_done"):
        loader.state_dict()
    resumed = Loader(ds, 2)
    resumed.load_state_dict(loader.state_dict(batches_done=3))
    outer = DataLoader(resumed, batch_size=None, num_workers=3)
    assert [indices(outer), indices(outer)] == [expected[0][3:], expected[1]]


@pytest.mark.parametrize("done", [0, 4, 10, 11, None])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (3, False), (2, True)])
def test_resuming_under_torchdata(ds, workers, persistent, done):
    def make():
        options = {"num_workers": workers, "persistent_workers": persistent}
        return StatefulDataLoader(Loader(ds, 10), batch_size=None, **options)

    outer, expected = make(), epochs(ds, 4)
    list(outer)
    list(islice(outer, done))
    resumed = make()
    resumed.load_state_dict(outer.state_dict())
    rest = expected[2:] if done is None else [expected[1][done:], expected[2]]
    assert [indices(resumed), indices(resumed)] == rest


def test_torch_may_be_imported_after_the_loader_is_made(ds):
    code = f"""
import bpmat
loader = bpmat.Loader(bpmat.open({ds.path!r}), 50)
from torch.utils.data import DataLoader
print(len(list(DataLoader(loader, batch_size=None))))
"""
    assert python(code) == "3\n"


def test_threads_are_shared_out(monkeypatch):
    monkeypatch.setattr(environment, "Job", lambda: bpmat._bpmat.Job(64))
    assert [environment.threads(1, 1), environment.threads(4, 2), environment.threads(99, 1)] == [
        64,
        8,
        1,
    ]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert environment.threads(16, 4) == 8


def run_rank(rank, path, folder):
    loader = Loader(bpmat.open(path), 17, obs="i4", output="torch")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    seen, options = [], {"num_workers": rank + 1, "multiprocessing_context": "fork"}
    for batch in DataLoader(loader, batch_size=None, **options):
        # This would hang if a rank ran out of batches first.
        torch.distributed.all_reduce(batch["X"].sum())
        seen += zip(batch["index"].tolist(), batch["obs"]["i4"].tolist(), strict=True)
    Path(folder, f"{rank}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()


def test_two_distributed_processes_share_an_epoch(data, ds, tmp_path):
    torch.multiprocessing.spawn(run_rank, (ds.path, tmp_path), 2)
    seen = [pair for rank in range(2) for pair in json.loads(Path(f"{rank}.json").read_text())]
    assert sorted(seen) == [[cell, int(label)] for cell, label in enumerate(data.obs.i4)]


def test_the_example_learns():
    ds = bpmat.convert(FIXTURES / "cells.h5ad", "cells.bpmat")
    is_t_cell = ds.X[:, "CD3E"].toarray().ravel() > 0
    ds.update(obs=ds.obs.assign(kind=np.where(is_t_cell, "T", "other")).astype("category"))
    train = runpy.run_path(ROOT / "examples" / "classify.py")["train"]
    assert train("cells.bpmat", "kind", epochs=40, batch_size=16) > 0.9
