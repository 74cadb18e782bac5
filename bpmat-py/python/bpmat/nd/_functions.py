"""NumPy's functions, by its names. They take arrays, expressions, NumPy's arrays and numbers."""

from collections.abc import Callable, Mapping
from typing import Any

from bpmat._bpmat import Expr
from bpmat.nd._lazy import LazyExpr, call, to_expr


def lazyexpr(expression: str, operands: Mapping[str, Any] | None = None) -> LazyExpr:
    """The expression that some text writes. It is parsed, and never run as code."""
    named = [(name, to_expr(operand)) for name, operand in (operands or {}).items()]
    return LazyExpr(Expr.parse(expression, named))


def where(condition: Any, x: Any, y: Any) -> LazyExpr:
    """`x` where `condition` holds, and `y` elsewhere."""
    return call("where", condition, x, y)


def clip(x: Any, min: Any = None, max: Any = None) -> LazyExpr:
    """`x`, brought within bounds."""
    return LazyExpr(to_expr(x)).clip(min, max)


def _lazy(name: str) -> Callable[..., LazyExpr]:
    def function(*operands: Any) -> LazyExpr:
        return call(name, *operands)

    function.__name__, function.__doc__ = name, f"NumPy's `{name}`, as a lazy expression."
    return function


def _eager(name: str) -> Callable[..., Any]:
    def function(x: Any, *args: Any, **options: Any) -> Any:
        return getattr(LazyExpr(to_expr(x)), name)(*args, **options)

    function.__name__, function.__doc__ = name, getattr(LazyExpr, name).__doc__
    return function


abs, absolute, add, arccos = _lazy("abs"), _lazy("absolute"), _lazy("add"), _lazy("arccos")
arccosh, arcsin, arcsinh = _lazy("arccosh"), _lazy("arcsin"), _lazy("arcsinh")
arctan, arctan2, arctanh = _lazy("arctan"), _lazy("arctan2"), _lazy("arctanh")
bitwise_and, bitwise_or = _lazy("bitwise_and"), _lazy("bitwise_or")
bitwise_xor, cbrt, ceil = _lazy("bitwise_xor"), _lazy("cbrt"), _lazy("ceil")
copysign, cos, cosh, deg2rad = _lazy("copysign"), _lazy("cos"), _lazy("cosh"), _lazy("deg2rad")
degrees, divide, equal, exp = _lazy("degrees"), _lazy("divide"), _lazy("equal"), _lazy("exp")
exp2, expm1, fabs, floor = _lazy("exp2"), _lazy("expm1"), _lazy("fabs"), _lazy("floor")
floor_divide, fmax, fmin, fmod = _lazy("floor_divide"), _lazy("fmax"), _lazy("fmin"), _lazy("fmod")
greater, greater_equal, hypot = _lazy("greater"), _lazy("greater_equal"), _lazy("hypot")
invert, isfinite, isinf, isnan = _lazy("invert"), _lazy("isfinite"), _lazy("isinf"), _lazy("isnan")
left_shift, less, less_equal = _lazy("left_shift"), _lazy("less"), _lazy("less_equal")
log, log10, log1p, log2 = _lazy("log"), _lazy("log10"), _lazy("log1p"), _lazy("log2")
logaddexp, logical_and, logical_not = _lazy("logaddexp"), _lazy("logical_and"), _lazy("logical_not")
logical_or, logical_xor, maximum = _lazy("logical_or"), _lazy("logical_xor"), _lazy("maximum")
minimum, mod, multiply = _lazy("minimum"), _lazy("mod"), _lazy("multiply")
negative, not_equal, positive = _lazy("negative"), _lazy("not_equal"), _lazy("positive")
pow, power, rad2deg, radians = _lazy("pow"), _lazy("power"), _lazy("rad2deg"), _lazy("radians")
reciprocal, remainder, right_shift = _lazy("reciprocal"), _lazy("remainder"), _lazy("right_shift")
rint, sign, signbit, sin = _lazy("rint"), _lazy("sign"), _lazy("signbit"), _lazy("sin")
sinh, sqrt, square, subtract = _lazy("sinh"), _lazy("sqrt"), _lazy("square"), _lazy("subtract")
tan, tanh, trunc = _lazy("tan"), _lazy("tanh"), _lazy("trunc")

all, any, max, mean = _eager("all"), _eager("any"), _eager("max"), _eager("mean")
min, prod, std, sum = _eager("min"), _eager("prod"), _eager("std"), _eager("sum")
var = _eager("var")
