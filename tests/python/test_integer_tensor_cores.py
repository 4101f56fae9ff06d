"""Q/DQ models on a GPU's integer tensor cores, against ONNX Runtime.

Scales are powers of two and sums are short, so floats are exact too, and results must be equal.
"""

import re
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import lissom
from conftest import needs_gpu
from graphs import model_of
from oracle import normal, reference_session
from test_cli import succeeds
from test_quantizer import error


class Case(NamedTuple):
    """In the body, [x] is x rounded to codes, and w0, w1, ... are dequantised weights."""

    body: str
    weights: list  # Their shapes.
    shapes: list  # Of x. The first one is planned for, and the sizes that differ are symbolic.
    integer_products: int = 1
    zero: np.generic = np.int8(0)
    axis: int = 0  # Of the weights' output channels.


PADDED = "pads=[1, 1, 1, 1]"
BOTTLENECK = f"""a = Conv([x], w0, b0)  b = Relu(a)  c = Conv<{PADDED}>([b], w1, b1)  d = Relu(c)
                 e = Conv([d], w2, b2)  f = Add(e, [x])  g = Relu(f)  y = Identity([g])"""
DENSE = "a = MatMul([x], w0)  b = Add(a, b0)  c = Relu(b)  y = MatMul([c], w1)"


def images(channels):
    return [(3, channels, 17, 10), (1, channels, 5, 5), (2, channels, 8, 131), (0, channels, 7, 7)]


ON_TENSOR_CORES = {
    "dense": Case(DENSE, [(80, 48), (48, 37)], [(3, 33, 80), (1, 1, 80), (7, 131, 80)], 2, axis=1),
    "many rows": Case(
        DENSE, [(256, 512), (512, 256)], [(16384, 256), (1, 256), (4099, 256)], 2, axis=1
    ),
    "long sums": Case("y = Gemm<transB=1>([x], w0, b0)", [(1000, 2048)], [(32, 2048), (5, 2048)]),
    "unsigned": Case(
        DENSE, [(80, 48), (48, 37)], [(99, 80), (1, 80), (257, 80)], 2, np.uint8(131), axis=1
    ),
    "1x1": Case("y = Conv([x], w0, b0)", [(37, 48, 1, 1)], images(48)),
    "3x3": Case(f"a = Conv<{PADDED}>([x], w0, b0)  y = Relu([a])", [(40, 16, 3, 3)], images(16)),
    "strided": Case(
        "y = Conv<strides=[2, 1], dilations=[1, 2], pads=[0, 2, 1, 1]>([x], w0)",
        [(24, 80, 2, 3)],
        images(80),
    ),
    "grouped": Case(f"y = Conv<group=2, {PADDED}>([x], w0)", [(48, 32, 3, 3)], images(64)),
    "pooled": Case(
        "a = Conv([x], w0)  b = MaxPool<kernel_shape=[3, 2]>([a])  y = Conv([b], w1)",
        [(32, 16, 1, 1), (19, 32, 1, 1)],
        images(16),
        2,
    ),
    "large bottleneck": Case(
        BOTTLENECK,
        [(64, 256, 1, 1), (64, 64, 3, 3), (256, 64, 1, 1)],
        [(8, 256, 56, 56), (3, 256, 13, 29)],
        3,
    ),
    "deep bottleneck": Case(
        BOTTLENECK,
        [(256, 1024, 1, 1), (256, 256, 3, 3), (1024, 256, 1, 1)],
        [(32, 1024, 7, 7), (1, 1024, 3, 5)],
        3,
    ),
}
IN_FLOATS = {
    "three channels": Case(
        "a = Conv([x], w0, b0)  b = Relu(a)  y = Identity([b])", [(16, 3, 3, 3)], images(3), 0
    ),
    "padding that is not 0": Case(
        f"y = Conv<{PADDED}>([x], w0)", [(16, 16, 3, 3)], images(16), 0, np.uint8(131)
    ),
}
CASES = ON_TENSOR_CORES | IN_FLOATS


def with_symbols(model, shapes):
    for axis, size in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        if len({shape[axis] for shape in shapes}) > 1:
            size.dim_param = f"x{axis}"
    return model


