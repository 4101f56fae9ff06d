"""Lissom inside ONNX Runtime: what it takes of a model, and how that runs."""

import concurrent.futures
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

import lissom
import onnxruntime_ep_lissom
import plugin
from application import InBothLanguages
from conftest import needs_gpu
from oracle import AWKWARD, WITH_ZEROS, Case, build, feed_for, normal, reference_session

LAYER = Case(
    "float[n, a, 8] x, float[8, 16] w1, float[16] w2",
    "p = MatMul(x, w1)  s = Add(p, w2)  y0 = Tanh(s)  y1 = Shape(s)",
)

needs_captures = pytest.mark.skipif(
    not plugin.PASSES_CAPTURES, reason="this ONNX Runtime gives a fused node no captured values"
)


def with_ml(model):
    """Lissom has none of these operators."""
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    return model


def compare(session, model, sizes=AWKWARD, given=None):
    reference = reference_session(model)
    for each in sizes:
        feed = feed_for(model, each, given)
        for ours, theirs in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def run_python(script, cwd=None, **variables):
    env = os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_module_follows_the_convention():
    assert onnxruntime_ep_lissom.get_ep_names() == ["LissomExecutionProvider"]
    library = onnxruntime_ep_lissom.get_library_path()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    assert listing.split() == ["CreateEpFactories", "ReleaseEpFactory"]


def test_the_devices_are_cudas_and_the_cpu():
    gpus = [device.id for device in lissom.devices() if device.id.startswith("cuda")]
    assert list(plugin.devices()) == [*gpus, "cpu"]


def test_no_gpu_is_a_line_in_the_log():
    script = (
        "import onnxruntime, plugin; onnxruntime.set_default_logger_severity(1);"
        "print(*plugin.devices())"
    )
    done = run_python(script, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "cpu\n"
    assert "so Lissom offers only the CPU" in done.stderr


def test_a_model_is_one_node_that_compiles_once(device, capfd):
    model, settings = build(LAYER), plugin.session_options(device)
    settings.log_severity_level = 1
    session = plugin.start(model, settings)
    assert len(plugin.regions(session)) == 1
    assert capfd.readouterr().err.count("Lissom compiled") == 1
    compare(session, model, WITH_ZEROS)
    assert "Lissom compiled" not in capfd.readouterr().err


@pytest.mark.skipif(plugin.HOST < (1, 25), reason="this ONNX Runtime finds no plugin by its name")
def test_the_name_alone_takes_the_first_device():
    first, model = next(iter(plugin.devices())), build(LAYER)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=[(plugin.NAME, {"device": first})]
    )
    session.disable_fallback()
    assert session.get_providers()[0] == plugin.NAME
    compare(session, model)


def test_the_manuals_lines_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "onnxruntime.md").read_text()
    check = "assert session.get_providers()[0] == lissom_ep.get_ep_name(); print(outputs[1])\n"
    lines = check.join([*re.findall(r"^```python\n(.*?)^```", page, re.M | re.S), ""])
    feed = "import numpy; feed = {'x': numpy.ones((2, 3, 8), 'f')}\n"
    onnx.save(build(LAYER), tmp_path / "model.onnx")
    assert run_python(feed + lines, cwd=tmp_path).stdout == "[ 2  3 16]\n" * 2


def test_from_cpp(device, tmp_path):
    model = build(LAYER)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    model, both = build(LAYER), InBothLanguages(tmp_path / "m.onnx", device)
    for sizes in WITH_ZEROS:
        feed = feed_for(model, sizes)
        expected = reference_session(model).run(None, feed)[0]
        np.testing.assert_allclose(both.run(feed)["y0"], expected, atol=1e-5, strict=True)


def test_an_operator_in_the_middle_is_left_to_onnx_runtime(device, capfd):
    body = """p = MatMul(x, w)  r = Relu(p)
              m = ai.onnx.ml.Scaler<offset = [0.5], scale = [3.0]>(r)
              t = Tanh(m)  y = Add(t, p)"""
    model = with_ml(build(Case("float[a, 8] x, float[8, 8] w", body)))
    session = plugin.session(model, device, fallback=True)
    assert plugin.regions(session) == [["MatMul", "Relu"], ["Add", "Tanh"]]
    assert plugin.left(session) == ["Scaler"]
    assert 'node "m" (Scaler): Lissom has no ai.onnx.ml.Scaler' in capfd.readouterr().err
    compare(session, model)
    with pytest.raises(Fail, match="fallback"):
        plugin.session(model, device)


