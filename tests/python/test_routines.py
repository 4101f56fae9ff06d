"""Scans, sorts and scatters, and the operators that are made of them."""

import numpy as np
import pytest

import lissom
from oracle import AWKWARD, WITH_ZEROS, Case, build, compare_with_onnx_runtime, each

X = "float[n,a,b] x"

CASES = {
    "cumulative_sums": Case(
        f"{X}, int32[a,n] i",
        each(
            "CumSum(x, {0})",
            "CumSum<exclusive = 1, reverse = 1>(x, {1})",
            "CumSum<reverse = 1>(i, {-1})",
        ),
        [*WITH_ZEROS, (2, 300, 3)],
    ),
    "position_ids": Case(
        "bool[n,a] mask, float[40,8] w",
        "m = Cast<to = 7>(mask)  s = CumSum(m, {1})  p = Mul(s, m)  y = Gather(w, p)",
    ),
    "scan_between_products": Case(
        "float[n,8] x, float[8,8] w", "p = MatMul(x, w)  y0 = CumSum(p, {0})  y1 = MatMul(y0, w)"
    ),
    "top_k_with_ties": Case(
        "int64[n,a,b] x",
        "k = Shape<start = 1, end = 2>(x)  y0, y1 = TopK<axis = 1, largest = 0>(x, k)"
        "  y2, y3 = TopK(x, {1})",
        [*AWKWARD, (2, 3000, 2)],
    ),
    "top_k_opset_9": Case("float[n,9] x", "y0, y1 = TopK<k = 3>(x)", opset=9),
    "non_zero": Case(
        "int32[n,a,b] x", "y0 = NonZero(x)  t = Transpose(y0)  y1 = GatherND(x, t)", WITH_ZEROS
    ),
    "compress": Case(
        f"{X}, bool[a] c, bool[b] d", each("Compress<axis = 1>(x, c)", "Compress(x, d)")
    ),
    "constants": Case(
        "int64[n] x",
        "s = CumSum({1, 0, 2}, {0})  v, i = TopK({3.0, 9.0, 4.0}, {2})  z = NonZero({0, 4, 5})"
        "  r = Reshape(z, {-1})  u = ScatterElements(s, i, r)  y = Concat<axis = 0>(x, u)",
    ),
    "hardmax": Case(X, each("Hardmax<axis = 1>(x)", "Hardmax(x)")),
    "hardmax_opset_11": Case(X, "y = Hardmax(x)", opset=11),
    "eye_like": Case("float[a,b] x", each("EyeLike<k = -1>(x)", "EyeLike<dtype = 7, k = 2>(x)")),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


def function_of(inputs, body, device, opset=20):
    model = build(Case(inputs, body, opset=opset))
    compiled = lissom.compile(model.SerializeToString(), device=device)

    def run(*arrays):
        outputs = compiled.run(dict(zip([v.name for v in model.graph.input], arrays, strict=True)))
        return [outputs[value.name] for value in model.graph.output]

    return run


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_cumulative_sum_along_an_axis_from_an_input(rng, device):
    run = function_of("int64[n,a,b] x, int32 axis", "y = CumSum(x, axis)", device)
    for shape, axis in [((3, 4, 5), 0), ((3, 200, 5), -2), ((2, 0, 4), 2), ((1, 1, 10**6), 2)]:
        x = rng.integers(-(2**40), 2**40, shape)
        assert_same(run(x, np.array(axis, np.int32))[0], np.cumsum(x, axis))


def test_long_scans_keep_their_precision(rng, device):
    body = "y0 = CumSum(h, {0})  y1 = LogCumSumExp(x)"
    run = function_of("float16[n] h, float[a] x", body, device, opset=29)
    x = rng.standard_normal(100_000).astype(np.float32) + np.float32(500)
    sums, logarithms = run(np.ones(5000, np.float16), x)
    assert_same(sums, np.arange(1, 5001).astype(np.float16))
    np.testing.assert_allclose(logarithms, np.logaddexp.accumulate(x.astype(np.float64)), 1e-7)


def test_top_k_of_many(rng, device):
    run = function_of("float[n] x, int64[1] k", "y0, y1 = TopK(x, k)", device)
    for size, k in [(100_003, 1000), (100_003, 100_003), (9, 0), (0, 0)]:
        x = rng.integers(-5000, 5000, size).astype(np.float32)
        order = np.argsort(-x, kind="stable")[:k]
        values, indices = run(x, np.array([k]))
        assert_same(indices, order)
        assert_same(values, x[order])
    x = np.array([0.0, np.nan, -np.inf, -0.0, np.inf, np.nan], np.float32)
    assert run(x, np.array([6]))[1].tolist() == [1, 5, 4, 0, 3, 2]
    with pytest.raises(lissom.Error, match="cannot take 7 of 6"):
        run(x, np.array([7]))


@pytest.mark.parametrize("largest", [0, 1])
def test_few_of_many_keep_their_order_among_equals(rng, device, largest):
    body = f"y0, y1 = TopK<axis = 1, largest = {largest}>(x, k)"
    run = function_of("float[a,n,b] x, int64[1] k", body, device)
    for size, k in [(1, 1), (7, 7), (65_536, 5), (65_537, 4096), (9001, 4097), (140_009, 100)]:
        x = rng.integers(-300, 300, (2, size, 3)).astype(np.float32)
        x[0, :, 0].sort()
        order = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :k]
        assert_same(run(x, np.array([k]))[1], order)


