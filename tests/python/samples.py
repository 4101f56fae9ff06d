"""Small models for the tests of what users touch."""

import numpy as np
from onnx import helper, numpy_helper, parser

_random = np.random.default_rng(1)
TABLE = _random.standard_normal((11, 5), dtype=np.float32)
WEIGHT = _random.standard_normal((5, 7), dtype=np.float32)


def from_text(graph):
    return parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + graph)


def scorer():
    """Two inputs of different types that share a size, and two outputs not in sorted order."""
    model = from_text("""
        scorer (int64[n] ids, float[n, 5] x) => (float[n, 7] scores, float[n, 5] mixed) {
            rows = Gather(table, ids)
            mixed = Add(rows, x)
            product = MatMul(mixed, weight)
            scores = Relu(product)
        }""")
    model.graph.initializer.append(numpy_helper.from_array(TABLE, "table"))
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "weight"))
    helper.set_model_props(model, {"labels": "cat, dög"})
    return model.SerializeToString()


def scorer_inputs(n, seed=0):
    random = np.random.default_rng([n, seed])
    return {"ids": random.integers(0, 11, n), "x": random.standard_normal((n, 5), dtype=np.float32)}


def check_scorer(outputs, inputs):
    mixed = TABLE[inputs["ids"]].astype(np.float64) + inputs["x"]
    expected = {"scores": np.maximum(mixed @ WEIGHT, 0), "mixed": mixed}
    assert set(outputs) == set(expected)
    for name, values in expected.items():
        assert outputs[name].shape == values.shape and outputs[name].dtype == np.float32
        np.testing.assert_allclose(outputs[name], values, rtol=1e-5, atol=1e-5)


def transposer(dtype):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = from_text("transposer (float[a, b] x) => (float[b, a] y) { y = Transpose(x) }")
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = element
    return model.SerializeToString()


def doubler_of_a_scalar():
    return from_text("doubler (float x) => (float y) { y = Add(x, x) }").SerializeToString()


def with_unknown_operators():
    model = from_text("odd (float[2] x) => (float[2] z) { y = Frobnicate(x)  z = Twiddle(y) }")
    model.graph.node[0].name, model.graph.node[1].name = "first", "second"
    return model.SerializeToString()


# File contents that are no model, and what the error must say of them.
BAD_MODELS = {
    "empty": (b"", "empty"),
    "truncated": (scorer()[:300], "truncated"),
    "text": (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX model"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not an ONNX model"),
}

_good = scorer_inputs(3)
# Inputs that the scorer refuses, and what the error must say of them.
BAD_INPUTS = {
    "name": ({"ids": _good["ids"], "z": _good["x"]}, r'no input "z".*ids.*x'),
    "missing": ({"ids": _good["ids"]}, r'"x".*missing'),
    "type": (_good | {"x": _good["x"].astype(np.float64)}, r'"x".*f32.*f64'),
    "unsupported type": (_good | {"x": _good["x"].astype(np.complex64)}, r'"x".*not supported'),
    "rank": (_good | {"x": _good["x"][0]}, r'"x".*\[n, 5\].*\[5\]'),
    "size": (_good | {"x": _good["x"][:, :4]}, r'"x".*\[n, 5\].*\[3, 4\]'),
    "shared size": (_good | {"x": _good["x"][:2]}, r'"x".*\[2, 5\]'),
    "index": (_good | {"ids": np.array([0, 11, 1])}, r"index"),
}
