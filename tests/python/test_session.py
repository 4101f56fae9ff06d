"""lissom.ort, which stands in for the module onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import lissom
import samples
from conftest import HAS_GPU
from samples import scorer_inputs


def test_inference_session_stands_in_for_onnxruntime():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = (
        engine.InferenceSession(samples.scorer(), options, providers=["CPUExecutionProvider"])
        for engine in (lissom, onnxruntime)
    )

    def description(session):
        ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
        return ports, session.get_modelmeta().custom_metadata_map, session.get_providers()

    assert description(ours) == description(theirs)
    for names in (None, [], ["mixed"], ["mixed", "scores"]):
        got, expected = (session.run(names, scorer_inputs(5)) for session in (ours, theirs))
        for a, b in zip(got, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)
    with pytest.raises(lissom.Error, match='no output "logits"'):
        ours.run(["logits"], scorer_inputs(5))


def test_a_script_for_onnxruntime_needs_one_other_import():
    def script(ort):
        ort.set_default_logger_severity(3)
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        settings.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        settings.log_severity_level = 3
        settings.enable_mem_pattern = False
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        settings.add_free_dimension_override_by_name("n", 5)
        assert "CPUExecutionProvider" in ort.get_available_providers()
        session = ort.InferenceSession(
            samples.scorer(), sess_options=settings, providers=[("CPUExecutionProvider", {})]
        )
        return session.run(["scores"], input_feed=scorer_inputs(5), run_options=ort.RunOptions())

    np.testing.assert_allclose(script(lissom.ort), script(onnxruntime), rtol=1e-5, atol=1e-5)


def test_the_first_available_provider_is_the_best_device():
    providers = lissom.ort.get_available_providers()
    assert (lissom.ort.get_device() == "GPU") == HAS_GPU == providers[0].startswith("CUDA")
    for provider in providers:
        session = lissom.InferenceSession(samples.scorer(), providers=[provider])
        assert session.get_providers() == [provider]


def test_what_is_left_out_says_what_to_use():
    with pytest.raises(lissom.Error, match="out="):
        lissom.InferenceSession(samples.scorer()).io_binding()
    with pytest.raises(AttributeError, match="DLPack"):
        lissom.ort.OrtValue.ortvalue_from_numpy(np.ones(1))
    with pytest.raises(lissom.Error, match=r"CoreML.*CPUExecutionProvider"):
        lissom.InferenceSession(samples.scorer(), providers=["CoreMLExecutionProvider"])
    for name, value in [("enable_profiling", True), ("optimized_model_filepath", "m.onnx")]:
        settings = onnxruntime.SessionOptions()
        setattr(settings, name, value)
        with pytest.raises(lissom.Error, match=name):
            lissom.InferenceSession(samples.scorer(), settings)


def test_the_tensorrt_providers_options_reach_the_compiler(monkeypatch):
    heard = {}
    monkeypatch.setattr(lissom.ort, "compile", lambda _, **options: heard.update(options))
    settings = {
        "device_id": 1,
        "trt_fp16_enable": True,
        "trt_bf16_enable": "False",
        "trt_engine_cache_path": "engines",
        "trt_profile_opt_shapes": "ids:1,ids:8,x:1x5,x:8x5",
    }
    lissom.InferenceSession("", providers=[("TensorrtExecutionProvider", settings)], cache_dir="c")
    shapes = ["ids:1,x:1x5", "ids:8,x:8x5"]
    assert heard == {
        "device": "cuda:1",
        "precision": "fp16",
        "cache_dir": "c",
        "opt_shapes": shapes,
    }
