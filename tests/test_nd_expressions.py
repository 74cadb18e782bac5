"""Expressions, reductions and filters, against NumPy."""

import math
import operator
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from bpmat import FormatError, nd
from support import FIXTURES, python

DTYPES = ["?", "u1", "u8", "i2", "i4", "i8", "f2", "f4", "f8"]
OPERATORS = "add sub mul truediv floordiv mod lt ge eq and_ or_ xor lshift".split()  # noqa: SIM905
REDUCTIONS = ["sum", "prod", "min", "max", "mean", "var", "std", "any", "all"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@st.composite
def shapes(draw):
    """Small ones, and ones of many blocks."""
    large = st.sampled_from([(70_000,), (300, 290), (9, 40, 130), (30_000, 3), (2, 1, 50_000)])
    return draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6) | large)


@st.composite
def stored(draw, shape, dtypes=DTYPES):
    """NumPy's array and ours, in any tiles."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    values = np.asarray(rng.integers(-24, 24, shape) / 4).astype(
        "i8" if rng.random() < 0.5 else "f8"
    )
    dtype = draw(st.sampled_from(dtypes))
    values = np.asarray((values if "f" in dtype else values.astype("i8")).astype(dtype))
    tile = [draw(st.integers(1 + side // 12, side + 1)) for side in shape]
    return values, nd.asarray(values, chunks=draw(st.sampled_from([None, tile])))


@st.composite
def trees(draw, shape, depth):
    if depth == 0:
        own = tuple(draw(st.sampled_from([side, side, side, 1])) for side in shape)
        values, array = draw(stored(own[draw(st.sampled_from([0, 0, 1, 2])) :]))
        return values, array
    left = draw(trees(shape, depth - 1))
    right = draw(trees(shape, draw(st.integers(0, depth - 1))))
    number = draw(st.sampled_from([2, 0, 1.5, True, np.float32(3)]))
    right = draw(st.sampled_from([right, right, left, (right[0], right[0]), (number, number)]))
    unary = [lambda a, _, f=f: f(a) for f in (abs, np.sqrt, np.floor, operator.neg, np.square)]
    binary = [getattr(operator, name) for name in OPERATORS] + [np.maximum, np.logical_xor]
    function = draw(st.sampled_from(unary + binary + [lambda a, b, f=f: f(b, a) for f in binary]))
    try:
        expected = np.asarray(function(left[0], right[0]))
    except TypeError:
        return left
    return expected, function(left[1], right[1])


def indices(shape):
    return hnp.basic_indices(shape, allow_newaxis=True)


@settings(max_examples=300)
@given(st.data())
def test_random_trees(data):
    expected, lazy = data.draw(trees(data.draw(shapes()), data.draw(st.integers(0, 4))))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    same(np.asarray(lazy), expected)
    key = data.draw(indices(expected.shape))
    same(lazy[key], expected[key])
    assert np.isscalar(lazy[key]) == np.isscalar(expected[key])
    tile = data.draw(st.sampled_from([None, [side // 3 + 1 for side in expected[key].shape]]))
    same(lazy.compute(key, chunks=tile)[...], expected[key])


@settings(max_examples=300)
@given(st.data())
def test_random_reductions(data):
    values, array = data.draw(stored(data.draw(shapes()), ["?", "u1", "i2", "i8", "f4", "f8"]))
    name = data.draw(st.sampled_from(REDUCTIONS))
    axis = data.draw(st.none() | hnp.valid_tuple_axes(values.ndim))
    options = {"axis": axis, "keepdims": data.draw(st.booleans())}
    options |= {"ddof": 1} if name == "var" else {}
    # NumPy's long products overflow on their way.
    assume(name != "prod" or values.dtype.kind != "f" or values.size < 40)
    try:
        expected = getattr(values, name)(**options)
    except ValueError:
        with pytest.raises(ValueError, match="no values"):
            getattr(array, name)(**options)
        return
    found = getattr(np, name)(array, **options)
    assert (type(found), found.dtype) == (type(expected), expected.dtype)
    if expected.dtype.kind == "f":
        wide = getattr(values.astype("f8"), name)(**options).astype(expected.dtype)
        limit = 1e-6 if expected.dtype == "f4" else 1e-11
        np.testing.assert_allclose(found, wide, limit, 1e-14, strict=True)
    else:
        same(found, expected)


@settings(max_examples=150)
@given(st.data())
def test_random_filters(data):
    shape = data.draw(shapes())
    (x, a), (y, b) = data.draw(stored(shape)), data.draw(stored(shape, ["i2", "f4", "u8"]))
    bound = data.draw(st.sampled_from([-7, 0, 5, 7]))
    expected, lazy = x[y > bound], a[b > bound]
    assert lazy.shape == expected.shape
    key = data.draw(indices(expected.shape))
    same(lazy[key], expected[key])
    same(lazy.compute()[:], expected)
    same(lazy.compute(key)[...], expected[key])
    same((lazy * 2 + b[b > bound])[lazy != 1][:], (expected * 2 + y[y > bound])[expected != 1])
    assert lazy.astype("f8").sum() == expected.astype("f8").sum()


def test_sums_beat_numpys_and_ignore_the_threads():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, (3000, 700)) * 10.0 ** rng.integers(0, 12, (3000, 700))
    array = nd.asarray(values)
    assert array.sum() == math.fsum(values.ravel())
    same(array.sum(axis=0), np.array([math.fsum(column) for column in values.T]))
    for name in ("sum", "var", "prod"):
        for axis in (None, 0, 1):
            reduce = getattr(np.tanh(array) + 1.1, name)
            same(reduce(axis, threads=1), reduce(axis, threads=7))
    assert nd.asarray(1e9 + np.tile([-1.0, 1.0], 50_000)).var() == 1
    assert nd.arange(1e6).prod() == 0
    assert nd.asarray([1e300, 1e300, 1e-300, 1e-300]).prod() == pytest.approx(1)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_of_what_is_not_finite(name, odd):
    values = np.ones((200, 300))
    values[150, 7] = odd
    for axis in (None, 0, 1):
        same(getattr(nd.asarray(values), name)(axis), getattr(values, name)(axis))


@pytest.fixture
def records():
    rng, n = np.random.default_rng(0), 200_000
    values = np.rec.fromarrays(
        [np.arange(n, dtype="i4"), rng.normal(size=n).astype("f4"), rng.normal(size=n)],
        names="A,B,C",
    ).view(np.ndarray)
    values["B"][::1000] = np.nan
    return values.astype([("A", "i4"), ("B", "f4"), ("C", "f8")])


@pytest.mark.parametrize(
    ("text", "test"),
    [
        ("(A > B) & (sin(C) > .5)", lambda A, B, C: (A > B) & (np.sin(C) > 0.5)),
        ("A > 1e5 and not B <= 0 or A == 3", lambda A, B, C: (A > 1e5) & ~(B <= 0) | (A == 3)),
        ("A < 70_000 & B > 0.1", lambda A, B, C: (A < 70_000) & (B > 0.1)),
        ("-1 < B <= -C**2", lambda A, B, C: (B > -1) & (-(C**2) >= B)),
        ("A in [5, 150000] | isnan(B)", lambda A, B, C: np.isin(A, [5, 150000]) | np.isnan(B)),
        ("(A & 4) > 0 ^ (A // 3 % 2 == 1)", lambda A, B, C: ((A & 4) > 0) ^ (A // 3 % 2 == 1)),
        ("A * 100000 < 0", lambda A, B, C: A * 100000 < 0),
        ("B != B", lambda A, B, C: np.isnan(B)),
        ("B * (1/3) > 2**-1", lambda A, B, C: B * (1 / 3) > 0.5),
        ("abs(int64(A) - 99999) < 2", lambda A, B, C: abs(A - 99999) < 2),
        ("`A` < 2**70 and C < inf", lambda A, B, C: A >= 0),
        ("where(A > 5, C, B) > 1", lambda A, B, C: np.where(A > 5, C, B) > 1),
    ],
    ids=range(12),
)
def test_conditions_as_text(records, text, test):
    array, mask = nd.asarray(records), test(*(records[name] for name in "ABC"))
    assert mask.any()
    assert array[text][:].tobytes() == records[mask].tobytes()
    assert array["C"][text].max() == records["C"][mask].max()
    assert array[text].compute()["A"].sum() == records["A"][mask].sum()


def cost(lazy, key=()):
    """The tiles that a read decodes."""
    return lazy._expr.read(key, nd._storage.job())[2]


def test_only_what_is_needed_is_decoded(records):
    array = nd.asarray(records, chunks=[20_000])
    a, c = array["A"], array["C"]
    assert cost(a * a + a + array["A"]) == 10
    assert cost(a + c, (slice(19_999, 20_001),)) == 4
    assert cost(c[(2 * a + 1 > 390_000) | (c > 50)]) == 3
    assert cost(c[(a < 0) & (np.sin(c) > 0)]) == 0
    assert cost(c[a >= 0], (slice(3),)) <= 20


@settings(max_examples=200)
@given(st.data())
def test_skipping_tiles_loses_no_match(data):
    """Each tile has a few values, so that its bounds are tight."""
    dtype = data.draw(st.sampled_from(["i1", "u1", "i8", "u8", "f4", "f8"]))
    x, y = (data.draw(hnp.arrays(dtype, (3, 2))).repeat(8192, 1).ravel() for _ in "xy")
    bound = data.draw(st.sampled_from([0, 1, x[0], y[-1], x[0] + y[0], 0.5]))
    names = ["add", "sub", "mul", "truediv"]
    shapers = [getattr(operator, name) for name in names] + [lambda a, _: -a, lambda a, _: abs(a)]
    shape = data.draw(st.sampled_from([*shapers, lambda a, _: a]))
    compare = getattr(operator, data.draw(st.sampled_from(["lt", "le", "eq", "ne", "ge", "gt"])))
    negate = data.draw(st.sampled_from([operator.invert, lambda flags: flags]))
    a, b = nd.asarray(x), nd.asarray(y)
    assert len(a[negate(compare(shape(a, b), bound))]) == negate(compare(shape(x, y), bound)).sum()


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("A > D", KeyError, 'character 5 .* no field "D"'),
        ("A > sinn(B)", ValueError, 'character 5 .* no function "sinn"'),
        ("A > sin(B, C)", ValueError, "character 5 .* takes 1, not 2"),
        ("A = 3", ValueError, "character 3 .* equality is =="),
        ("(A > 3", ValueError, r"character 7 .* expected \), but found its end"),
        ("A & 4 > 0", ValueError, "character 3 .* between a condition and a number"),
        ("~B", TypeError, "character 1 .* invert does not take float32"),
        ("A + 2**40 > 0", OverflowError, "character 3 .* out of bounds for int32"),
        ("A == 'é' or ☃", ValueError, "character 13 .* ☃ has no meaning"),
        ("A + 1", ValueError, "gives bools, not int32"),
        ("__import__('os').system('ls')", ValueError, "character 17"),
        ("", ValueError, "expected a name or a value"),
        ("(" * 10**5, ValueError, "nests too deeply"),
        ("-" * 10**5 + "A", ValueError, "nests too deeply"),
        ("A" + "**A" * 10**5, ValueError, "nests too deeply"),
        ("not " * 10**5, ValueError, "nests too deeply"),
    ],
    ids=range(16),
)
def test_a_bad_condition_says_where(records, text, kind, message):
    with pytest.raises(kind, match=message):
        nd.asarray(records[:5])[text]


def test_what_cannot_be_built_fails_at_once(records):
    a, b = nd.zeros((3, 4)), nd.zeros(5)
    with pytest.raises(ValueError, match=r"\(3, 4\) and \(5,\) don't broadcast"):
        a + b
    with pytest.raises(ValueError, match=r"character 7 .* don't broadcast"):
        nd.lazyexpr("2 * a + b", {"a": a, "b": b})
    with pytest.raises(IndexError, match="condition has the shape"):
        a[b > 0]
    with pytest.raises(ValueError, match="same filter"):
        b[b > 0] + b
    with pytest.raises(TypeError, match="records"):
        nd.asarray(records)["A > 0"].sum()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(b > 0)
    with pytest.raises(ValueError, match="no axis 2"):
        a.sum(axis=2)


def test_long_expressions():
    arrays = [nd.full(40_000, i) for i in range(1000)]
    left, right = sum(arrays), 0
    for array in arrays:
        right = 2 * array + right
    assert set(left[:]) == {499_500}
    assert set((right - left + arrays[1]).compute()[:]) == {499_501}
    deep = doubled = nd.arange(5)
    for _ in range(100_000):
        deep = deep + 1
    for _ in range(60):
        doubled = doubled + doubled
    assert (deep[4], doubled[1]) == (100_004, 2**60)
    assert len(repr(doubled)) < 2000
    assert nd.lazyexpr("a" + " + 1" * 50_000, {"a": deep})[0] == 150_000
    assert nd.lazyexpr("(" * 100 + "a" + ")" * 100, {"a": deep})[0] == 100_000


def test_other_ufuncs_are_computed():
    a, total = nd.arange(6.0, shape=(2, 3)), np.ones((2, 3))
    total += a
    same(total, a[:] + 1)
    same(np.add.reduce(a), np.array([3.0, 5, 7]))
    same(np.clip(a, 1, 4)[0], np.array([1.0, 1, 2]))
    assert [row.tolist() for row in a] == a[:].tolist()
    assert list(a[a > 3]) == [4, 5]


def test_computing_into_an_operand():
    a = nd.arange(100_000, urlpath="a")
    before = a + 0
    (a + a[::-1] * 2).compute(urlpath="a", mode="w")
    expected = np.arange(100_000) + np.arange(100_000)[::-1] * 2
    same(nd.open("a")[:], expected)
    a = nd.open("a", "a")
    a[::-1] = a + 1
    same(nd.open("a")[:], expected[::-1] + 1)
    same(before[:], np.arange(100_000))


def test_a_saved_expression_moves_with_its_operands(records):
    a, table = (
        nd.arange(12, shape=(3, 4), urlpath="one/data/a"),
        nd.asarray(records, urlpath="one/t"),
    )
    (np.float32(2) * a - a.mean(axis=0) + 1).save("one/saved/e")
    table["A < 3"].save("one/f")
    Path("one").rename("two")
    expected = np.float32(2) * a[:] - a[:].mean(axis=0) + 1
    same(nd.open("two/saved/e")[:], expected)
    assert nd.open("two/f")[:].tobytes() == records[:3].tobytes()
    assert str(Path("two/data/a").resolve()) in nd.open("two/saved/e").info

    nd.open("two/data/a", "a")[0, 0] = 50
    assert nd.open("two/saved/e")[0, 0] == expected[0, 0] + 100
    nd.zeros((3, 5), "i8", urlpath="two/data/a", mode="w")
    with pytest.raises(FormatError, match=r"e: its operand ../data/a no longer fits.*\(3, 5\)"):
        nd.open("two/saved/e")
    shutil.rmtree("two/data")
    with pytest.raises(FormatError, match=r"e: its operand \.\./data/a is missing"):
        nd.open("two/saved/e")


def test_saving_never_harms_what_is_there():
    a = nd.ones(3, urlpath="a")
    with pytest.raises(FileExistsError, match="not an expression"):
        (a + 1).save("a")
    with pytest.raises(ValueError, match="store it on disk first"):
        (a + nd.ones(3)).save("e")
    assert [path.name for path in Path().iterdir()] == ["a"]
    (a + 1).save("e")
    (a + 2).save("e")
    with pytest.raises(FileExistsError, match="not an array"):
        a.compute(urlpath="e", mode="w")
    assert nd.open("e")[0] == 3


def test_an_expression_of_format_1_opens():
    x = np.arange(600.0) ** 2
    expected = (np.float32(2) * x - x.mean() + 1)[x > 100]
    same(nd.open(FIXTURES / "format-1/expression")[:], expected)


def test_memory_does_not_follow_the_size():
    code = """
