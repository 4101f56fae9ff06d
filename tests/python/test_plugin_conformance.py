"""The onnx package's node tests through the plugin, where ONNX Runtime can load them."""

import ctypes
import os

import numpy as np
import onnx
import onnxruntime
import pytest

import conformance
import plugin
from test_conformance import FAILURES, NODES

# CI has time for a sample.
STEP = int(os.environ.get("LISSOM_PLUGIN_NODE_STEP", "10"))


def is_native(dtype):
    return np.dtype(dtype).isbuiltin == 1


def to_ort(value, port):
    """ONNX Runtime's Python package takes the types that NumPy lacks only as bytes."""
    if not isinstance(value, np.ndarray) or is_native(value.dtype) or value.dtype.kind in "OU":
        return value
    tensor = onnxruntime.OrtValue.ortvalue_from_shape_and_type(
        value.shape, port.type.tensor_type.elem_type
    )
    data = onnx.numpy_helper.from_array(value).raw_data
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor


def from_ort(tensor):
    data = ctypes.string_at(tensor.data_ptr(), tensor.tensor_size_in_bytes())
    proto = onnx.TensorProto(dims=tensor.shape(), data_type=tensor.element_type(), raw_data=data)
    return onnx.numpy_helper.to_array(proto)


def run(session, model, inputs):
    ports = conformance.required_inputs(model)
    values = map(conformance.as_value, inputs)
    feed = {port.name: to_ort(value, port) for port, value in zip(ports, values, strict=True)}
    types = [port.type.tensor_type.elem_type for port in model.graph.output]
    if all(
        not number or is_native(onnx.helper.tensor_dtype_to_np_dtype(number)) for number in types
    ):
        return session.run(None, feed)
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    feed = {name: wrap(x) if isinstance(x, np.ndarray) else x for name, x in feed.items()}
    return [from_ort(tensor) for tensor in session.run_with_ort_values(None, feed)]


def crosses_only_tensors(model, device):
    types = [port.type for port in [*model.graph.input, *model.graph.output]]
    has_strings = any(one.tensor_type.elem_type == onnx.TensorProto.STRING for one in types)
    return all(one.HasField("tensor_type") for one in types) and not (
        has_strings and device != "cpu"
    )


def check(case, session):
    for inputs, expected in case.data_sets:
        actual = run(session, case.model, inputs)
        conformance.assert_similar(actual, conformance.as_value(list(expected)), case)


def without_rewrites(settings):
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    return settings


@pytest.mark.parametrize("name", list(NODES)[::STEP])
def test_node(name, device):
    """A case passes as it does directly. Lissom runs all of it, if it is of tensors."""
    case = NODES[name]
    if reason := FAILURES.get((name, "fixed")) or (device != "cpu" and FAILURES.get((name, "gpu"))):
        pytest.skip(f"it fails without the plugin too: {reason}")
    try:
        settings = without_rewrites(plugin.session_options(device, fallback=True))
        session = plugin.start(case.model, settings)
    except Exception as error:
        if "Lissom" in str(error) or can_be_loaded(case.model):
            raise
        pytest.skip("ONNX Runtime cannot load it")
    if plugin.PASSES_CAPTURES and crosses_only_tensors(case.model, device):
        assert plugin.left(session) == []
    check(case, session)


def can_be_loaded(model):
    try:
        plugin.start(model, without_rewrites(onnxruntime.SessionOptions()))
    except Exception:
        return False
    return True
