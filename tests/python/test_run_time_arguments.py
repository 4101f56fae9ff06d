"""Shapes, axes, bounds and steps that arrive as inputs, with one compilation for all of them."""

import numpy as np
import pytest

import lissom
from oracle import Case, build, compare_with_onnx_runtime, reference_session

X = "float[n,a,b] x"
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def feed(model, values):
    """A tuple stands for random floats of that shape, and a list for int64s."""
    rng = np.random.default_rng(0)
    arrays = [
        rng.standard_normal(value).astype(np.float32)
        if isinstance(value, tuple)
        else np.asarray(value, np.int64 if isinstance(value, list) else None)
        for value in values
    ]
    return dict(zip([value.name for value in model.graph.input], arrays, strict=True))


def compiled_for(case, device):
    model = build(case)
    return model, lissom.compile(model.SerializeToString(), device=device)


def compare(case, runs, device):
    model, compiled = compiled_for(case, device)
    reference = reference_session(model)
    for values in runs:
        inputs = feed(model, values)
        outputs = compiled.run(inputs)
        for value, expected in zip(model.graph.output, reference.run(None, inputs), strict=True):
            np.testing.assert_allclose(
                outputs[value.name], expected, 1e-5, 1e-5, strict=True, err_msg=str(values)
            )


def test_reshape(device):
    runs = [((2, 3, 4), s) for s in ([4, 3, 2], [0, -1, 2], [-1, 0, 0], [1, 24, -1], [0, 0, 0])]
    runs += [((0, 3, 4), s) for s in ([-1, 2, 3], [0, 7, 0])]
    runs += [((2, 0, 4), s) for s in ([0, 0, 9], [2, -1, 0])]
    compare(Case(f"{X}, int64[3] s", "y = Reshape(x, s)"), runs, device)


def test_reshape_to_a_shape_of_any_length(device):
    runs = [((2, 3, 4), [-1]), ((2, 3, 4), [0, 2, -1, 1]), ((1, 1, 1), [])]
    compare(Case(f"{X}, int64[r] s", "y = Reshape(x, s)"), runs, device)


def test_each_reshape_of_a_chain_keeps_its_own_meaning_of_zero(device):
    chains = """t = Reshape(x, {0, 0, 1})  y0 = Reshape<allowzero = 1>(t, {3, 0, 7})
                u = Reshape<allowzero = 1>(x, s)  y1 = Reshape(u, {0, 0, 5})"""
    compare(Case("float[n,a] x, int64[2] s", chains), [((0, 4), [6, 0]), ((0, 1), [0, 2])], device)


def test_missing_size_beside_an_empty_one(device):
    body = """s = Shape(z)  t = Concat<axis = 0>(s, {-1})
              y0 = Reshape(x, t)  y1 = Reshape(x, {0, -1})"""
    model, compiled = compiled_for(Case(f"{X}, float[m] z", body), device)
    outputs = compiled.run(feed(model, [(0, 3, 4), (3,)]))
    assert (outputs["y0"].shape, outputs["y1"].shape) == ((3, 0), (0, 12))
    with pytest.raises(lissom.Error, match="no particular size"):
        compiled.run(feed(model, [(0, 3, 4), (0,)]))


def test_axes_among_many_leave_formulas_short(device):
    """Unless sizes are named on the way, this takes minutes to compile."""
    body = "t = ReduceMean<keepdims = 0>(x, axes)  y = Unsqueeze(t, axes)"
    runs = [((2, 3, 4, 5, 2, 3), [1, 3, -2])]
    compare(Case("float[n,a,b,c,d,e] x, int64[3] axes", body), runs, device)


def test_squeeze_without_axes_has_the_rank_that_the_sizes_leave(device):
    sizes = [(1, 1, 1), (2, 1, 3), (1, 0, 1), (2, 3, 4)]
    body = "t = Squeeze(x)  y0 = Neg(t)  y1 = Shape(t)"
    compare_with_onnx_runtime(Case("float[n,1,a,2,b] x", body, sizes), device)


def test_squeeze_and_unsqueeze(device):
    body = "y0 = Unsqueeze(x, more)  y1 = Squeeze(y0, fewer)"
    runs = [((2, 3, 4), [0, 4], [-1]), ((1, 0, 5), [-2, 1], [0]), ((2, 1, 1), [2, 1], [3])]
    compare(Case(f"{X}, int64[2] more, int64[1] fewer", body), runs, device)


def test_slice_from_a_start_of_either_sign(device):
    body = "y0 = Slice(x, s, {9223372036854775807}, {1})  y1 = Slice(x, s, {1}, {2}, {-2})"
    starts = [0, 2, -1, -3, -100, 100, LOWEST, HIGHEST]
    compare(Case(f"{X}, int64[1] s", body), [((2, 5, 7), [s]) for s in starts], device)


