"""Small models with symbolic sizes, each compiled once and held against ONNX Runtime."""

import re

import numpy as np
import pytest

import lissom
from oracle import (
    AWKWARD,
    IMAGES,
    WITH_ZEROS,
    Case,
    build,
    compare_with_onnx_runtime,
    each,
    feed_for,
)

X = "float[n,a,b] x"
IMAGE = "float[n,4,a,b] x"
SHAPE = "s = Shape(x)  sn = Shape<end=1>(x)  sa = Shape<start=1, end=2>(x)  sb = Shape<start=2>(x)"


def of_x(names):
    return each(*(f"{name}(x)" for name in names.split()))


ELEMENTWISE = {
    "unary": Case(
        X, of_x("Abs Neg Floor Ceil Round Sign Exp Erf Tanh Sigmoid Sin Cos"), WITH_ZEROS
    ),
    "nan_from_negatives": Case(X, of_x("Log Sqrt Reciprocal") + " y = IsNaN(y0)"),
    "activations": Case(
        X, of_x("Relu LeakyRelu Elu Selu Celu HardSigmoid HardSwish Softplus Softsign Mish")
    ),
    "gelu": Case(X, each("Gelu(x)", 'Gelu<approximate="tanh">(x)')),
    "prelu": Case(f"{IMAGE}, float[4,1,1] w", "y = PRelu(x, w)"),
    "clip": Case(f"{X}, float lo", each("Clip(x, lo)", "Clip(x, , lo)")),
    "clip_attributes": Case(X, "y = Clip<min=-0.5, max=0.25>(x)", opset=10),
    "broadcasts": Case(
        f"{X}, float[a,1] p, float[n,1,b] q",
        each("Add(x, p)", "Sub(p, q)", "Mul(q, x)", "Div(x, q)", "Max(x, p, q)", "Mean(x, p, q)"),
        WITH_ZEROS,
    ),
    "broadcast_decided_at_run_time": Case(
        "float[n,a] x, float[n,b] z",
        "t = Min(x, z)  y = Add(t, x)",
        [(2, 5, 5), (2, 1, 9), (2, 9, 1), (2, 1, 1), (2, 0, 1), (2, 1, 0)],
    ),
    "powers": Case(f"{X}, float[b] p", each("Pow(x, {2.0})", "Pow(x, {3.0})", "Pow({1.5}, p)")),
    "comparisons": Case(
        "int32[n,a,b] x, int32[b] z",
        each(*(f"{op}(x, z)" for op in ["Less", "LessOrEqual", "Greater", "Equal"]))
        + " t = Xor(y0, y3)  u = Not(t)  y4 = Or(u, y2)  y5 = And(u, y1)  y6 = Where(y0, x, z)",
    ),
    "integer_division": Case(
        "int64[n,a,1] x",
        "big = Mul(x, {3000000000007})"
        + each("Div(big, {3, -7})", "Mod(big, {3, -7})", "Mod<fmod=1>(x, {3, -2})"),
    ),
    "casts": Case(
        X,
        "t = Mul(x, {40000.0})  h = Cast<to=10>(t)"
        + each("Cast<to=1>(h)", "Cast<to=6>(t)", "Cast<to=11>(x)", "Cast<to=9>(y1)"),
    ),
}