@pytest.mark.parametrize("seed", range(8))
def test_regions_form_no_cycle(seed, device):
    rng, names, lines = np.random.default_rng(seed), ["x"], []
    for i in range(20):
        first, second = rng.choice(names[-4:], 2)
        call = [f"Add({first}, {second})", f"Tanh({first})", f"Max({first}, {second})"]
        names.append(f"y{i}")
        lines.append(f"y{i} = {rng.choice(call)}")
    model = build(Case("float[a, b] x", "\n".join(lines)))
    settings = plugin.session_options(device, {"op_types_to_exclude": "Max"}, fallback=True)
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if seed % 2:
        settings.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    session = plugin.start(model, settings)
    assert plugin.left(session) == ["Max"] * sum("Max" in line for line in lines)
    compare(session, model)


def test_a_node_that_cannot_be_imported_is_left_alone(device, capfd):
    body = """t = Tanh(x)
              c = com.microsoft.Attention<num_heads = 2, past_present_share_buffer = 1>(t, w1, w2)
              y = Relu(c)"""
    model = build(Case("float[n, a, 4] x, float[4, 12] w1, float[12] w2", body))
    with pytest.raises(lissom.Error, match="supported only as 0"):
        lissom.compile(model.SerializeToString())
    session = plugin.session(model, device, fallback=True)
    assert plugin.regions(session) == [["Tanh"], ["Relu"]]
    assert 'node "c" (Attention)' in capfd.readouterr().err
    compare(session, model)


def test_quantised_weights_stay_in_their_users_region(device):
    body = """t = Tanh(x)  m = Neg(t)  k = DequantizeLinear(w, {0.5})  y = MatMul(m, k)"""
    model = build(Case("float[a, 8] x, int8[8, 8] w", body))
    session = plugin.session(model, device, {"op_types_to_exclude": "Neg"}, fallback=True)
    assert plugin.regions(session) == [["Tanh"], ["DequantizeLinear", "MatMul"]]
    compare(session, model)


BRANCHES = Case(
    "float[a, 8] x, float[a, 8] z, bool c, float[8, 8] w",
    """t = Tanh(x)
       y = If(c) <then_branch = g1 () => (float[a, 8] r1) { p = MatMul(t, w)  r1 = Add(p, z) },
                  else_branch = g2 () => (float[a, 8] r2) { r2 = Sub(z, t) }>""",
    given=lambda n, a, b: {"c": np.array(n == 2)},
)


@needs_captures
def test_control_flow_is_compiled_whole(device):
    model = build(BRANCHES)
    session = plugin.session(model, device)
    assert plugin.regions(session) == [["If", "Tanh"]]
    compare(session, model, given=BRANCHES.given)


def test_the_bodies_of_a_node_that_is_left_are_compiled(device):
    model = build(BRANCHES)
    options = {"op_types_to_exclude": "If"} if plugin.PASSES_CAPTURES else {}
    session = plugin.session(model, device, options, fallback=True)
    assert plugin.left(session) == ["If"]
    assert len(plugin.regions(session)) == 3
    compare(session, model, given=BRANCHES.given)


def test_sequences_stay_inside_a_region_or_outside(device):
    body = """t = Tanh(x)  s = SequenceConstruct(t, x)  y0 = ConcatFromSequence<axis = 0>(s)"""
    model = build(Case("float[a, 8] x", body))
    compare(plugin.session(model, device), model)

    model.graph.output.add(name="s")
    session = plugin.session(model, device, fallback=True)
    assert plugin.regions(session) == [["Tanh"]]
    compare(session, model)


def test_strings_pass_on_the_cpu(device):
    model = build(Case("string[a] x", "y0 = StringConcat(x, x)  y1 = Equal(x, y0)"))
    session = plugin.session(model, device, fallback=device != "cpu")
    for words in [["", "ß", "two words"], []]:
        doubled, is_empty = session.run(None, {"x": np.array(words, object)})
        assert list(doubled) == [word + word for word in words]
        assert list(is_empty) == [not word for word in words]


