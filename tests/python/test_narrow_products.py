"""The CPU's kernels for factors of 8 and 16 bits, and the way that Q/DQ models take to them."""

import ctypes
import functools
import mmap
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
import pytest

import lissom
from graphs import model_of
from lissom import ir
from oracle import reference_session
from test_cli import succeeds

LEVELS = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-amx"]
OWN = lissom.devices()[0].target


@dataclass
class Cpu:
    """Kernels that are scheduled for one target, in the instructions of the same or a lesser."""

    tiles: str
    code: str
    folder: object

    def compile(self, model, **options):
        path = self.folder / "model.onnx"
        onnx.save(model, path)
        module = ir.lower(ir.load(path), target=self.tiles, **options)
        return lissom.compile(module, target=self.code), str(module)

    def bytes_kernel(self, suits_vnni=True):
        if self.tiles.endswith("amx"):
            return "amx"
        return "vnni" if self.tiles.endswith("vnni") and suits_vnni else "int8"


@pytest.fixture(
    params=[(level, level) for level in LEVELS if level != "x86-64-v2"]
    + [(level, "x86-64-v3") for level in LEVELS[-2:]],
    ids=lambda pair: pair[0] if pair[0] == pair[1] else f"{pair[0]}-emulated",
)
def cpu(request, tmp_path):
    tiles, code = request.param
    if LEVELS.index(code) > LEVELS.index(OWN):
        pytest.skip(f"this processor runs nothing above {OWN}")
    if tiles != code and LEVELS.index(tiles) <= LEVELS.index(OWN):
        pytest.skip("this processor has the real instructions")
    return Cpu(tiles, code, tmp_path)


@pytest.fixture
def own(tmp_path):
    return Cpu(OWN, OWN, tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape), dtype)


def normal(rng, half, *shape):
    return rng.standard_normal(shape).astype(half).astype(np.float32)


def calls(text):
    """The templates of the kernels that a scheduled module calls, in order."""
    return re.findall(r'kernel="(\w+)_\d+"', text)


def convolve(x, w, stride=1, dilation=1, pads=(0, 0, 0, 0), groups=1):
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    span = [(size - 1) * dilation + 1 for size in w.shape[2:]]
    windows = np.lib.stride_tricks.sliding_window_view(x, span, (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("bchwij,fcij->bfhw", *part) for part in parts], 1)


def attributes(stride=1, dilation=1, pads=(0, 0, 0, 0), groups=1):
    return f"strides={[stride] * 2}, dilations={[dilation] * 2}, pads={list(pads)}, group={groups}"


@pytest.mark.parametrize(
    ("first", "second", "depth", "columns"),
    [("uint8", "int8", 131, 97), ("int8", "int8", 64, 16), ("uint8", "uint8", 13, 33)],
)
def test_bytes_times_weights(first, second, depth, columns, cpu, rng):
    weights = {"b": codes(rng, second, depth, columns), "za": codes(rng, first)}
    weights["zb"] = codes(rng, second, columns)
    example = {"a": codes(rng, first, 1, 1, depth)}
    model = model_of("y = MatMulInteger(a, b, za, zb)", example, weights, symbolic=True)
    compiled, text = cpu.compile(model, opt_shapes={"a": (1, 70, depth)})
    assert f"matmul_{cpu.bytes_kernel()}" in calls(text)
    for rows in [(1, 0), (1, 1), (2, 8), (1, 17), (1, 33), (3, 211)]:
        a = codes(rng, first, *rows, depth)
        expected = (a.astype(int) - weights["za"]) @ (weights["b"].astype(int) - weights["zb"])
        np.testing.assert_array_equal(compiled.run({"a": a})["y"], expected)