def test_masked_assignment_of_a_million_elements(rng, device):
    body = """z = NonZero(mask)  i = Transpose(z)  v = GatherND(x, i)  u = Neg(v)
              y = ScatterND(x, i, u)"""
    run = function_of("float[a,b] x, bool[a,b] mask", body, device)
    x = rng.standard_normal((1001, 999)).astype(np.float32)
    for share in (0.5, 0):
        mask = rng.random(x.shape) < share
        assert_same(run(x, mask)[0], np.where(mask, -x, x))


@pytest.mark.parametrize(
    ("reduction", "function"),
    [("add", np.add), ("mul", np.multiply), ("min", np.minimum), ("max", np.maximum)],
)
def test_scatter_of_more_updates_than_rows(reduction, function, rng, device):
    body = f'y = ScatterElements<reduction = "{reduction}">(x, i, u)'
    run = function_of("float[n,a] x, int32[b,a] i, float[b,a] u", body, device)
    for rows, updates in [(3, 50), (1, 7), (40, 2), (2, 0)]:
        x = rng.standard_normal((rows, 5)).astype(np.float32)
        i = rng.integers(-rows, rows, (updates, 5), np.int32)
        u = rng.standard_normal(i.shape).astype(np.float32)
        expected = x.copy()
        function.at(expected, (i, np.arange(5)), u)
        assert_same(run(x, i, u)[0], expected)


def test_the_last_update_of_a_row_wins_and_a_bad_index_fails_the_run(rng, device):
    run = function_of(
        "float16[n,a] x, int64[b,1] i, float16[b,a] u", "[put] y = ScatterND(x, i, u)", device
    )
    x, u = (rng.standard_normal((rows, 2500)).astype(np.float16) for rows in (3, 4))
    for bad in (3, -4, 2**40):
        with pytest.raises(lissom.Error, match=r'"put".*out of range'):
            run(x, np.array([[0], [bad], [0], [0]]), u)
    assert_same(run(x, np.array([[2], [0], [-1], [0]]), u)[0], np.stack([u[3], x[1], u[2]]))


def test_scatter_mean_of_integers_is_exact(device):
    body = 'y = ScatterElements<reduction = "mean">(x, i, u)'
    run = function_of("int64[n] x, int64[a] i, int64[a] u", body, device, opset=29)
    big = 2**63 - 1
    got = run(np.array([big, -3, -big]), np.array([0, 0, 1]), np.array([big, big - 4, -4]))[0]
    assert got.tolist() == [(3 * big - 4) // 3, -4, -big]


def test_a_cache_takes_only_positions_that_it_has(device):
    inputs = "float[n,a,1] cache, float[n,b,1] new, int64[n] at"
    run = function_of(inputs, "y = TensorScatter(cache, new, at)", device, opset=24)
    cache, new = np.zeros((2, 3, 1), np.float32), np.ones((2, 2, 1), np.float32)
    assert run(cache, new, np.array([1, 0]))[0][..., 0].tolist() == [[0, 1, 1], [1, 1, 0]]
    assert_same(run(cache, new[:, :0], np.array([3, 0]))[0], cache)
    for start in (2, -1):
        with pytest.raises(lissom.Error, match="out of range"):
            run(cache, new, np.array([0, start]))


def test_reverse_sequence(device):
    body = "y = ReverseSequence<time_axis = 1, batch_axis = 0>(x, lengths)"
    run = function_of("int64[n,a] x, int64[n] lengths", body, device)
    x = np.arange(9).reshape(3, 3)
    assert run(x, np.array([0, 2, 3]))[0].tolist() == [[0, 1, 2], [4, 3, 5], [8, 7, 6]]
    for length in (4, -1):
        with pytest.raises(lissom.Error, match="out of range"):
            run(x, np.array([1, length, 1]))
