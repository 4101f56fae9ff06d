"""Builds models around given arrays, for tests whose data cannot be just any."""

import numpy as np
import onnx

import lissom
from oracle import reference_session, with_outputs


def type_number(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def model_of(body, feed, weights=None, opset=21, symbolic=False):
    """The body is in ONNX's text form, and its values named y... are the outputs."""
    header = f'<ir_version: 11, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} test () => () {{ {body} }}")
    graph = model.graph
    for name, array in feed.items():
        shape = [f"{name}{axis}" for axis in range(array.ndim)] if symbolic else array.shape
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, type_number(array.dtype), shape)
        )
    for name, array in (weights or {}).items():
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return with_outputs(model)


def run(model, feed, device, **options):
    outputs = lissom.compile(model.SerializeToString(), device=device, **options).run(feed)
    return [outputs[value.name] for value in model.graph.output]


def check(device, body, feed, weights=None, tolerance=0, **how):
    """Holds the model against ONNX Runtime."""
    model = model_of(body, feed, weights, **how)
    expected = reference_session(model).run(None, feed)
    for value, got, wanted in zip(
        model.graph.output, run(model, feed, device), expected, strict=True
    ):
        np.testing.assert_allclose(
            got, wanted, rtol=0, atol=tolerance, strict=True, err_msg=value.name
        )
