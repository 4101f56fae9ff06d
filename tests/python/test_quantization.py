"""Quantised operators, against ONNX Runtime and exact arithmetic."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import lissom
from graphs import check, model_of, run, type_number


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def integers(rng, dtype, shape=(), limit=255):
    """ONNX Runtime's sums of u8 times i8 can saturate, unless `limit` keeps the weights small."""
    ranges = {"int4": (-8, 7), "uint4": (0, 15)}
    least, most = ranges.get(dtype) or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(rng.integers(max(least, -limit), min(most, limit) + 1, shape)).astype(dtype)


def scales(rng, shape=(), dtype=np.float32):
    return np.asarray(rng.uniform(0.01, 0.03, shape), dtype)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("scale", [0.25, 0.1, -0.037])
def test_ties_and_their_neighbours_round_as_in_onnx_runtime(dtype, scale, device):
    ties = (np.arange(-300, 300) / 2 * dtype(scale)).astype(dtype)
    near = [np.nextafter(ties, dtype(side)) for side in (np.inf, -np.inf)]
    x = np.concatenate([ties, *near, np.array([1e4, -1e4], dtype)])
    body = "y0 = QuantizeLinear(x, s, z)  y1 = DequantizeLinear(y0, s, z)"
    check(device, body, {"x": x}, {"s": dtype(scale), "z": np.int8(3)})


def test_newer_opsets_divide_in_the_precision_of_the_scale(rng, device):
    feed = {"x": (normal(rng, 500) * 5).astype(np.float16)}
    body = "y0 = QuantizeLinear(x, s, z)  y1 = QuantizeLinear<precision=1>(x, s, z)"
    model = model_of(body, feed, {"s": np.float16(0.1), "z": np.int8(0)}, opset=23)
    expected = ReferenceEvaluator(model).run(None, feed)
    assert (expected[0] != expected[1]).any()
    np.testing.assert_array_equal(run(model, feed, device), expected)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int4"])
@pytest.mark.parametrize(
    ("attributes", "shape"),
    [("axis=-1", (37,)), ("axis=1", (71,)), ("axis=1, block_size=16", (2, 5, 37))],
)
def test_scales_along_axes_and_in_blocks(dtype, attributes, shape, rng, device):
    # The weights are large enough to be worked out at compile time.
    weights = {"w": integers(rng, dtype, (2, 71, 37)), "z": integers(rng, dtype, shape)}
    weights["s"] = scales(rng, shape)
    body = f"""q = QuantizeLinear<{attributes}>(x, s, z)
               y0 = DequantizeLinear<{attributes}>(q, s, z)
               y1 = DequantizeLinear<{attributes}>(w, s, z)"""
    check(device, body, {"x": normal(rng, 2, 71, 37)}, weights, symbolic=True)


def test_small_float_weights_are_worked_out(rng, device):
    w = normal(rng, 70, 64).astype("float8_e4m3fn")
    s = (2.0 ** rng.integers(-4, 4, (70, 2))).astype("float8_e8m0fnu")
    body = "y = DequantizeLinear<axis=1, block_size=32, output_dtype=10>(w, s)"
    (y,) = run(model_of(body, {}, {"w": w, "s": s}, opset=24), {}, device)
    expected = w.astype(np.float32) * s.astype(np.float32).repeat(32, 1)
    np.testing.assert_array_equal(y, expected.astype(np.float16), strict=True)


def test_a_negative_scale_turns_a_pool_around(rng, device):
    body = """a = DequantizeLinear(x, s, z)  b = MaxPool<kernel_shape=[2, 2]>(a)
              y = QuantizeLinear(b, s, z)"""
    feed = {"x": integers(rng, "int8", (1, 3, 5, 7))}
    check(device, body, feed, {"s": np.float32(-0.5), "z": np.int8(1)})


def test_dynamic_ranges(rng, device):
    body = "y0, y1, y2 = DynamicQuantizeLinear(x)"
    for x in (normal(rng, 3, 1001), np.abs(normal(rng, 1, 7)), np.zeros((2, 2), np.float32)):
        check(device, body, {"x": x}, symbolic=True)


