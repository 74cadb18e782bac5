"""Each function on each type, against NumPy, and the errors of the maths."""

import itertools
import re

import numpy as np
import pytest

from bpmat import nd
from support import ROOT

DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
UFUNCS = {getattr(np, name) for name in dir(nd) if isinstance(getattr(np, name, 0), np.ufunc)}
UNARY, BINARY = (sorted((f for f in UFUNCS if f.nin == n), key=str) for n in (1, 2))
EXACT = re.compile(
    r"add|sub|mul|div|rem|fm|max|min|sq|rec|f?abs|floor|ceil|trunc|rint|.*sign|.*tive"
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def awkward(dtype):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.array([False, True])
    if kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 90, 710, 1e4, info.max, info.tiny / 4, np.inf]
        return np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 63, 64, 100, -1, -2, -7, info.min, info.max - 1, info.max]
    return np.array([value for value in values if value >= info.min], dtype)


def agree(ufunc, *args):
    """The same type and values as NumPy's, or the same kind of error."""
    lazy = [nd.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    try:
        expected = ufunc(*args)
    except (TypeError, OverflowError, ValueError) as error:
        kind = next(k for k in (TypeError, OverflowError, ValueError) if isinstance(error, k))
        with pytest.raises(kind):
            ufunc(*lazy)[...]
        return
    found, case = ufunc(*lazy), f"{ufunc.__name__}{args}"
    assert isinstance(found, nd.LazyExpr)
    if expected.dtype.kind != "f" or EXACT.match(ufunc.__name__):
        np.testing.assert_array_equal(found[...], expected, case, strict=True)
    else:
        info = np.finfo(expected.dtype)
        limits = {"rtol": 8 * info.eps, "atol": float(info.tiny)}
        np.testing.assert_allclose(found[...], expected, **limits, err_msg=case, strict=True)
    if ufunc.nin == 1 and expected.dtype.kind == "f":
        is_zero = expected == 0
        assert (np.signbit(found[...]) == np.signbit(expected))[is_zero].all(), case


@pytest.mark.parametrize("ufunc", UNARY, ids=lambda f: f.__name__)
def test_functions_of_one(ufunc):
    for dtype in DTYPES:
        values = awkward(dtype)
        # NumPy's inverse of an integer zero is whatever the processor makes of infinity.
        agree(ufunc, values[1:] if ufunc is np.reciprocal and "f" not in dtype else values)


@pytest.mark.parametrize("ufunc", BINARY, ids=lambda f: f.__name__)
def test_functions_of_two(ufunc):
    for left, right in itertools.product(DTYPES, repeat=2):
        agree(ufunc, awkward(left)[:, None], awkward(right))
        if ufunc is np.power:
            agree(ufunc, awkward(left)[:, None], awkward(right)[:9])


@pytest.mark.parametrize("ufunc", BINARY, ids=lambda f: f.__name__)
def test_bare_numbers_take_the_type_of_the_array(ufunc):
    numbers = [True, 2, 3, -1, 300, 2**63, 0.5, -2.5, np.float32(2), np.int64(3), np.float64(0.1)]
    for dtype, number in itertools.product(DTYPES, numbers):
        # NumPy tries an int64 where it is going to use a bool.
        if number != 2**63 or not (dtype == "?" or "logical" in ufunc.__name__):
            values = awkward(dtype)
            values = values[np.isfinite(values)] if ufunc is np.power else values
            agree(ufunc, values, number)
            agree(ufunc, number, values)


def test_where_and_casts():
    for left, right in itertools.product(DTYPES, repeat=2):
        x, y = awkward(left)[:, None], awkward(right)
        found = nd.where(nd.asarray(y), nd.asarray(x), y)[...]
        np.testing.assert_array_equal(found, np.where(y, x, y), strict=True)
        # A float out of an integer's range has no defined result in NumPy.
        x = x[(x >= 0) & (x < 100)] if "f" in left and right[0] in "ui" else x
        np.testing.assert_array_equal(
            nd.asarray(x).astype(right)[...], x.astype(right), strict=True
        )
    assert nd.where(nd.ones(3, "?"), nd.ones(3, "f4"), 0.5).dtype == np.float32


def stated_bounds():
    page = (ROOT / "docs/expressions.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| ([\d.]+) ULP \|", page, re.M)
    return {name: float(ulps) for names, ulps in rows for name in re.findall(r"`(\w+)`", names)}


def test_every_inexact_function_has_a_stated_bound():
    is_float = {f for f in UFUNCS if "e" * f.nin + "->e" in f.types and not EXACT.match(f.__name__)}
    assert {f.__name__ for f in is_float} == set(stated_bounds())


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="there is no wider float")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("name", "ulps"), stated_bounds().items())
def test_the_maths_is_within_its_stated_error(name, ulps, dtype):
    rng, n, ufunc = np.random.default_rng(0), 40_000, getattr(np, name)
    signs, near_roots = rng.choice([-1, 1], n), rng.integers(1, 10**6, n) * (np.pi / 2)
    parts = [rng.uniform(-r, r, n) for r in (1, 4, 30, 750, 2e9)] + [near_roots]
    parts += [signs * np.exp(rng.uniform(-r, r, n)) for r in (20, 740)]
    parts += [signs + rng.normal(0, 1e-3, n)]
    args = [rng.permutation(np.concatenate(parts)).astype(dtype) for _ in range(ufunc.nin)]
    if ufunc is np.logaddexp:
        # Its error is relative to its arguments, where they cancel.
        args = [np.abs(arg) for arg in args]
    true = ufunc(*(arg.astype(np.longdouble) for arg in args))
    found, is_finite = getattr(nd, name)(*args)[:], np.isfinite(true.astype(dtype))
    np.testing.assert_array_equal(found[~is_finite], true.astype(dtype)[~is_finite])
    errors = np.abs(found - true) / np.spacing(np.abs(true).astype(dtype))
    assert is_finite.sum() > n
    assert errors[is_finite].max() <= (ulps if dtype == "f8" else 1)


def test_small_whole_powers_are_within_the_bound_of_power():
    x = np.random.default_rng(0).lognormal(0, 5, 100_000)
    for exponent in (-1, 0.5, 1, 2, 3):
        true = x.astype(np.longdouble) ** exponent
        errors = np.abs((nd.asarray(x) ** exponent)[:] - true) / np.spacing(true.astype("f8"))
        assert errors.max() <= stated_bounds()["power"]
