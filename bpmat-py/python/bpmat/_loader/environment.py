"""Where a loader runs: its rank, its DataLoader worker, and its share of the machine.

torch takes seconds to import. If the program has not imported it, none of it is in use.
"""

import os
import sys
from typing import NamedTuple

from bpmat._bpmat import Job


class Worker(NamedTuple):
    """One of the processes that share a pass."""

    id: int
    workers: int
    #: The same for all the workers that a DataLoader started together.
    seed: int


def worker() -> Worker | None:
    """The DataLoader worker that this process is, if any."""
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return Worker(info.id, info.num_workers, info.seed - info.id) if info else None


def distributed() -> tuple[int, int] | None:
    """The rank and the world size, if `torch.distributed` is running."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return None


def threads(world_size: int, workers: int) -> int:
    """An equal share of the cores, for each worker of each rank on this machine."""
    # torchrun and Slurm say how many ranks are here. Without them, all are taken to be.
    told = (os.environ.get(name, "") for name in ("LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE"))
    ranks = next((int(count) for count in told if count.isdecimal()), world_size)
    allowed = Job().threads
    # A launcher that pins each rank to its own cores has shared them out already.
    is_pinned = allowed * max(ranks, 1) <= (os.cpu_count() or 1) and "SLURM_PROCID" in os.environ
    return max(1, allowed // (1 if is_pinned else max(ranks, 1)) // workers)


def register_with_torch(kind: type) -> None:
    """Has a DataLoader take instances of `kind` for iterable datasets."""
    if data := sys.modules.get("torch.utils.data"):
        data.IterableDataset.register(kind)
