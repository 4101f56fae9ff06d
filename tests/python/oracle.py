"""Builds small models from text, and holds them against ONNX Runtime."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

import lissom

# Values for the symbols n, a and b: ones, primes, and one past a vector or a tile.
AWKWARD = [(1, 1, 1), (2, 7, 17), (3, 33, 5)]
WITH_ZEROS = [*AWKWARD, (0, 3, 2), (2, 0, 3), (2, 3, 0)]
IMAGES = [(1, 7, 7), (2, 8, 13), (3, 17, 10)]


class Case(NamedTuple):
    """In ONNX's text form. Inputs named w... become weights, and values named y... are outputs.

    A list such as {1, 2} stands for a constant of that many int64s, and {1.0, 2.0} of floats.
    """

    inputs: str
    body: str
    sizes: list = AWKWARD
    opset: int = 20
    tolerance: float = 1e-4
    given: Callable | None = None  # From n, a and b to the inputs that cannot be random.


def each(*calls):
    return "".join(f"  y{i} = {call}" for i, call in enumerate(calls))


def random_array(rng, value, sizes):
    tensor = value.type.tensor_type
    shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(
        rng.integers(0, 2, shape) if dtype.kind == "b" else rng.integers(-5, 5, shape), dtype
    )


def with_outputs(model):
    """Makes outputs of the values named y..."""
    graph = model.graph
    for name in (name for node in graph.node for name in node.output if name.startswith("y")):
        graph.output.add(name=name)
    return model


def build(case):
    constants = []

    def name_constant(match):
        values = [float(v) if "." in v else int(v) for v in match[1].split(",")]
        array = np.array(values, np.float32 if "." in match[1] else np.int64)
        constants.append(onnx.numpy_helper.from_array(array, f"constant{len(constants)}"))
        return constants[-1].name

    body = re.sub(r"\{([^{}=]*)\}", name_constant, case.body)
    header = f'<ir_version: 10, opset_import: ["": {case.opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} test ({case.inputs}) => () {{ {body} }}")
    graph = model.graph
    rng = np.random.default_rng(0)
    for value in [value for value in graph.input if value.name.startswith("w")]:
        constants.append(onnx.numpy_helper.from_array(random_array(rng, value, {}), value.name))
        graph.input.remove(value)
    graph.initializer.extend(constants)
    return with_outputs(model)


def feed_for(model, sizes, given=None):
    rng = np.random.default_rng(1)
    symbols = dict(zip("nab", sizes, strict=True))
    feed = given(*sizes) if given else {}
    others = [value for value in model.graph.input if value.name not in feed]
    return feed | {value.name: random_array(rng, value, symbols) for value in others}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def compiled(case, device):
    return lissom.compile(build(case).SerializeToString(), device=device)


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def compare_with_onnx_runtime(case, device):
    model = build(case)
    reference = reference_session(model)
    ours = compiled(case, device)
    for sizes in case.sizes:
        feed = feed_for(model, sizes, case.given)
        outputs = ours.run(feed)
        for value, expected in zip(model.graph.output, reference.run(None, feed), strict=True):
            tolerance = case.tolerance if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(
                outputs[value.name],
                expected,
                rtol=tolerance,
                atol=tolerance,
                strict=True,
                err_msg=f"{value.name} at {sizes}",
            )