SHAPES = {
    "reshape_by_shape": Case(
        "float[n,a,6] x",
        f"{SHAPE}  t = Concat<axis=0>(sn, sa, {{-1, 2}})  r = Reshape(x, t)"
        "  y = Transpose<perm=[0,2,1,3]>(r)",
    ),
    "reshape_zero_and_minus_one": Case(X, each("Reshape(x, {0, -1})", "Reshape(x, {-1, 1, 0})")),
    "reshape_across_axes": Case(
        X, f"{SHAPE}  t = Concat<axis=0>(sb, sn, sa)  r = Reshape(x, t)  y = Transpose(r)"
    ),
    "reshape_allowzero": Case(
        X, f"{SHAPE}  t = Concat<axis=0>(sb, sa, sn)  y = Reshape<allowzero=1>(x, t)", WITH_ZEROS
    ),
    "squeezes": Case(
        X, "t = Unsqueeze(x, {-1, 1})" + each("Squeeze(t, {1})", "Flatten<axis=3>(t)"), WITH_ZEROS
    ),
    "sizes_as_outputs": Case(
        X,
        f"{SHAPE}  d = Sub(s, {{4}})"
        + each("Size(x)", "Div(d, {3})", "Mod(d, {3})", "ReduceProd(s)", "Cast<to=1>(s)"),
        WITH_ZEROS,
    ),
    "expand": Case(
        f"{X}, float[a,1] p",
        SHAPE + each("Expand(p, s)", "Expand(p, {2, 1, 3})", "ConstantOfShape(s)"),
        WITH_ZEROS,
    ),
    "tile": Case(X, f"{SHAPE}  t = Concat<axis=0>({{2, 1}}, sn)  y = Tile(x, t)"),
    "range": Case(
        X,
        f"{SHAPE}  a = Squeeze(sa)  b = Squeeze(sb)  one = Squeeze({{1}})  down = Squeeze({{-2}})"
        "  fa = Cast<to=1>(a)  f = Squeeze({1.0})"
        + each("Range(a, b, one)", "Range(b, a, down)", "Range(f, fa, f)"),
        WITH_ZEROS,
    ),
    "blocks": Case(
        "float[n,8,a,b] x",
        each("DepthToSpace<blocksize=2>(x)", 'DepthToSpace<blocksize=2, mode="CRD">(x)')
        + " y2 = SpaceToDepth<blocksize=2>(y1)",
    ),
    "input_and_constant_as_outputs": Case(X, each("Identity(x)", "Identity(x)", "Identity({3})")),
}

INDEXING = {
    "slices": Case(
        X,
        each(
            "Slice(x, {1, -3}, {9223372036854775807, -1}, {1, 2})",
            "Slice(x, {-1}, {2147483647}, {-1})",
            "Slice(x, {0}, {5}, {1}, {2})",
        ),
        WITH_ZEROS,
    ),
    "slices_backwards": Case(
        X,
        each(
            "Slice(x, {-1}, {-9223372036854775807}, {2}, {-1})",
            "Slice(x, {20}, {1}, {1}, {-3})",
        ),
    ),
    "slices_beyond_the_axis": Case(
        X,
        each(
            *(
                f"Slice(x, {{{start}}}, {{{end}}}, {{1}}, {{{step}}})"
                for start, end in [(-9, 4), (4, -9), (-3, 9), (9, -3), (-9, -5), (9, 20), (-2, -4)]
                for step in (1, 2, -1)
            )
        ),
        WITH_ZEROS,
    ),
    "slice_attributes": Case(X, "y = Slice<starts=[1], ends=[-1], axes=[1]>(x)", opset=9),
    "position_table": Case(
        "float[n,a,4] x, float[1,40,4] w", f"{SHAPE}  t = Slice(w, {{0}}, sa, {{1}})  y = Add(x, t)"
    ),
    "split": Case(
        "float[n,7,b] x",
        "y0, y1, y2 = Split<axis=1, num_outputs=3>(x)  y3, y4 = Split<axis=1>(x, {2, 5})",
    ),
    "concat_of_nothing": Case("float[n,a] x, float[0,b] z", "y = Concat<axis=0>(z, x, x)"),
    "concat": Case(
        "float[n,a,3] x, float[n,b,3] z",
        "r = Relu(z)" + each("Concat<axis=1>(x, r, x)", "Concat<axis=-1>(r, z)"),
        WITH_ZEROS,
    ),
    "gather": Case(
        "float[5,a,5] x, int64[n,b] i, int32 j",
        each("Gather(x, i)", "Gather<axis=2>(x, i)", "Gather(x, j)", "Gather<axis=1>(x, {-1, 0})"),
    ),
    "embedding": Case("int64[n,a] i, float[9,19] w", "y = Gather(w, i)", WITH_ZEROS),
    "gather_elements": Case("float[n,5,b] x, int64[n,a,b] i", "y = GatherElements<axis=1>(x, i)"),
    "gather_nd": Case(
        "float[5,6,b] x, int64[n,a,2] i, int64[5,a,1] j",
        each("GatherND(x, i)", "GatherND<batch_dims=1>(x, j)"),
    ),
    "pad": Case(
        f"{X}, float fill",
        each("Pad(x, {0, 1, 2, 1, 0, 3}, fill)", "Pad(x, {-2, 3}, , {-1})"),
        IMAGES,
    ),
    "pad_with_own_elements": Case(
        X,
        each(*(f'Pad<mode="{m}">(x, {{0, 2, 1, 0, 1, 3}})' for m in ["reflect", "edge", "wrap"])),
        IMAGES,
    ),
    "trilu": Case(f"{X}, int64 k", each("Trilu(x)", "Trilu<upper=0>(x, k)")),
}