@pytest.mark.parametrize("is_weight", [False, True])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_sums_of_large_products_are_exact(is_weight, precision, rng, device):
    a = 255 - integers(rng, "uint8", (2, 7, 3001), limit=9)
    b = 127 - integers(rng, "uint8", (3001, 19), limit=9).astype(np.int8)
    zeros = {"za": np.uint8(1), "zb": integers(rng, "int8", 19)}
    feed, weights = ({"a": a}, {"b": b}) if is_weight else ({"a": a, "b": b}, {})
    body = "y0 = MatMulInteger(a, b)  y1 = MatMulInteger(a, b, za, zb)"
    model = model_of(body, feed, weights | zeros, symbolic=True)
    plain, shifted = run(model, feed, device, precision=precision)
    a, b = a.astype(np.int32), b.astype(np.int32)
    np.testing.assert_array_equal(plain, a @ b, strict=True)
    np.testing.assert_array_equal(shifted, (a - 1) @ (b - zeros["zb"]), strict=True)


@pytest.mark.parametrize(
    ("attributes", "filters"),
    [
        ("pads=[1, 1, 1, 1]", (33, 16, 3, 3)),
        ("strides=[2, 1], group=2, pads=[0, 2, 1, 0]", (6, 8, 1, 3)),
        ('group=16, auto_pad="SAME_UPPER"', (16, 1, 3, 3)),
    ],
)
def test_integer_convolutions(attributes, filters, rng, device):
    weights = {
        "w": integers(rng, "uint8", filters),
        "zx": np.uint8(131),
        "zw": np.uint8(120),
        "sx": scales(rng),
        "sw": scales(rng, filters[0]),
        "sy": np.float32(0.9),
        "bias": integers(rng, "int32", filters[0]),
    }
    body = f"""y0 = ConvInteger<{attributes}>(x, w, zx, zw)
               y1 = QLinearConv<{attributes}>(x, sx, zx, w, sw, zw, sy, zx, bias)"""
    check(device, body, {"x": integers(rng, "uint8", (2, 16, 9, 43))}, weights, symbolic=True)


def test_quantized_products(rng, device):
    weights = {
        "b": integers(rng, "int8", (131, 37), limit=63),
        "za": np.uint8(100),
        "zb": np.zeros(37, np.int8),
        "sa": scales(rng),
        "sb": scales(rng, 37),
        "sy": np.float32(0.7),
        "bias": normal(rng, 37),
        "c": integers(rng, "int32", 37),
    }
    weights["bt"] = weights["b"].T
    body = """y0 = QLinearMatMul(a, sa, za, b, sb, zb, sy, za)
              y1 = com.microsoft.MatMulIntegerToFloat(a, b, sa, sb, za, zb, bias)
              y2 = com.microsoft.DynamicQuantizeMatMul(x, b, sb, zb, bias)
              y3 = com.microsoft.QGemm<transB=1, alpha=0.5>(a, sa, za, bt, sb, zb, c, sy, za)
              y4 = com.microsoft.QGemm(a, sa, za, b, sb, zb)"""
    feed = {"a": integers(rng, "uint8", (5, 131)), "x": normal(rng, 2, 3, 131)}
    check(device, body, feed, weights, tolerance=1e-4)


def test_layers_between_quantized_products(rng, device):
    weights = {"s": np.float32(0.03), "z": np.uint8(120), "t": np.float32(1 / 256)}
    weights |= {"u": np.uint8(0), "mask": np.arange(7) % 2 == 0}
    calls = [
        "QLinearAdd(a, s, z, b, t, u, s, z)",
        "QLinearMul(a, s, z, b, t, u, s, z)",
        "QLinearSigmoid(a, s, z, t, u)",
        "QLinearLeakyRelu<alpha=0.1>(a, s, z, s, z)",
        "QLinearGlobalAveragePool<channels_last=0>(a, s, z, s, z)",
        "QLinearSoftmax<axis=1, opset=13>(a, s, z, t, u)",
        "QLinearConcat<axis=1>(s, z, a, s, z, b, t, u)",
        "QLinearWhere(mask, a, s, z, b, t, u, s, z)",
    ]
    body = " ".join(f"y{i} = com.microsoft.{call}" for i, call in enumerate(calls))
    feed = {name: integers(rng, "uint8", (2, 3, 5, 7)) for name in "ab"}
    check(device, body, feed, weights, tolerance=1)