def test_slice_with_nothing_known(device):
    rng = np.random.default_rng(0)
    bounds = [*range(-8, 9), LOWEST, 2**40]
    runs = [
        (
            tuple(rng.integers(0, 7, 3)),
            list(rng.choice(bounds, 2)),
            list(rng.choice(bounds, 2)),
            list(rng.permutation(3)[:2] - rng.choice([0, 3], 2)),
            list(rng.choice([1, 1, -1, -1, 2, -3, 2**40], 2)),
        )
        for _ in range(300)
    ]
    lists = "int64[2] s, int64[2] e, int64[2] axes, int64[2] steps"
    compare(Case(f"{X}, {lists}", "y = Slice(x, s, e, axes, steps)"), runs, device)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode, device):
    case = Case(f"{X}, int64[4] p, int64[2] axes", f'y = Pad<mode = "{mode}">(x, p, , axes)')
    runs = [((2, 5, 6), [1, 2, 3, 0], [1, -1]), ((3, 1, 4), [0, 2, 0, 1], [1, 0])]
    runs.append(((2, 5, 6), [-1, 2, 1, -2], [2, 1]))
    if mode != "wrap":  # ONNX Runtime cannot wrap an empty tensor.
        runs.append(((0, 3, 3), [1, 1, 2, 2], [2, 1]))
    compare(case, runs, device)


def test_split_tile_expand_and_fill(device):
    body = "y0, y1 = Split<axis = 1>(x, p)  y2 = Tile(x, r)  y3 = Expand(x, r)"
    body += "  y4 = ConstantOfShape(p)"
    runs = [((2, 3, 1), [1, 2], [2, 1, 3]), ((1, 4, 1), [4, 0], [0, 4, 1])]
    compare(Case(f"{X}, int64[2] p, int64[3] r", body), runs, device)


def test_reductions(device):
    body = """y0 = ReduceSum(x, axes)  y1 = ReduceMax<keepdims = 0>(x, axes)
              y2 = ReduceLogSumExp<keepdims = 0>(x, axes)"""
    runs = [((2, 3, 37), [0, 2]), ((5, 1, 4), [-2, 0]), ((3, 70, 2), [2, 1]), ((0, 2, 3), [1, 2])]
    compare(Case(f"{X}, int64[2] axes", body), runs, device)


def test_reductions_of_nothing(device):
    wanted = {"Sum": 0, "Prod": 1, "Max": -np.inf, "Min": np.inf, "L2": 0, "LogSumExp": -np.inf}
    body = "  ".join(f"y{name} = Reduce{name}(x, axes)" for name in wanted)
    model, compiled = compiled_for(Case(f"{X}, int64[1] axes", body), device)
    outputs = compiled.run(feed(model, [(2, 0, 3), [1]]))
    for name, value in wanted.items():
        expected = np.full((2, 1, 3), value, np.float32)
        np.testing.assert_array_equal(outputs[f"y{name}"], expected, strict=True)


def test_range_of_integers_beyond_any_size(device):
    model, compiled = compiled_for(Case("int64 s, int64 e, int64 d", "y = Range(s, e, d)"), device)
    runs = [(2**60, 2**60 + 7, 2), (LOWEST, HIGHEST, 2**62), (HIGHEST, LOWEST, LOWEST), (5, 5, 1)]
    for bounds in [*runs, (3, -4, -3), (3, -4, 1)]:
        assert compiled.run(feed(model, bounds))["y"].tolist() == list(range(*bounds))


def test_range_of_floats(device):
    runs = np.array([(0, 1, 0.25), (1.5, -2, -0.75), (2, 1, 0.5), (0, 9.5, 3)], np.float32)
    compare(Case("float s, float e, float d", "y = Range(s, e, d)"), runs, device)


def test_one_hot_and_center_crop_pad(device):
    body = """i = Cast<to = 7>(x)  y0 = OneHot<axis = 1>(i, depth, {-1.0, 2.5})
              y1 = CenterCropPad<axes = [-1, 1]>(x, s)"""
    runs = [((2, 5, 6), [3], [3, 8]), ((1, 4, 1), [1], [4, 1])]
    compare(Case(f"{X}, int64[1] depth, int64[2] s", body), runs, device)


@pytest.mark.parametrize(
    ("call", "bad", "message"),
    [
        ("Reshape(x, p)", [-1, -1], "more than one -1"),
        ("Reshape(x, p)", [-2, -12], "cannot be negative"),
        ("Reshape(x, p)", [5, -1], "numbers of elements"),
        ("ReduceSum(x, p)", [0, 3], "no axis 3 among 3"),
        ("Unsqueeze(x, p)", [4, -1], "axis 4 repeats"),
        ("Squeeze(x, p)", [0, 1], "cannot squeeze an axis of size 2"),
        ("Slice(x, {0, 0}, {2, 2}, {0, 1}, p)", [1, 0], "step cannot be 0"),
        ("Pad(x, p, , {0})", [-2, -1], "cannot be negative"),
    ],
)
def test_bad_arguments_are_named(call, bad, message, device):
    model, compiled = compiled_for(Case(f"{X}, int64[2] p", f"y = {call}"), device)
    with pytest.raises(lissom.Error, match=message):
        compiled.run(feed(model, [(2, 3, 4), bad]))