def build(case):
    random = np.random.default_rng(0)
    constants = {"step": np.float32(1 / 32), "zero": case.zero}
    body = ""
    for i, shape in enumerate(case.weights):
        channels = shape[case.axis]
        # So that results are about as large as inputs, and some of them are clipped.
        exponent = np.round(np.log2(74 * np.sqrt(np.prod(shape) / channels)))
        constants |= {
            f"q{i}": random.integers(-128, 128, shape, np.int8),
            f"s{i}": np.float32(2.0 ** (random.integers(-1, 2, channels) - exponent)),
            f"z{i}": np.zeros(channels, np.int8),
            f"b{i}": np.float32(random.integers(-64, 64, channels) / 64),
        }
        body += f"w{i} = DequantizeLinear<axis={case.axis}>(q{i}, s{i}, z{i})  "
    for line in case.body.replace("\n", " ").split("  "):
        for name in re.findall(r"\[([a-z])\]", line):
            if f"{name}q =" not in body:
                body += f"{name}q = QuantizeLinear({name}, step, zero)  "
                body += f"{name}r = DequantizeLinear({name}q, step, zero)  "
        body += re.sub(r"\[([a-z])\]", r"\1r", line) + "  "
    feed = {"x": np.empty(case.shapes[0], np.float32)}
    return with_symbols(model_of(body, feed, constants), case.shapes)


def spelled(shape):
    return "x:" + "x".join(map(str, shape))


def integer_layers(path, *flags):
    """The nodes whose kernels add up i32 on tensor cores."""
    text = succeeds("opt", path, "--device=cuda", *flags)
    bodies = dict(re.findall(r"^kernel (\w+)(.*?)^}", text, re.MULTILINE | re.DOTALL))
    calls = re.findall(r'kernel="(mma\w+)".* from .node "(\w+)"', text)
    return [node for kernel, node in calls if "local sums: i32" in bodies[kernel]]


def compile_and_count(path, shape, *flags):
    """The compiled model, and how many integer tensor-core kernels a run of it launches."""
    flags = (f"--opt-shapes={spelled(shape)}", *flags)
    compiled = path.with_suffix(".lsm")
    succeeds("compile", path, "--device=cuda", *flags, "-o", compiled)
    launches = succeeds("profile", compiled, "--shapes", spelled(shape), "--json")["launches"]
    # Each plan numbers its kernels anew, so they are known by their nodes.
    origins = [launch["origin"] for launch in launches if launch["kernel"].startswith("mma")]
    layers = integer_layers(path, *flags)
    return lissom.load(compiled), sum(origin.split('"')[1] in layers for origin in origins)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", CASES)
def test_products_get_integer_kernels(name, target, tmp_path):
    case = CASES[name]
    onnx.save(build(case), tmp_path / "m.onnx")
    flags = (f"--target={target}", f"--opt-shapes={spelled(case.shapes[0])}")
    assert len(integer_layers(tmp_path / "m.onnx", *flags)) == case.integer_products


def test_rounding_after_a_product_of_floats_needs_no_division(tmp_path):
    onnx.save(build(CASES["three channels"]), tmp_path / "m.onnx")
    text = succeeds("opt", tmp_path / "m.onnx", "--target=sm_90", "--stop-after=fuse")
    assert text.count("round(") == 2 and text.count("div(") == 1  # That of x.


@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_results_are_exact(name, tmp_path):
    case = CASES[name]
    model = build(case)
    onnx.save(model, tmp_path / "m.onnx")
    ours, launched = compile_and_count(tmp_path / "m.onnx", case.shapes[0])
    reference = reference_session(model)
    for shape in case.shapes:
        feed = {"x": 2 * normal(*shape)}
        (expected,) = reference.run(None, feed)
        for _ in range(2):  # The second run is a CUDA graph.
            np.testing.assert_array_equal(ours.run(feed)["y"], expected, str(shape), strict=True)
    assert launched == case.integer_products


@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("options", "products"), [({}, 4), ({"keep_fp32": "c"}, 3)])
def test_what_the_quantiser_writes(options, products, precision, tmp_path):
    body = re.sub(r"\[([a-z])\]|, b\d", r"\1", BOTTLENECK).replace("y = Identity(g)", "")
    body += "h = GlobalAveragePool(g)  i = Flatten(h)  y = Gemm<transB=1>(i, w3)"
    shapes = [(32, 96, 1, 1), (32, 32, 3, 3), (96, 32, 1, 1), (37, 96)]
    weights = {f"w{i}": normal(*shape) / 12 for i, shape in enumerate(shapes)}
    feed = {"x": normal(33, 96, 9, 13)}
    original = model_of(body, feed, weights)
    onnx.save(original, tmp_path / "m.onnx")
    written = tmp_path / "int8.onnx"
    lissom.quantize(tmp_path / "m.onnx", feed, written, **options)

    ours, launched = compile_and_count(written, feed["x"].shape, f"--precision={precision}")
    (theirs,), (expected,) = (
        reference_session(model).run(None, feed) for model in (onnx.load(written), original)
    )
    assert error(ours.run(feed)["y"], theirs) < error(theirs, expected) / 2 < 0.02
    assert launched == products