@pytest.mark.parametrize(("first", "second"), [(255, -128), (255, 127), (-128, -128)])
def test_extreme_bytes_never_saturate(first, second, cpu):
    a = np.full((9, 4099), first, np.uint8 if first > 0 else np.int8)
    b = np.full((4099, 17), second, np.int8)
    compiled, text = cpu.compile(model_of("y = MatMulInteger(a, b)", {"a": a}, {"b": b}))
    assert calls(text) == [f"matmul_{cpu.bytes_kernel()}"]
    np.testing.assert_array_equal(compiled.run({"a": a})["y"], first * second * 4099)


@pytest.mark.parametrize(("first", "second"), [("uint8", "int8"), ("int8", "uint8")])
def test_two_activations(first, second, cpu, rng):
    def feed_of(batch, rows, depth, columns):
        feed = {"a": codes(rng, first, batch, rows, depth), "za": codes(rng, first)}
        return feed | {"b": codes(rng, second, batch, depth, columns), "zb": codes(rng, second)}

    likely = feed_of(2, 40, 70, 50)
    model = model_of("y = MatMulInteger(a, b, za, zb)", likely, symbolic=True)
    compiled, text = cpu.compile(model, opt_shapes={name: likely[name].shape for name in "ab"})
    assert f"matmul_{cpu.bytes_kernel(suits_vnni=second == 'int8')}" in calls(text)
    for feed in [likely, feed_of(1, 1, 1, 1), feed_of(2, 3, 0, 5), feed_of(3, 37, 129, 65)]:
        expected = (feed["a"].astype(int) - feed["za"]) @ (feed["b"].astype(int) - feed["zb"])
        np.testing.assert_array_equal(compiled.run(feed)["y"], expected)


