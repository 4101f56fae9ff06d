"""Whole models in TensorRT or its stand-in, on the GPU if there is one."""

import onnx
import pytest
from exported import bounds_of, each_model, file_of, options_for

import accuracy
import lissom
from oracle import reference_session
from tensorrt_double import double, library  # noqa: F401 (fixtures)


@pytest.fixture
def device():
    return "cuda" if any(one.id.startswith("cuda") for one in lissom.devices()) else "cpu"


@each_model
@pytest.mark.usefixtures("library")
def test_a_suite_model_gives_its_answer_in_one_call(case, device):
    path, profile = file_of(case), options_for(bounds_of(case))
    model = lissom.compile(path, device=device, offload="tensorrt", cache=False, **profile)
    reference, limits = reference_session(onnx.load(path)), accuracy.fp32_limits(case)
    for shape in case.shapes[:2]:
        feed = case.inputs(shape)
        expected = dict(zip(case.outputs, reference.run(None, feed), strict=True))
        for _ in range(2):  # The second run is a CUDA graph's.
            for output, error in accuracy.errors(case, model.run(feed), expected).items():
                assert error < limits[output], output
    assert model.statistics().library_calls == 4