from pathlib import Path
from bpmat import nd
a = nd.linspace(0, 1, shape=(8000, 10_000), urlpath="a")
c = (a * 2 + 1).compute(urlpath="c")
assert abs(c.mean() - 2) < 1e-9 and len(c[c > 1.5].compute(urlpath="d")) == 60_000_000
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    # Each array takes 640 MB in NumPy. This counts mapped files too.
    assert int(python("import bpmat.nd; bpmat.nd.set_nthreads(2)" + code)) < 300_000


@pytest.mark.parametrize(
    "text",
    ["2**64-1", "(1<<63) + 5 - 0xfe+1", "3**40 % 7", "-7 // 2 + 7 % -3 + 9", "~-4 ^ 1 << 3 >> 1"],
)
def test_integers_in_text_are_pythons(text):
    value = eval(text)
    a = np.array([value, value - 1], "u8")
    assert nd.lazyexpr(f"a == ({text})", {"a": a})[:].tolist() == [True, False]


def test_other_constants_in_text():
    assert nd.lazyexpr("copysign(a, -0.0) + 1**-1", {"a": np.full(1, 3.0)})[0] == -2
    with pytest.raises(OverflowError, match=r"character 6 .* past 128 bits"):
        nd.lazyexpr("a + 2**200", {"a": np.ones(1)})


def test_copies_and_versions_of_a_store_are_told_apart():
    nd.arange(4, urlpath="x")
    shutil.copytree("x", "y")
    x, y = nd.open("x", "a"), nd.open("y", "a")
    old = x + 0
    x[0], y[0] = 10, 99
    assert (x - y)[0] == -89
    with pytest.raises(ValueError, match="two versions"):
        (x - old).save("e")
    Path("deep/down").mkdir(parents=True)
    Path("link").symlink_to("deep/down")
    (x + 1).save("link/e")
    assert nd.open("deep/down/e")[0] == 11