WINDOWS = {
    "stem": ("uint8", (19, 3, 7, 7), {"stride": 2, "pads": (3, 3, 3, 3)}),
    "signed": ("int8", (40, 70, 3, 3), {"pads": (1, 1, 1, 1)}),
    "grouped": ("uint8", (6, 5, 2, 3), {"dilation": 2, "pads": (0, 2, 3, 1), "groups": 2}),
    "grey": ("int8", (5, 1, 3, 3), {"pads": (1, 1, 1, 1)}),
    "depthwise": ("int8", (21, 1, 3, 3), {"pads": (1, 1, 1, 1), "groups": 21}),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_padding_holds_the_zero_point(name, cpu, rng):
    dtype, filters, how = WINDOWS[name]
    channels = filters[1] * how.get("groups", 1)
    weights = {"w": codes(rng, "int8", *filters), "zw": codes(rng, "int8", filters[0])}
    # A depthwise kernel wants the channels last, and the others get a copy that has them so.
    order = [0, 2, 3, 1] if name == "depthwise" else [0, 1, 2, 3]
    feed = {"x": codes(rng, dtype, 1, channels, 9, 9).transpose(order), "zx": codes(rng, dtype)}
    body = f"""image = Transpose<perm={np.argsort(order).tolist()}>(x)
               y = ConvInteger<{attributes(**how)}>(image, w, zx, zw)"""
    model = model_of(body, feed, weights, symbolic=True)
    compiled, text = cpu.compile(model, opt_shapes={"x": feed["x"].shape})
    assert ("depthwise" if name == "depthwise" else f"conv_{cpu.bytes_kernel()}") in calls(text)
    w = weights["w"].astype(int) - weights["zw"].reshape(-1, 1, 1, 1)
    for batch, height, width in [(1, 1, 2), (2, 11, 13)]:
        x = codes(rng, dtype, batch, channels, height, width)
        feed["x"] = x.transpose(order)
        expected = convolve(x.astype(int) - feed["zx"], w, **how)
        np.testing.assert_array_equal(compiled.run(feed)["y"], expected)


@pytest.mark.parametrize(
    ("dtype", "filters", "groups"), [("uint8", (40, 21, 3, 3), 1), ("int8", (18, 1800, 3, 3), 2)]
)
def test_winograd_is_exact(dtype, filters, groups, cpu, rng):
    if LEVELS.index(cpu.tiles) >= LEVELS.index("x86-64-v4-vnni"):
        pytest.skip("with VNNI the direct way is faster")
    how = {"pads": (1, 2, 1, 0), "groups": groups}
    weights = {"w": codes(rng, "int8", *filters), "z": codes(rng, dtype)}
    weights["w"][0] = -128
    likely = (1, filters[1] * groups, 20, 20)
    body = f"y = ConvInteger<{attributes(**how)}>(x, w, z)"
    model = model_of(body, {"x": np.zeros(likely, dtype)}, weights, symbolic=True)
    compiled, text = cpu.compile(model, opt_shapes={"x": likely})
    assert "winograd_int8" in calls(text)
    for batch, height, width in [(1, 1, 1), (0, 4, 4), (2, 7, 10), (1, 12, 13)]:
        x = codes(rng, dtype, batch, likely[1], height, width)
        x[:, :, :4, :4] = 255 if dtype == "uint8" else -128
        expected = convolve(x.astype(int) - weights["z"], weights["w"].astype(int), **how)
        np.testing.assert_array_equal(compiled.run({"x": x})["y"], expected)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_halves(precision, cpu, rng):
    halves = functools.partial(normal, rng, ml_dtypes.bfloat16 if precision == "bf16" else "f2")

    how = {"stride": 2, "pads": (1, 1, 1, 1)}
    weights = {"w": halves(35, 5, 3, 3), "b": halves(67, 41)}
    body = f"y0 = Conv<{attributes(**how)}>(x, w)  y1 = MatMul(a, b)  y2 = MatMul(a, c)"
    feed = {"x": halves(2, 5, 9, 14), "a": halves(37, 67), "c": halves(67, 19)}
    model = model_of(body, feed, weights, symbolic=True)
    shapes = {name: array.shape for name, array in feed.items()}
    compiled, text = cpu.compile(model, precision=precision, opt_shapes=shapes)
    kind = "amx" if precision == "bf16" and cpu.tiles.endswith("amx") else "half"
    assert [call for call in calls(text) if call != "map"] == [
        f"{product}_{kind}" for product in ("conv", "matmul", "matmul")
    ]
    feed["a"][3, -1] = np.nan  # It must reach no other row.
    a = feed["a"].astype(float)
    expected = [
        convolve(feed["x"].astype(float), weights["w"], **how),
        a @ weights["b"],
        a @ feed["c"],
    ]
    for got, wanted in zip(compiled.run(feed).values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5)


@pytest.mark.parametrize("half", [ml_dtypes.bfloat16, np.float16])
def test_large_halves_take_the_ways_of_f32_without_amx(half, rng, tmp_path):
    cpu = Cpu("x86-64-v3", "x86-64", tmp_path)
    weights = {"w": normal(rng, half, 32, 32, 3, 3), "b": normal(rng, half, 67, 41)}
    feed = {"x": normal(rng, half, 1, 32, 41, 43), "a": normal(rng, half, 2003, 67)}
    model = model_of("y0 = Conv(x, w)  y1 = MatMul(a, b)", feed, weights)
    compiled, text = cpu.compile(model, precision="fp16" if half is np.float16 else "bf16")
    assert "winograd" in " ".join(calls(text)) and "shared wide" in text
    got = compiled.run(feed)
    np.testing.assert_allclose(
        got["y0"], convolve(feed["x"].astype(float), weights["w"]), atol=1e-3
    )
    np.testing.assert_allclose(got["y1"], feed["a"].astype(float) @ weights["b"], atol=2e-5)


@pytest.mark.parametrize(("depth", "width"), [(64, 64), (23, 41)])
def test_attention_in_tiles(depth, width, cpu, rng):
    if not cpu.tiles.endswith("amx"):
        pytest.skip("only AMX has such a kernel")
    halves = functools.partial(normal, rng, ml_dtypes.bfloat16)
    text = f"""graph(%q: f32[b, s, {depth}], %k: f32[b, t, {depth}], %v: f32[b, t, {width}],
                     %bias: f32[b, s, t]) {{
      %y = attention(%q, %k, %v, %bias) scale=0.125 guarded=true
      return y = %y
    }}"""
    options = {"precision": "bf16", "opt_shapes": {"q": (2, 70, depth)}}
    module = ir.lower(ir.parse(text), target=cpu.tiles, **options)
    assert "attention_amx" in calls(str(module))
    compiled = lissom.compile(module, target=cpu.code)
    for batch, queries, keys in [(1, 1, 1), (2, 3, 0), (3, 70, 33), (2, 33, 128)]:
        q, k, v = (
            halves(batch, queries, depth),
            halves(batch, keys, depth),
            halves(batch, keys, width),
        )
        bias = np.where(rng.random((batch, queries, keys)) < 0.2, -np.inf, 0).astype(np.float32)
        bias[0, 0] = -np.inf
        weights = np.exp(q.astype(float) @ k.mT / 8 + bias)
        expected = weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-30)
        got = compiled.run({"q": q, "k": k, "v": v, "bias": bias})["y"]
        np.testing.assert_allclose(got, expected, atol=6e-3)


