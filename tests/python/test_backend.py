import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest

import lissom.backend
import samples

CASES = ["relu", "identity_opt", "sequence_insert_at_back", "string_concat", "if", "sign_model"]


def test_the_packages_runner_drives_it(device):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        runner = onnx.backend.test.BackendTest(lissom.backend)
    names = {f"test_{case}_{device}" for case in CASES}
    kinds = runner.test_cases.values()
    result = unittest.TestResult()
    unittest.TestSuite(k(name) for k in kinds for name in names if hasattr(k, name)).run(result)
    assert result.testsRun == len(CASES)
    assert not (result.errors or result.failures or result.skipped)


def test_inputs_by_position_or_name(device):
    model = onnx.load_from_string(samples.scorer())
    inputs = samples.scorer_inputs(3)
    scores, mixed = lissom.backend.run_model(model, list(inputs.values()), device.upper())
    samples.check_scorer({"scores": scores, "mixed": mixed}, inputs)
    prepared = lissom.backend.prepare(model, device.upper())
    np.testing.assert_array_equal(prepared.run(inputs)["mixed"], mixed)
    with pytest.raises(lissom.Error, match=r"ids.*x.*given 1"):
        prepared.run(inputs["x"])


def test_run_node():
    node = onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    (y,) = lissom.backend.run_node(node, [np.arange(4), np.int64(2)], opset_version=13)
    assert list(y) == [0, 1, 2, 2]


def test_devices():
    assert lissom.backend.supports_device("CPU") and not lissom.backend.supports_device("CUDA:99")
    assert lissom.backend.supports_device("CUDA") == any(
        one.id == "cuda:0" for one in lissom.devices()
    )
