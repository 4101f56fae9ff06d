"""RNN, GRU and LSTM. In the sizes, n is the batch and a the time."""

import numpy as np
import onnx
import pytest

import lissom
from oracle import Case, build, compare_with_onnx_runtime, feed_for

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZES = [(1, 1, 0), (4, 6, 0)]


def lengths(n, a, b):
    return {"lengths": np.array([a - 1, 0, a // 2, 1][:n], np.int32).clip(0, a)}


def layer(op, direction, attributes="", ragged=False, time="a"):
    d, width = 1 + (direction == "bidirectional"), 5 * GATES[op]
    inputs = f"""float[{time},n,3] x, float[{d},{width},3] w, float[{d},{width},5] wr,
                 float[{d},{2 * width}] wb, float[{d},n,5] h"""
    operands = "x, w, wr, wb, " + ("lengths" if ragged else '""') + ", h"
    if ragged:
        inputs += ", int32[n] lengths"
    outputs = "y, yh"
    if op == "LSTM":
        inputs += f", float[{d},n,5] c, float[{d},15] wp"
        operands += ", c, wp"
        outputs += ", yc"
    body = f'{outputs} = {op}<hidden_size=5, direction="{direction}"{attributes}>({operands})'
    return Case(inputs, body, SIZES, given=lengths if ragged else None)


def quantized(dtype, per_channel):
    def given(n, a, b):
        rng = np.random.default_rng(3)
        shape = (2, 20) if per_channel else (2,)
        zero = np.full(shape, 0 if dtype == "int8" else 120, dtype)
        feed = {"qw": (2, 3, 20), "qr": (2, 5, 20)}
        feed = {name: rng.integers(-60, 60, size) + zero.flat[0] for name, size in feed.items()}
        return {name: array.astype(dtype) for name, array in feed.items()} | {
            "scale": rng.uniform(0.01, 0.02, shape).astype(np.float32),
            "zero": zero,
            "lengths": np.maximum(lengths(n, a, b)["lengths"], 1),
        }

    shape = "2,20" if per_channel else "2"
    return Case(
        f"""float[a,n,3] x, {dtype}[2,3,20] qw, {dtype}[2,5,20] qr, float[2,40] wb,
            int32[n] lengths, float[{shape}] scale, {dtype}[{shape}] zero""",
        """y, yh, yc = com.microsoft.DynamicQuantizeLSTM<hidden_size=5, direction="bidirectional">
               (x, qw, qr, wb, lengths, "", "", "", scale, zero, scale, zero)""",
        SIZES,
        given=given,
    )


CASES = {
    "RNN": layer("RNN", "bidirectional", ', activations=["Softsign", "Relu"], clip=1.5', True),
    "GRU": layer("GRU", "reverse", ", clip=2.0"),
    "GRU that resets last": layer("GRU", "bidirectional", ", linear_before_reset=1", True),
    "GRU of one step": layer("GRU", "forward", time=1),
    "LSTM": layer("LSTM", "bidirectional"),
    "LSTM with coupled gates": layer("LSTM", "reverse", ", input_forget=1, clip=0.8", True),
    "LSTM with other activations": layer(
        "LSTM",
        "bidirectional",
        """, activations=["HardSigmoid", "ScaledTanh", "Elu", "Sigmoid", "LeakyRelu", "Affine"],
           activation_alpha=[0.3, 0.9, 0.7, 0.1, 0.05], activation_beta=[0.4, 1.2, 0.1]""",
    ),
    "quantised LSTM": quantized("uint8", per_channel=False),
    "quantised LSTM with a scale for each column": quantized("int8", per_channel=True),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


@pytest.mark.parametrize(("time", "ragged"), [(0, False), ("a", True)])
def test_an_empty_input_ends_in_zeros(time, ragged, device):
    """ONNX Runtime's GRU ends the process."""
    case = layer("GRU", "bidirectional", ragged=ragged, time=time)
    model = build(case)
    compiled = lissom.compile(model.SerializeToString(), device=device)
    outputs = compiled.run(feed_for(model, (2, 0, 0), case.given))
    assert outputs["y"].shape == (0, 2, 2, 5)
    np.testing.assert_array_equal(outputs["yh"], np.zeros((2, 2, 5), np.float32), strict=True)


def test_the_batch_may_come_first(device):
    usual = build(layer("LSTM", "bidirectional", ragged=True))
    feed = feed_for(usual, SIZES[1], lengths)
    expected = lissom.compile(usual.SerializeToString(), device=device).run(feed)

    usual.graph.node[0].attribute.append(onnx.helper.make_attribute("layout", 1))
    for value in (value for value in usual.graph.input if value.name in ("x", "h", "c")):
        sizes = value.type.tensor_type.shape.dim
        sizes.insert(0, sizes.pop(1))
        feed[value.name] = feed[value.name].swapaxes(0, 1)
    outputs = lissom.compile(usual.SerializeToString(), device=device).run(feed)
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], np.moveaxis(array, -2, 0), atol=1e-5)


@pytest.mark.parametrize("length", [-1, 7])
def test_a_length_outside_the_input_fails_the_run(length, device):
    model = build(layer("RNN", "forward", ragged=True))
    feed = feed_for(model, (1, 6, 0)) | {"lengths": np.array([length], np.int32)}
    with pytest.raises(lissom.Error, match="index"):
        lissom.compile(model.SerializeToString(), device=device).run(feed)
