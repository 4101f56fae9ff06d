"""NonMaxSuppression, Unique and Det."""

import numpy as np
import pytest

import lissom
from oracle import Case, compare_with_onnx_runtime, compiled, each, normal

BOXES = "float[n,a,4] x, float[n,3,a] s"


def test_non_max_suppression(device):
    body = "tied = Round(s)  size = Abs(x)" + each(
        "NonMaxSuppression(x, tied, {9223372036854775807}, {0.2})",
        "NonMaxSuppression<center_point_box=1>(size, s, {5}, {0.1}, {0.5})",
        "NonMaxSuppression(x, s)",
    )
    compare_with_onnx_runtime(Case(BOXES, body, [(1, 1, 0), (2, 90, 0), (1, 0, 0)]), device)


def test_boxes_and_scores_must_agree(device):
    model = compiled(Case("float[n,a,4] x, float[n,3,b] s", "y = NonMaxSuppression(x, s)"), device)
    with pytest.raises(lissom.Error, match="expected boxes"):
        model.run({"x": normal(1, 5, 4), "s": normal(1, 3, 6)})


def test_unique_items(device):
    case = Case(
        "int64[n,a] x",
        "y0, y1, y2, y3 = Unique<sorted=0>(x)  y4, y5, y6, y7 = Unique<axis=-1>(x)",
        [(1, 1, 0), (2, 90, 0)],
    )
    compare_with_onnx_runtime(case, device)


@pytest.mark.parametrize(
    ("element", "x"),
    [
        ("float", np.array([np.nan, 0.0, -np.inf, -0.0, np.nan, -2, -1], np.float32)),
        ("uint64", np.array([2**63, 1, 2**64 - 1, 1], np.uint64)),
        ("string", np.array(["pear", "", "apple", "pear", "Zoo"], object)),
    ],
)
def test_order_of_unique_elements(element, x, device):
    model = compiled(Case(f"{element}[n] x", "y0, y1, y2, y3 = Unique(x)"), device)
    for part in (x, x[:0]):
        expected = np.unique(part, return_index=True, return_inverse=True, return_counts=True)
        for actual, wanted in zip(model.run({"x": part}).values(), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_determinants(device):
    model = compiled(Case("float[n,a,b] x", "y = Det(x)"), device)
    singular = np.ones((1, 3, 3), np.float32)
    for x in (normal(3, 9, 9), normal(2, 1, 1), normal(2, 0, 0), normal(0, 2, 2), singular):
        np.testing.assert_allclose(model.run({"x": x})["y"], np.linalg.det(x), 1e-5, strict=True)
    with pytest.raises(lissom.Error, match="expected square matrices"):
        model.run({"x": normal(1, 2, 3)})


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ('external(%x, %k) function="split_into_items" sizes=[0, 0]', "length 2 cannot lose its"),
        ('external(%s) function="join_items" sizes=[0, 0] texts=["f33"]', '"f33" is no element'),
    ],
)
def test_a_bad_call_of_a_function_of_sequences_is_named(calls, message):
    source = lissom.ir.parse(f"""graph main(%x: f32[n], %k: i64[]) {{
        %s = external(%x) function="make_sequence" results=[any] pure=true
        %y = {calls} results=[any] pure=true
        return y = %y
    }}""")
    with pytest.raises(lissom.Error, match=message):
        lissom.compile(source).run({"x": normal(4), "k": np.array(2)})