@pytest.mark.parametrize("excluded", ["QuantizeLinear", "DequantizeLinear"])
def test_packed_numbers_cross_a_regions_border(excluded, device):
    body = """q = QuantizeLinear<output_dtype = 22>(x, {0.25})  y = DequantizeLinear(q, {0.5})"""
    model = build(Case("float[a, b] x", body, opset=21))
    session = plugin.session(model, device, {"op_types_to_exclude": excluded}, fallback=True)
    # ONNX Runtime has no node that copies them to or from a GPU.
    both = ["DequantizeLinear", "QuantizeLinear"]
    assert plugin.left(session) == ([excluded] if device == "cpu" else both)
    compare(session, model)


@pytest.mark.parametrize("name", ["INT4", "UINT2", "INT2"])
def test_packed_inputs_and_outputs(name, device):
    number = getattr(onnx.TensorProto, name)
    model = build(Case("float[a] x", f"y = Cast<to = {number}>(x)", opset=25))
    back = build(Case("float[a] x", "y = Cast<to = 1>(x)", opset=25))
    back.graph.input[0].type.tensor_type.elem_type = number
    x = np.float32([1, 0, 1, 1, 0, 0, 1])
    value = onnxruntime.OrtValue.ortvalue_from_numpy(x)
    for each in (model, back):
        (value,) = plugin.session(each, device).run_with_ort_values(None, {"x": value})
    np.testing.assert_array_equal(value.numpy(), x)


def test_outputs_whose_shapes_depend_on_data(device):
    model = build(Case("float[a, b] x", "p = Greater(x, {0.0})  y = NonZero(p)"))
    compare(plugin.session(model, device), model)


def test_a_region_without_inputs(device):
    model = build(Case("", "y = RandomUniform<shape = [3, 50], low = 2.0, high = 3.0>()"))
    (y,) = plugin.session(model, device).run(None, {})
    assert y.shape == (3, 50) and 2 <= y.min() < 2.2 and 2.8 < y.max() <= 3


def test_an_initializer_can_be_overridden(device):
    model = build(Case("float[a] x, float[1] w", "y = Mul(x, w)"))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [1]))
    session, x = plugin.session(model, device), normal(5)
    default = onnx.numpy_helper.to_array(model.graph.initializer[0])
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x * default)
    np.testing.assert_array_equal(session.run(None, {"x": x, "w": np.float32([2])})[0], 2 * x)


def test_a_bad_index_fails_its_run_and_no_other(device):
    model = build(Case("int64[a] i, float[5, 3] w", "y = Gather(w, i)"))
    session = plugin.session(model, device)
    session.enable_fallback()  # It must not hide the error.
    with pytest.raises(Fail, match=r'node "y" \(Gather\).*out of range'):
        session.run(None, {"i": np.array([1, 5])})
    assert session.get_providers()[0] == plugin.NAME
    compare(session, model)


def test_threads_share_a_session(device):
    model = build(LAYER)
    session = plugin.session(model, device)
    feeds = [{"x": normal(1 + i % 3, 30 + i, 8)} for i in range(8)]
    expected = [session.run(None, feed) for feed in feeds]

    def work(i):
        for _ in range(50):
            np.testing.assert_equal(session.run(None, feeds[i]), expected[i])

    with concurrent.futures.ThreadPoolExecutor(len(feeds)) as pool:
        list(pool.map(work, range(len(feeds))))


def test_io_binding(device):
    model = build(LAYER)
    session, x = plugin.session(model, device), normal(2, 5, 8)
    y0 = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((2, 5, 16), np.float32), device, 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(x, device, 0))
    binding.bind_ortvalue_output("y0", y0)
    binding.bind_output("y1", device)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].data_ptr() == y0.data_ptr()
    np.testing.assert_equal(binding.copy_outputs_to_cpu(), session.run(None, {"x": x}))


@needs_gpu
def test_a_run_is_queued_on_the_users_stream():
    torch = pytest.importorskip("torch")
    model, stream = build(Case("float[a] x", "y = Neg(x)")), torch.cuda.Stream()
    session = plugin.session(model, "cuda", {"user_compute_stream": stream.cuda_stream})
    x, y = torch.zeros(2, 1024, device="cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [1024], x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [1024], y.data_ptr())
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    for _ in range(3):
        session.run_with_iobinding(binding)
    with torch.cuda.stream(stream):
        x.fill_(1)
        torch.cuda._sleep(400_000_000)
        x.fill_(3)
        session.run_with_iobinding(binding, options)
        assert not stream.query()
        assert y.eq(-3).all()