REDUCTIONS = {
    "last_axis": Case(
        X,
        each(*(f"Reduce{r}(x, {{-1}})" for r in ["Sum", "Mean", "Max", "Min", "L2", "LogSumExp"])),
    ),
    "other_axes": Case(
        X,
        each(
            "ReduceSum<keepdims=0>(x, {0, 2})",
            "ReduceMax(x, {1})",
            "ReduceProd(x, {0})",
            "ReduceL1<keepdims=0>(x)",
        ),
    ),
    "sum_of_nothing": Case(X, "y = ReduceSum(x, {1})", WITH_ZEROS),
    "integer_reductions": Case(
        "int32[n,a,b] x", each("ReduceSum(x, {1})", "ReduceMax(x, {2})", "ReduceMin(x)")
    ),
    "axes_attribute": Case(X, "y = ReduceMean<axes=[1], keepdims=0>(x)", opset=11),
    "arg_extremes": Case(
        f"{X}, int32[a,b] z",
        each("ArgMax<axis=2>(x)", "ArgMin<keepdims=0>(z)", "ArgMax<select_last_index=1>(z)"),
    ),
    "softmax": Case(
        X, "t = Mul(x, {60.0})" + each("Softmax(t)", "Softmax<axis=1>(x)", "LogSoftmax(x)")
    ),
    "softmax_flattens_before_opset_13": Case(X, "y = Softmax(x)", opset=11),
    "layer_norm": Case(
        "float[n,a,37] x, float[37] ws, float[37] wb",
        "t = Add(x, {30.0})  y0, y1, y2 = LayerNormalization(t, ws, wb)",
    ),
    "layer_norm_of_large_halves": Case(
        "float16[n,a,40] x, float16[40] w",
        "k = Cast<to=10>({4096.0})  t = Mul(x, k)  y = LayerNormalization(t, w)",
        tolerance=5e-3,
    ),
    "rms_norm": Case("float[n,a,19] x, float[19] w", "y = RMSNormalization(x, w)", opset=23),
    "channel_norms": Case(
        f"{IMAGE}, float[4] ws, float[4] wb, float[4] wm",
        "v = Exp(wm)"
        + each(
            "BatchNormalization(x, ws, wb, wm, v)",
            "InstanceNormalization(x, ws, wb)",
            "GroupNormalization<num_groups=2>(x, ws, wb)",
        ),
        IMAGES,
        opset=21,
    ),
}

ATTENTION = """
    kt = Transpose<perm=[0,1,3,2]>(k)  qs = Mul(q, {0.5})  scores = MatMul(qs, kt)
    never = Log({0.0})  bias = Where(mask, {0.0}, never)  masked = Add(scores, bias)
    p = Softmax(masked)  bad = IsNaN(p)  guarded = Where(bad, {0.0}, p)  y = MatMul(guarded, v)
"""