@pytest.mark.parametrize(
    ("bits", "zeros", "is_weight"),
    [
        (4, None, True),
        (4, "uint8", True),
        (4, "float32", True),
        (8, "uint8", True),
        (2, None, False),
    ],
)
def test_matmul_n_bits(bits, zeros, is_weight, rng, device):
    depth, columns, blocks = 150, 33, 5
    feed = {"a": normal(rng, 2, 3, depth)}
    weights = {"s": scales(rng, columns * blocks), "bias": normal(rng, columns)}
    (weights if is_weight else feed)["b"] = integers(rng, "uint8", (columns, blocks, 4 * bits))
    if zeros == "uint8":
        weights["z"] = integers(rng, "uint8", (columns, -(-blocks * bits // 8)))
    elif zeros:
        weights["z"] = normal(rng, columns, blocks) + 8
    body = f"""y = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size=32>
                   (a, b, s, {"z" if zeros else '""'}, "", bias)"""
    check(device, body, feed, weights, tolerance=2e-4)


@pytest.mark.parametrize(
    ("dtype", "bits", "axes", "has_zeros"),
    [
        ("int4", 4, (0, 1), True),
        ("uint4", 4, (1, 1), False),
        ("uint8", 4, (0, 1), True),
        ("uint8", 4, (0, 1), False),
        ("uint8", 8, (0, 1), True),
    ],
)
def test_gather_block_quantized(dtype, bits, axes, has_zeros, rng, device):
    shared = 8 // bits if dtype == "uint8" else 1
    weights = {"w": integers(rng, dtype, (40, 48 // shared)), "s": scales(rng, (40, 3))}
    if has_zeros:
        weights["z"] = integers(rng, dtype, (40, -(-3 // shared)))
    body = f"""y = com.microsoft.GatherBlockQuantized
        <bits={bits}, block_size=16, gather_axis={axes[0]}, quantize_axis={axes[1]}>
        (w, i, s {", z" if has_zeros else ""})"""
    check(device, body, {"i": rng.integers(-40, 40, (2, 9))}, weights, symbolic=True)


@pytest.mark.parametrize("words", ["uint8", "uint32"])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (128, 1), (5, 3), (3, 39)])
def test_codes_are_packed_and_unpacked(radix, group, words, rng, device):
    feed = {"x": rng.integers(0, radix, (83, 3), np.uint8), "count": np.array(83)}
    how = f"axis=0, radix={radix}, group_size={group}"
    body = f"y0 = Pack<{how}, output_type={type_number(words)}>(x) y1 = Unpack<{how}>(y0, count)"
    model = model_of(body, feed, opset=29, symbolic=True)
    packed, codes = run(model, feed, device)
    np.testing.assert_array_equal(packed, ReferenceEvaluator(model).run(None, feed)[0], strict=True)
    np.testing.assert_array_equal(codes, feed["x"], strict=True)


# Elements and bytes in a block.
GGUF = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22),
    "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110),
    "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292),
    "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
    "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GGUF)
def test_gguf_blocks(name, rng, device):
    elements, size = GGUF[name]
    feed = {"x": integers(rng, "uint8", 40 * size)}
    body = f'y = DequantizePacked<format="gguf:{name}", shape=[20, {2 * elements}]>(x)'
    model = model_of(body, feed, opset=29)
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    (got,) = run(model, feed, device)
    # A CPU takes a subnormal scale for zero.
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-36, strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("DequantizeLinear<axis=0>(q, s)", "3"),
        ("DequantizeLinear<axis=2>(q, s)", "there is no axis 2"),
        ("DequantizeLinear<block_size=2>(q, m)", "8 elements do not make 3 blocks of 2"),
        ("DequantizeLinear<block_size=-1>(q, m)", "block_size must be positive"),
        ("MatMulInteger(m, m)", "expected numbers of 8 bits"),
        ("Pack<bits=3, radix=3>(q)", "expected either bits"),
        ("Pack<radix=256, group_size=8>(q)", "do not fit in 63 bits"),
        ("Unpack<bits=4>(q, n)", "3 codes take 2 words, got 8"),
    ],
)
def test_mistakes_are_named(call, message):
    feed = {"q": np.zeros((2, 8), np.uint8)}
    weights = {"s": np.ones(3, np.float32), "m": np.ones((2, 3), np.float32), "n": np.array(3)}
    with pytest.raises(lissom.Error, match=message):
        run(model_of(f"y = {call}", feed, weights, opset=29), feed, "cpu")


FORMS = {
    "weights first": "b = DequantizeLinear<axis=0>(w, ws, wz)  y = MatMul(b, a)",
    "transposed weights": """b = DequantizeLinear<axis=0>(w, ws, wz)
                             t = Transpose(b)  y = MatMul(a, t)""",
    "reshaped weights": """b = DequantizeLinear<axis=0>(w, ws, wz)  r = Reshape(b, filters)
                           y = Conv(a, r)""",
    "float weights": """p = QuantizeLinear<axis=1>(f, ws, wz)
                        b = DequantizeLinear<axis=1>(p, ws, wz)  y = MatMul(a, b)""",
    "two activations": "t = Transpose<perm=[0, 2, 1]>(a)  y = MatMul(a, t)",
    "a vector": "b = DequantizeLinear(wz, s, z)  y = MatMul(a, b)",
    "transposed convolution": """b = DequantizeLinear(w, s, z)  r = Reshape(b, spread)
                                 y = ConvTranspose<strides=[2]>(a, r)""",
    "rounded between steps": """b = DequantizeLinear(w, s, z)  c = MatMul(a, b)
        p = QuantizeLinear(c, big, z)  d = DequantizeLinear(p, big, z)  e = Abs(d)  g = Add(e, a)
        r = QuantizeLinear(g, big, z)  y = DequantizeLinear(r, big, z)""",
    "in a branch": """b = DequantizeLinear(w, s, z)  m = ReduceMax<keepdims=0>(x)  c = Less(s, m)
        y = If(c) <then_branch = g () => (float[?, ?, ?] r) { r = MatMul(a, b) },
                   else_branch = h () => (float[?, ?, ?] r) { r = Neg(a) }>""",
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_products_between_q_and_dq(name, rng, device):
    # With powers of two as scales, and short sums, floats are exact too.
    weights = {"w": integers(rng, "uint8", (12, 12)), "wz": integers(rng, "uint8", 12)}
    weights |= {
        "ws": (2.0 ** rng.integers(-6, -3, 12)).astype(np.float32),
        "f": normal(rng, 12, 12),
    }
    weights |= {"s": np.float32(1 / 32), "big": np.float32(1 / 8), "z": np.uint8(123)}
    weights |= {"filters": np.array([12, 12, 1]), "spread": np.array([12, 4, 3])}
    body = "q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z) " + FORMS[name]
    check(device, body, {"x": normal(rng, 2, 12, 12)}, weights, symbolic=True)


@pytest.mark.parametrize(
    ("a", "b", "za", "zb"),
    [
        ((7,), (7, 5), (), (5,)),
        ((3, 7), (7,), (3, 1), ()),
        ((2, 1, 3, 7), (4, 7, 5), (3, 1), (4, 1, 5)),
    ],
)
def test_zero_points_of_vectors_rows_and_batches(a, b, za, zb, rng, device):
    shapes = {"a": a, "b": b, "za": za, "zb": zb}
    feed = {name: integers(rng, "uint8", shape) for name, shape in shapes.items()}
    (y,) = run(model_of("y = MatMulInteger(a, b, za, zb)", feed), feed, device)
    a, b, za, zb = (array.astype(np.int32) for array in feed.values())
    np.testing.assert_array_equal(y, (a - za) @ (b - zb), strict=True)