def rounded(name, source, scale="s", zero="z"):
    return f"""{name}_q = QuantizeLinear({source}, {scale}, {zero})
               {name} = DequantizeLinear({name}_q, {scale}, {zero})"""


def run_beside_onnx_runtime(cpu, body, feed, weights):
    model = model_of(body, feed, weights)
    compiled, text = cpu.compile(model)
    (got,) = compiled.run(feed).values()
    return got, reference_session(model).run(None, feed)[0], text


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_quantized_network_stores_only_codes(dtype, cpu, rng):
    # With powers of two as scales, floats are exact too.
    weights = {"s": np.float32(1 / 4), "t": np.float32(1 / 2), "z": np.array(101, dtype)}
    weights |= {
        "ws": (2.0 ** rng.integers(-11, -9, 24)).astype(np.float32),
        "wz": np.zeros(24, np.int8),
    }
    weights |= {"w0": codes(rng, "int8", 24, 8, 3, 3), "w1": codes(rng, "int8", 24, 24, 1, 1)}
    weights |= {
        "w2": codes(rng, "int8", 24, 48 * 9),
        "bias": codes(rng, "int8", 24).astype(np.float32) / 8,
    }
    body = f"""
        f0 = DequantizeLinear<axis=0>(w0, ws, wz)  f1 = DequantizeLinear<axis=0>(w1, ws, wz)
        f2 = DequantizeLinear<axis=0>(w2, ws, wz)  {rounded("a", "x")}
        c0 = Conv<pads=[1, 1, 1, 1]>(a, f0, bias)  r0 = Relu(c0)  {rounded("b", "r0")}
        p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)  {rounded("c", "p")}
        c1 = Conv(c, f1)  {rounded("d", "c1", "t")}  sum = Add(d, c)  {rounded("e", "sum", "t")}
        both = Concat<axis=1>(e, c)  {rounded("f", "both", "t")}
        flat = Flatten(f)  y = Gemm<transB=1>(flat, f2, bias)"""
    feed = {"x": rng.standard_normal((2, 8, 6, 7), np.float32) * 9}
    got, expected, text = run_beside_onnx_runtime(cpu, body, feed, weights)
    np.testing.assert_array_equal(got, expected)
    products = [call for call in calls(text) if call != "map"]
    assert products == [f"{kind}_{cpu.bytes_kernel()}" for kind in ("conv", "matmul", "matmul")]
    stored = re.findall(r"alloc\(\) type=(\w+)", text)
    assert set(stored[:-1]) == {"u8" if dtype == "uint8" else "i8"}