PRODUCTS = {
    "weights": Case("float[n,a,19] x, float[19,35] w", "y = MatMul(x, w)", WITH_ZEROS),
    "weights_on_the_left": Case("float[n,19,a] x, float[5,19] w", "y = MatMul(w, x)"),
    "symbolic_depth": Case("float[n,a,b] x, float[n,b,a] z", "y = MatMul(x, z)", WITH_ZEROS),
    "broadcast_batches": Case("float[n,1,a,b] x, float[3,b,2] z", "y = MatMul(x, z)"),
    "vectors": Case(
        f"{X}, float[a] u, float[b] v", each("MatMul(u, x)", "MatMul(x, v)", "MatMul(v, v)")
    ),
    "integers": Case("int32[a,b] x, int32[b,n] z", "y = MatMul(x, z)"),
    "halves": Case("float16[n,a,24] x, float16[24,16] w", "y = MatMul(x, w)", tolerance=5e-3),
    "gemm": Case(
        "float[a,9] x, float[9,b] z, float[11,9] w, float[11] wc",
        each("Gemm<transB=1>(x, w, wc)", "Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(z, w, wc)"),
    ),
    "attention_with_masked_rows": Case(
        "float[n,2,a,16] q, float[n,2,b,16] k, float[n,2,b,8] v, bool[n,1,a,b] mask",
        ATTENTION,
        [*AWKWARD, (2, 9, 2)],
    ),
}


def conv(op, filters, attributes=""):
    grouped = re.search(r"group=(\d+)", attributes)
    outputs = filters[0] if op == "Conv" else filters[1] * int(grouped[1] if grouped else 1)
    inputs = f"{IMAGE}, float{list(filters)} w, float[{outputs}] wb"
    return Case(inputs, f"y = {op}{f'<{attributes}>' if attributes else ''}(x, w, wb)", IMAGES)


def pools(attributes):
    window = f"kernel_shape=[3,2], {attributes}"
    body = each(
        f"MaxPool<{window}>(x)",
        f"AveragePool<{window}>(x)",
        f"AveragePool<{window}, count_include_pad=1>(x)",
    )
    return Case(IMAGE, body, IMAGES)


WINDOWS = {
    "conv_pointwise": conv("Conv", (19, 4, 1, 1)),
    "conv_padded": conv("Conv", (5, 4, 3, 3), "pads=[1,1,1,1]"),
    "conv_uneven": conv("Conv", (6, 4, 3, 2), "pads=[0,2,1,0], strides=[2,3], dilations=[2,1]"),
    "conv_grouped": conv("Conv", (6, 2, 3, 3), "group=2, pads=[1,1,1,1]"),
    "conv_depthwise": conv("Conv", (4, 1, 5, 5), "group=4, pads=[2,2,2,2], strides=[2,2]"),
    "conv_depth_multiplier": conv("Conv", (8, 1, 3, 3), "group=4"),
    "conv_same_upper": conv("Conv", (3, 4, 4, 3), 'auto_pad="SAME_UPPER", strides=[2,3]'),
    "conv_same_lower": conv("Conv", (3, 4, 2, 3), 'auto_pad="SAME_LOWER", strides=[1,2]'),
    "conv_1d": Case("float[n,3,a] x, float[5,3,3] w", "y = Conv<pads=[1,1], strides=[2]>(x, w)"),
    "conv_3d": Case("float[n,2,a,b,3] x, float[3,2,2,3,2] w", "y = Conv(x, w)", IMAGES),
    "conv_filters_as_input": Case(f"{IMAGE}, float[5,4,3,3] f", "y = Conv(x, f)", IMAGES),
    "transposed_side_by_side": conv("ConvTranspose", (4, 5, 2, 3), "strides=[2,3]"),
    "transposed_overlapping": conv(
        "ConvTranspose", (4, 5, 3, 4), "strides=[2,2], pads=[1,1,1,1], output_padding=[1,0]"
    ),
    "transposed_grouped": conv(
        "ConvTranspose", (4, 3, 2, 2), "group=2, strides=[3,1], dilations=[1,2], pads=[2,0,0,3]"
    ),
    "transposed_same": conv("ConvTranspose", (4, 2, 3, 3), 'auto_pad="SAME_UPPER", strides=[2,2]'),
    "pools_padded": pools("pads=[1,1,1,0], strides=[2,1]"),
    "pools_rounded_up": pools("pads=[1,0,1,1], strides=[2,3], ceil_mode=1"),
    "pools_same": pools('auto_pad="SAME_UPPER", strides=[2,2]'),
    "pools_dilated": pools("dilations=[2,2], strides=[3,3], ceil_mode=1"),
    "pools_global": Case(IMAGE, of_x("GlobalAveragePool GlobalMaxPool")),
    "zero_padding_before_max_pool": Case(
        IMAGE, "t = Pad(x, {0,0,1,1,0,0,1,1})  y = MaxPool<kernel_shape=[2,2]>(t)"
    ),
}


