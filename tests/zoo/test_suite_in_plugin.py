"""Each model of the benchmark suite is one node of ONNX Runtime, and right, from Python and C++.

LISSOM_SUITE may name a folder of the exported models.
"""

import onnxruntime
import pytest

import accuracy
import plugin
from application import InBothLanguages
from export import export
from suite import CASES
from test_stages import FOLDER


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.in_suite])
@pytest.mark.parametrize("device", plugin.devices())
def test_one_node_with_the_right_answers(name, device):
    case, path = CASES[name], FOLDER / f"{name}.onnx"
    export(case, "dynamo", path)
    ours = InBothLanguages(path, device)
    assert len(plugin.regions(ours.session)) == 1
    reference = onnxruntime.InferenceSession(path)
    limits = accuracy.fp32_limits(case)
    for shape in case.shapes:
        feed = case.inputs(shape)
        errors = accuracy.errors(case, ours.run(feed), plugin.run(reference, feed))
        print(f"\n  {shape}: {max(errors.values()):.1e}", end="")
        assert all(error <= limits[output] for output, error in errors.items()), errors
