"""`cached_property` as from Python 3.12 on.

That of 3.11 has one lock for all instances, so threads take turns and a forked child can hang.
"""

import functools
from contextlib import nullcontext
from typing import TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    def __set_name__(self, owner: type[object], name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()
