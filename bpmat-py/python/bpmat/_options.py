"""Locations and resources, as every function takes them."""

import os
from collections.abc import Mapping
from typing import TypeAlias, TypedDict

from bpmat._bpmat import Job, Location

StrPath: TypeAlias = str | os.PathLike[str]
#: Keys, an endpoint and the like, for a URL. They add to the service's environment variables.
StorageOptions: TypeAlias = Mapping[str, str | bool | int | os.PathLike[str] | None] | None


def locate(path: StrPath | Location, storage_options: StorageOptions = None) -> Location:
    if isinstance(path, Location):
        return path
    options = {}
    for name, value in (storage_options or {}).items():
        if not isinstance(value, str | int | os.PathLike | None):
            raise TypeError(f"the storage option {name!r} must be a string, a number or a bool")
        if value is not None:
            is_path = name == "cache_dir"
            options[name] = (
                os.path.abspath(os.path.expanduser(str(value))) if is_path else str(value)
            )
    return Location(os.path.expanduser(path), options)


class Resources(TypedDict, total=False):
    """Threads, working memory in bytes or as "4GB", and where the rest spills."""

    threads: int | None
    memory: int | str | None
    tmp_dir: StrPath | None


def make_job(
    threads: int | None = None,
    memory: int | str | None = None,
    tmp_dir: StrPath | None = None,
    **others: object,
) -> Job:
    if others:
        raise TypeError(f"unexpected keyword argument {next(iter(others))!r}")
    return Job(threads or 0, memory, None if tmp_dir is None else os.path.expanduser(tmp_dir))
