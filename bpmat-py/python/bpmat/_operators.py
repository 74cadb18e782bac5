"""Python's operators, as NumPy's functions, for whatever is lazy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bpmat._bpmat import Expr


def unary(function: str) -> Callable[["Operators"], Any]:
    return lambda self: self._call(function, self)


def binary(function: str) -> Callable[["Operators", Any], Any]:
    return lambda self, other: self._call(function, self, other)


def _reflected(function: str) -> Callable[["Operators", Any], Any]:
    return lambda self, other: self._call(function, other, self)


def is_lazy_call(ufunc: np.ufunc, method: str, options: dict[str, Any]) -> bool:
    """Whether `__array_ufunc__` was asked for a plain call of a function that the engine has."""
    is_known = Expr.has_function(ufunc.__name__) and getattr(np, ufunc.__name__) is ufunc
    return is_known and method == "__call__" and not options


def is_bare(operand: Any) -> bool:
    """Whether it is Python's own number. NumPy's float64 is a float too, but keeps its type."""
    return isinstance(operand, int | float) and not isinstance(operand, np.generic)


class Operators(ABC):
    """All but `==` and `!=`, which bear on a class's hash."""

    @abstractmethod
    def _call(self, function: str, *operands: Any) -> Any: ...

    __neg__, __pos__ = unary("negative"), unary("positive")
    __abs__, __invert__ = unary("absolute"), unary("invert")
    __add__, __radd__ = binary("add"), _reflected("add")
    __sub__, __rsub__ = binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = binary("remainder"), _reflected("remainder")
    __pow__, __rpow__ = binary("power"), _reflected("power")
    __and__, __rand__ = binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = binary("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = binary("right_shift"), _reflected("right_shift")
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("greater"), binary("greater_equal")
