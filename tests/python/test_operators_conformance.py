"""The onnx package's node tests. Each must be answered rightly or refused, never answered wrongly.

Making all of them takes long, so only some families run unless LISSOM_ALL_NODE_TESTS is set.
"""

import importlib
import os
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_tests

import lissom

# Families in which nothing may be refused, but for the cases that REFUSED names.
FAMILIES = """
    argmax clip concat constantofshape conv convtranspose div expand flatten gather gatherelements
    gathernd gelu gemm hardsigmoid matmul mod pad pow reducemean reshape resize shape slice split
    squeeze unsqueeze where
""".split()  # noqa: SIM905
REFUSED = re.compile(
    "resize.*(antialias|exclude_outside|tf_crop|not_larger|not_smaller|downsample_scales.*corners)"
)

EXPECTATION_IS_OFF = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what hangs over the padding, which the other pooling cases do not"
    ),
    "logsoftmax_small_log_probability_float16.*expanded": (
        "it needs more than float16 between its float16 operators"
    ),
}


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        for family in FAMILIES:
            importlib.import_module(f"{node_tests.__name__}.{family}")
        required = {case.name for case in node_tests._NodeTestCases if "expanded" not in case.name}
        if os.environ.get("LISSOM_ALL_NODE_TESTS"):
            return node_tests.collect_testcases(), required
    return [case for case in node_tests._NodeTestCases if case.name in required], required


CASES, REQUIRED = collect()


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def compile_with_most_inputs(case, device):
    """The cases pass shapes and axes as inputs, where real models have constants."""
    names = [value.name for value in case.model.graph.input]
    inputs = list(zip(names, map(as_array, case.data_sets[0][0]), strict=True))
    for kept in [len(inputs), 1, 0]:
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        for name, value in inputs[kept:]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        try:
            compiled = lissom.compile(model.SerializeToString(), device=device)
            return compiled, {name: np.asarray(value) for name, value in inputs[:kept]}
        except lissom.Error as error:
            if kept == 0 or not re.search("only as a constant|follow from constants", str(error)):
                raise
    raise AssertionError("the last attempt returns or raises")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_node(case, device):
    for pattern, reason in EXPECTATION_IS_OFF.items():
        if re.search(pattern, case.name):
            pytest.skip(reason)
    try:
        compiled, feed = compile_with_most_inputs(case, device)
    except lissom.Error as error:
        assert case.name not in REQUIRED or REFUSED.search(case.name), error
        assert re.search("supported|align_corners", str(error)), error
        pytest.skip("Lissom refuses it, with an error that says why")
    outputs = compiled.run(feed)
    for value, expected in zip(case.model.graph.output, case.data_sets[0][1], strict=True):
        actual, expected = outputs[value.name], np.asarray(as_array(expected))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
            continue
        # A few units in the last place, since the cases round each step and Lissom need not.
        rounding = {"float16": 3e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 0)
        np.testing.assert_allclose(
            actual.astype(np.float64),
            expected.astype(np.float64),
            rtol=max(case.rtol, rounding),
            atol=max(case.atol, 1e-6),
        )