def resizes(mode, coordinates, rounding="round_prefer_floor"):
    op = (
        f'Resize<mode="{mode}", coordinate_transformation_mode="{coordinates}",'
        f' nearest_mode="{rounding}">'
    )
    scales = "{1.0, 1.0, 3.0, 2.0}" if coordinates == "align_corners" else "{1.0, 1.0, 0.5, 1.25}"
    body = "nc = Shape<end=2>(x)  to = Concat<axis=0>(nc, {5, 32})" + each(
        f"{op}(x, , {{1.0, 1.0, 2.0, 4.0}})", f"{op}(x, , {scales})", f"{op}(x, , , to)"
    )
    # ONNX Runtime's coordinates are floats, which are exact only for some sizes.
    return Case(IMAGE, body, [(1, 5, 4), (2, 10, 16)] if mode == "nearest" else IMAGES)


RESIZES = {
    "nearest_floor": resizes("nearest", "asymmetric", "floor"),
    "nearest_ceil": resizes("nearest", "asymmetric", "ceil"),
    "nearest_half_pixel": resizes("nearest", "half_pixel"),
    "nearest_prefer_ceil": resizes("nearest", "half_pixel", "round_prefer_ceil"),
    "linear": resizes("linear", "half_pixel"),
    "linear_pytorch": resizes("linear", "pytorch_half_pixel"),
    "linear_symmetric": resizes("linear", "half_pixel_symmetric"),
    "linear_corners": resizes("linear", "align_corners"),
    "cubic": resizes("cubic", "half_pixel"),
    "upsample": Case(IMAGE, "y = Upsample(x, {1.0, 1.0, 2.0, 3.0})", opset=9),
    "between_concats": Case(
        IMAGE,
        "t = Concat<axis=1>(x, x)  r = Resize(t, , {1.0, 1.0, 2.0, 2.0})  s = Neg(r)"
        "  y = Concat<axis=1>(r, s)",
    ),
}

CASES = ELEMENTWISE | SHAPES | INDEXING | REDUCTIONS | PRODUCTS | WINDOWS | RESIZES


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


@pytest.mark.parametrize(
    ("case", "good", "bad", "message"),
    [
        (
            Case("float[a] x, float[b] z", "[sum] y = Add(x, z)"),
            (1, 3, 3),
            (1, 3, 4),
            '"sum".*sizes 3 and 4 do not broadcast',
        ),
        (
            Case("float[n,a] x, float[b,2] z", "[product] y = MatMul(x, z)"),
            (2, 3, 3),
            (2, 3, 4),
            '"product".*inner sizes must be equal, got 3 and 4',
        ),
        (Case(X, "y = Reshape(x, {-1, 4})"), (2, 2, 3), (1, 3, 3), "numbers of elements"),
        (INDEXING["position_table"], (1, 40, 1), (1, 41, 1), "40 do not broadcast"),
        (Case(X, "y = Squeeze(x, {1})"), (2, 1, 3), (2, 2, 3), "squeeze an axis of size 2"),
        (Case("float[n] x, int64[9] i", "y = Gather(x, i)"), (5, 0, 0), (1, 0, 0), "out of range"),
    ],
    ids=["broadcast", "matmul", "reshape", "position_table", "squeeze", "gather"],
)
def test_sizes_that_cannot_work_fail_only_that_run(case, good, bad, message, device):
    model = build(case)
    compiled = lissom.compile(model.SerializeToString(), device=device)
    before = compiled.run(feed_for(model, good))["y"]
    with pytest.raises(lissom.Error, match=message):
        compiled.run(feed_for(model, bad))
    np.testing.assert_array_equal(compiled.run(feed_for(model, good))["y"], before)