def test_any_scales_are_a_step_from_floats_at_most(own, rng):
    weights = {"w": rng.standard_normal((150, 70), np.float32), "ws": np.float32(0.021)}
    weights |= {"s": np.float32(0.037), "t": np.float32(0.31), "z": np.uint8(131)}
    body = f"""{rounded("a", "x")} {rounded("b", "w", "ws")}
               c = MatMul(a, b)  y = QuantizeLinear(c, t, z)"""
    feed = {"x": rng.standard_normal((3, 50, 150), np.float32)}
    got, expected, text = run_beside_onnx_runtime(own, body, feed, weights)
    assert f"matmul_{own.bytes_kernel()}" in calls(text)
    np.testing.assert_allclose(got.astype(int), expected, atol=1)
    assert (got != expected).mean() < 1e-3


@pytest.mark.parametrize(("depth", "axis"), [(70, 0), (40_000, 1)], ids=["scales", "overflow"])
def test_products_that_integers_cannot_do_stay_floats(depth, axis, own):
    w = np.full((depth, 3), 255, np.uint8)
    weights = {"w": w, "ws": np.linspace(1, 2, w.shape[axis], dtype=np.float32), "s": np.float32(1)}
    body = f"a = DequantizeLinear(x, s)  b = DequantizeLinear<axis={axis}>(w, ws)  y = MatMul(a, b)"
    feed = {"x": np.full((2, depth), 255, np.uint8)}
    got, expected, text = run_beside_onnx_runtime(own, body, feed, weights)
    assert "matmul" in calls(text)
    np.testing.assert_allclose(got, expected, rtol=1e-3)


def test_a_quantized_table_stays_small(own, rng):
    weights = {"w": codes(rng, "uint8", 500, 33), "s": np.float32(0.3), "z": np.uint8(7)}
    body = "table = DequantizeLinear(w, s, z)  y = Gather(table, i)"
    got, expected, text = run_beside_onnx_runtime(own, body, {"i": np.array([3, 499])}, weights)
    np.testing.assert_array_equal(got, expected)
    assert "u8[500, 33]" in text and "f32[500, 33]" not in text


@pytest.mark.skipif(not OWN.endswith("amx"), reason="this processor has no AMX")
def test_the_caller_keeps_its_tile_configuration(own, rng):
    feed = {"a": codes(rng, "uint8", 20, 64)}
    model = model_of("y = MatMulInteger(a, b)", feed, {"b": codes(rng, "int8", 64, 16)})
    compiled, text = own.compile(model)
    assert calls(text) == ["matmul_amx"]
    page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(bytes.fromhex("c4e2784907 c3 c4e2794907 c3"))  # ldtilecfg and sttilecfg of (%rdi).
    start = ctypes.addressof(ctypes.c_char.from_buffer(page))
    load, store = (ctypes.CFUNCTYPE(None, ctypes.c_char_p)(start + at) for at in (0, 6))
    one_small_tile = bytearray(64)
    one_small_tile[0], one_small_tile[16], one_small_tile[48] = 1, 32, 5
    for configuration in (bytes(one_small_tile), bytes(64)):
        load(configuration)
        compiled.run(feed)
        found = ctypes.create_string_buffer(64)
        store(found)
        assert found.raw == configuration


@pytest.mark.parametrize("target", ["x86-64-v4-vnni", "x86-64-v4-amx", "sm_90"])
def test_any_machine_compiles_for_the_others(target, rng, tmp_path):
    feed = {"x": codes(rng, "int8", 1, 16, 9, 9)}
    weights = {"w": codes(rng, "int8", 24, 16, 3, 3), "z": np.int8(3)}
    path = tmp_path / "model.onnx"
    onnx.save(model_of("y = ConvInteger<pads=[1, 1, 1, 1]>(x, w, z)", feed, weights), path)
    succeeds("compile", path, "--target", target, "-o", tmp_path / "model.lsm")
    if target in LEVELS[LEVELS.index(OWN) + 1 :]:
        with pytest.raises(lissom.Error, match=target):
            lissom.load(tmp_path / "model.lsm")
