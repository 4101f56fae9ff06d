"""Models whose regions TensorRT runs. Tests that take `double` need the stand-in, and the others
run on the real library too."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lissom
from offload_cases import WHOLE
from offload_support import assert_same_answer, profile_of
from oracle import Case, build, feed_for, reference_session
from tensorrt_double import FAMILY, FOLDER

LAYER = Case("float[n, 8] x, float[8, 5] w", "h = MatMul(x, w)  y = Relu(h)")
BATCHES = {"min_shapes": "x:2x8", "opt_shapes": "x:3x8", "max_shapes": "x:7x8"}
# TensorRT has no Det, so there is a region on each side of it.
TWO_REGIONS = Case(
    "float[n, 8] x, float[8, 4] w, float[1, 3] w2",
    "h = MatMul(x, w)  m = Reshape(h, {-1, 1, 2, 2})  d = Det(m)  y = MatMul(d, w2)",
)

BUILD_CALLS = """createInferBuilder createNetworkV2 createParser parse createBuilderConfig clearFlag
setMemoryPoolLimit createOptimizationProfile getInput getName setDimensions isValid
addOptimizationProfile buildSerializedNetwork data"""
LOAD_CALLS = """createInferRuntime deserializeCudaEngine getNbIOTensors getIOTensorName
getTensorIOMode getTensorLocation getTensorDataType"""
RTX_LOAD_CALLS = """createRuntimeConfig setExecutionContextAllocationStrategy createRuntimeCache
setRuntimeCache"""
PREPARE_CALLS = """createExecutionContext setOptimizationProfileAsync setInputShape inferShapes
getTensorShape updateDeviceMemorySizeForShapes"""


class Subject:
    """A case, compiled with TensorRT. It follows what the module logs and what Lissom warns of."""

    def __init__(self, capfd, device, case, **options):
        self.capfd, self.log = capfd, ""
        self.source = build(case)
        self.reference = reference_session(self.source)
        self.model = lissom.compile(
            self.source.SerializeToString(), device=device, offload="tensorrt", **options
        )

    def said(self, pattern):
        self.log += self.capfd.readouterr().err
        return re.findall(pattern, self.log)

    @property
    def warnings(self):
        return self.said(r"lissom: warning: (.*)")

    @property
    def taken(self):
        """Each set of shapes that an engine was made ready for."""
        return self.said(r"TensorRT: (profile \d+ takes.*)")

    @property
    def calls(self):
        """How often a region ran in an engine."""
        return self.model.statistics().library_calls

    def check(self, **feed):
        got = self.model.run(feed)
        wanted = self.reference.run(None, feed)
        for value, array in zip(self.source.graph.output, wanted, strict=True):
            np.testing.assert_allclose(got[value.name], array, rtol=1e-4, atol=1e-4, strict=True)

    def check_batches(self, *batches):
        rng = np.random.default_rng(batches)
        for batch in batches:
            self.check(x=rng.standard_normal((batch, 8), np.float32))


@pytest.fixture
def subject(library, device, capfd, monkeypatch):
    monkeypatch.setenv("LISSOM_TENSORRT_LOG", "1")
    return lambda case, **options: Subject(capfd, device, case, **options)


def test_batches_4_2_4_are_all_right(subject):
    layer = subject(LAYER, **BATCHES)
    # A GPU's second run at a shape makes a graph, and later ones replay it.
    layer.check_batches(*[4, 2, 4] * 4)
    assert layer.taken == ["profile 0 takes x[4, 8]", "profile 0 takes x[2, 8]"]
    assert layer.calls == 12 and layer.warnings == []


@pytest.mark.parametrize("name", WHOLE)
def test_each_kind_of_operator(subject, device, name):
    if device == "cpu":
        pytest.skip("test_regions.py holds these against ONNX Runtime with no GPU")
    case = WHOLE[name]
    whole = subject(case, **profile_of(build(case), case))
    for sizes in case.sizes * 2:
        feed = feed_for(whole.source, sizes, case.given)
        assert_same_answer(whole.model.run(feed), whole.source, feed, case.tolerance)
    assert whole.calls == 2 * len(case.sizes) and whole.warnings == []


def test_the_answer_comes_from_the_engine(subject, double, device):
    layer = subject(LAYER, **BATCHES)
    layer.check_batches(4, 4, 4, 4, 4)
    if device == "cpu":
        assert double.calls("enqueueV3") == ["host"] * 5
    else:
        assert set(double.calls("enqueueV3")) == {"device"} and double.count("compute") == 5
        assert double.count("capture") == (0 if FAMILY == "rtx" else 1)


def test_three_shapes_each_reach_their_selector(subject):
    layer = subject(LAYER, **BATCHES)
    assert layer.said(r'profile 0: shape of "x": (.*)') == ["min [2, 8] opt [3, 8] max [7, 8]"]
    layer.check_batches(2, 7)
    assert layer.calls == 2 and layer.warnings == []


FILLED = Case("float[1] x, int64[1] count", "ones = ConstantOfShape(count)  y = Add(ones, x)")
COUNTS = {"min_shapes": "count:2", "opt_shapes": "count:5", "max_shapes": "count:11"}


def test_three_values_each_reach_their_selector(subject):
    filled = subject(FILLED, **COUNTS)
    assert filled.said(r"profile 0: values of .*: (.*)") == ["min [2] opt [5] max [11]"]
    for count in (11, 2, 11, 11):
        filled.check(x=np.float32([count + 0.5]), count=np.int64([count]))
    assert [line.split("=")[-1] for line in filled.taken] == ["11", "2"]
    assert filled.calls == 4 and filled.warnings == []


def test_selectors_are_named_as_tensorrt_names_them(subject, double):
    subject(LAYER, **BATCHES)
    assert double.calls("setDimensions") == ["x kMIN [2, 8]", "x kOPT [3, 8]", "x kMAX [7, 8]"]
    subject(FILLED, **COUNTS)
    values = [arguments.split(" ", 1)[1] for arguments in double.calls("setShapeValuesV2")]
    assert values == ["kMIN [2]", "kOPT [5]", "kMAX [11]"]


def test_a_size_that_is_only_a_factor_is_read_on_the_device(subject):
    case = Case(
        "float[3] x, int64[1] count, float[k] other",
        "k = Shape(other)  f = Cast<to=1>(k)  s = Sigmoid(x)  y = Mul(s, f)",
    )
    scaled = subject(case, min_shapes="other:1", opt_shapes="other:2", max_shapes="other:9")
    for size in (4, 9, 4, 4):
        scaled.check(x=np.float32([1, 2, size]), count=np.int64([0]), other=np.zeros(size, "f"))
    assert len(scaled.taken) == 2 and scaled.calls == 4 and scaled.warnings == []


def test_a_region_may_have_no_inputs(subject):
    case = Case("int64[1] count", "ones = ConstantOfShape(count)  y = Exp(ones)")
    filled = subject(case, **COUNTS)
    filled.check(count=np.int64([7]))
    assert re.fullmatch(r"profile 0 takes \w+=7", *filled.taken) and filled.warnings == []


TWO_PROFILES = {
    "min_shapes": "x:1x8;x:10x8",
    "opt_shapes": "x:2x8;x:16x8",
    "max_shapes": "x:4x8;x:33x8",
}


def test_each_shape_goes_to_its_profile(subject):
    layer = subject(LAYER, **TWO_PROFILES)
    layer.check_batches(33, 4, 10, 33, 33)
    assert [line.split()[1] for line in layer.taken] == ["1", "0", "1"]
    assert layer.calls == 5 and layer.warnings == []


def test_shapes_outside_all_profiles_run_on_our_kernels_with_one_warning(subject):
    layer = subject(LAYER, **TWO_PROFILES)
    layer.check_batches(5, 4, 34, 5, 0, 4)
    assert layer.taken == ["profile 0 takes x[4, 8]"] and layer.calls == 2
    (warning,) = layer.warnings
    assert "outside all profiles" in warning and '"x" is 5x8' in warning


def test_an_empty_batch(subject):
    layer = subject(LAYER, **BATCHES | {"min_shapes": "x:0x8"})
    layer.check_batches(0, 3, 0)
    assert "profile 0 takes x[3, 8]" in layer.taken and layer.warnings == []


def test_arrays_may_start_anywhere(subject):
    layer = subject(LAYER, **BATCHES)
    numbers = np.random.default_rng(0).standard_normal(200, np.float32)
    for start in (0, 1, 4, 16, 64):
        layer.check(x=numbers[start : start + 24].reshape(3, 8))
    assert layer.calls == 5 and layer.warnings == []


def test_a_frameworks_tensors_and_stream(subject, device):
    if device == "cpu":
        pytest.skip("only a GPU has streams")
    torch = pytest.importorskip("torch")
    layer = subject(LAYER, **BATCHES)
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
        with torch.cuda.stream(stream):
            numbers = torch.randn(200, device="cuda")
            inputs = [numbers[i : i + 24].reshape(3, 8) for i in (0, 1, 4, 64, 0, 128)]
            outputs = [layer.model.run({"x": x})["y"] for x in inputs]
            for x, y in zip(inputs, outputs, strict=True):
                (wanted,) = layer.reference.run(None, {"x": x.cpu().numpy()})
                np.testing.assert_allclose(torch.from_dlpack(y).cpu(), wanted, atol=1e-4)
    assert layer.calls == 12 and layer.warnings == []


def test_threads_share_an_engine(subject):
    layer = subject(LAYER, **BATCHES)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda first: layer.check_batches(*[first, 2, 7] * 10), range(3, 7)))
    assert layer.calls == 120 and layer.warnings == []


def test_many_shapes_keep_a_bounded_number_of_contexts(subject, double):
    before = double.live_objects()
    layer = subject(LAYER, **BATCHES | {"max_shapes": "x:400x8"})
    layer.check_batches(*range(2, 400), 2)
    assert len(layer.taken) == 399 and double.live_objects() - before < 300


def test_a_saved_model_holds_its_engines(subject, tmp_path):
    two = subject(TWO_REGIONS, **BATCHES)
    two.model.save(tmp_path / "model.lsm")
    two.model = lissom.load(tmp_path / "model.lsm")
    two.check_batches(5, 5, 5)
    assert two.calls == 6 and two.warnings == []


def test_one_builder_serves_all_regions_and_all_is_deleted(subject, double):
    before = double.live_objects()
    two = subject(TWO_REGIONS, **BATCHES)
    two.check_batches(3, 3, 3)
    assert (double.count("createInferBuilder"), double.count("buildSerializedNetwork")) == (1, 2)
    assert double.live_objects() > before
    del two
    assert double.live_objects() == before


def test_the_workspace_and_tf32_reach_the_builder(subject, double, device):
    subject(LAYER, workspace="3M", **BATCHES)
    assert double.calls("setMemoryPoolLimit") == [str(3 << 20)]
    assert double.calls("clearFlag") == ["kTF32"]
    if device == "cuda":
        subject(LAYER, precision="tf32", **BATCHES)
        assert double.count("clearFlag") == double.count("setMemoryPoolLimit") == 1


@pytest.mark.parametrize(
    "call",
    f"{BUILD_CALLS} {LOAD_CALLS} {PREPARE_CALLS} {RTX_LOAD_CALLS * (FAMILY == 'rtx')}".split(),
)
def test_after_a_failure_our_kernels_run_with_one_warning(subject, double, call):
    before = double.live_objects()
    double.fail(call)
    two = subject(TWO_REGIONS, workspace="1M", **TWO_PROFILES)
    two.check_batches(12, 11, 12)
    (warning,) = two.warnings
    assert f"TensorRT's {call} failed" in warning and "the test made this fail" in warning
    assert "misleads" not in warning and double.count("enqueueV3") == 0
    del two
    assert double.live_objects() == before


@pytest.mark.parametrize("call", ["setShapeValuesV2", "getShapeValuesV2", "setTensorAddress"])
def test_a_failure_with_values_falls_back_too(subject, double, call):
    double.fail(call)
    filled = subject(FILLED, **COUNTS)
    filled.check(x=np.float32([1.5]), count=np.int64([3]))
    (warning,) = filled.warnings
    assert call in warning and double.count("enqueueV3") == 0


def test_a_profile_that_does_not_read_back_is_not_used(subject, double):
    double.fail("getDimensions")
    layer = subject(LAYER, **BATCHES)
    layer.check_batches(3)
    (warning,) = layer.warnings
    assert 'the bound [2, 8] of "x"' in warning and double.count("buildSerializedNetwork") == 0


@pytest.mark.parametrize("call", ["setTensorAddress", "setDeviceMemoryV2", "enqueueV3"])
def test_a_failure_to_enqueue_fails_that_run_alone(subject, double, call):
    layer = subject(LAYER, **BATCHES)
    double.fail(call)
    with pytest.raises(lissom.Error, match=f"region 0: TensorRT's {call} failed"):
        layer.check_batches(3)
    double.fail("")
    layer.check_batches(3, 3, 3)
    assert len(layer.taken) == 1 and layer.warnings == []


def test_an_engine_that_cannot_be_captured_runs_without_a_graph(subject, double):
    double.fail("capture")
    layer = subject(LAYER, **BATCHES)
    layer.check_batches(3, 3, 3, 3)
    assert double.count("enqueueV3") - double.count("capture") == 4 and layer.warnings == []


def test_engines_are_cached_under_all_that_shapes_them(subject, double, monkeypatch, tmp_path):
    monkeypatch.setenv("LISSOM_CACHE_MB", "64")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def builds(case=LAYER, **options):
        before = double.count("createInferBuilder")
        layer = subject(case, **BATCHES | options)
        layer.check_batches(3)
        assert len(layer.taken) == 1 and layer.warnings == []
        return double.count("createInferBuilder") > before

    assert builds() and not builds()
    (file,) = tmp_path.glob("lissom/*.engine")
    for damaged in (file.read_bytes()[:-1], b""):
        file.unlink()
        file.write_bytes(damaged)
        assert builds() and not builds()
    changes = [{"workspace": "1M"}, {"min_shapes": "x:1x8"}, {"opt_shapes": "x:4x8"}]
    changes += [{"max_shapes": "x:8x8"}, {"case": LAYER._replace(body="y = MatMul(x, w)")}]
    for change in changes:
        assert builds(**change) and not builds(**change)
    assert builds(cache=False)


def passes_in_a_process(selection, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    command += ["-k", f"({selection}) and not test_the_same"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_same_with_the_module_for_rtx(double):
    assert " passed" in passes_in_a_process("not cached", LISSOM_TEST_TENSORRT="rtx")


def test_the_same_on_the_stand_in_for_cudas_driver(double):
    """It has device pointers, streams and graphs. These tests need none of our kernels."""
    names = """4_2_4 comes_from values_each factor no_inputs its_profile anywhere threads bounded
    to_enqueue be_captured"""
    folders = f"{FOLDER.parents[1] / 'fake_cuda'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    selection = f"cuda and ({' or '.join(names.split())})"
    assert "13 passed" in passes_in_a_process(selection, LD_LIBRARY_PATH=folders)
