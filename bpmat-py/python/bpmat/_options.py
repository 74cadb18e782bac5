"""Paths and resources, as every function takes them."""

import os
from typing import TypeAlias, TypedDict

from bpmat._bpmat import Job

StrPath: TypeAlias = str | os.PathLike[str]


class Resources(TypedDict, total=False):
    """Threads, working memory in bytes or as "4GB", and where the rest spills."""

    threads: int | None
    memory: int | str | None
    tmp_dir: StrPath | None


def make_job(
    threads: int | None = None, memory: int | str | None = None, tmp_dir: StrPath | None = None
) -> Job:
    return Job(threads or 0, memory, None if tmp_dir is None else os.path.expanduser(tmp_dir))
