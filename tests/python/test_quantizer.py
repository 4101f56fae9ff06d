"""`lissom quantize` and `lissom.quantize`, with ONNX Runtime and NumPy to judge what they write."""

import importlib.util
import os
import pty
import re
import struct
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from graphs import model_of
from offload_support import build_with_rtx, partition, run_region
from oracle import reference_session
from test_cli import COMMAND, fails_in_a_line, succeeds

RESIDUAL = """a = Conv<pads=[1, 1, 1, 1]>(x, w0, b0)  b = Relu(a)
              p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)
              c = Conv(p, w1)  d = Relu(c)  e = Conv(d, w2)  f = Add(e, p)  g = Relu(f)
              h = GlobalAveragePool(g)  i = Flatten(h)  y = Gemm<transB=1>(i, w3)"""


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


IMAGES = normal(13, 3, 10, 14)


def residual_weights():
    shapes = {"w0": (8, 3, 3, 3), "b0": (8,), "w1": (5, 8, 1, 1), "w2": (8, 5, 1, 1), "w3": (7, 8)}
    return {name: normal(*shape) / 3 for name, shape in shapes.items()}


def build(body, x, weights, opset=17):
    model = model_of(body, {"x": x}, weights, opset)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    model.ir_version = 8
    return onnx.shape_inference.infer_shapes(model)


@pytest.fixture
def quantize(tmp_path):
    """Gives the model that was written, and the report."""

    def call(model, data=IMAGES, **options):
        onnx.save(model, tmp_path / "model.onnx")
        report = lissom.quantize(tmp_path / "model.onnx", data, tmp_path / "int8.onnx", **options)
        onnx.checker.check_model(tmp_path / "int8.onnx", full_check=True)
        return onnx.load(tmp_path / "int8.onnx"), report

    return call


@pytest.fixture(scope="module")
def residual():
    return build(RESIDUAL, IMAGES, residual_weights())


def outputs_of(model, x):
    return reference_session(model).run(None, {"x": x})


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def constants_of(model):
    return {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}


def scales_of(model):
    """By the name of each activation that is quantised."""
    constants = constants_of(model)
    nodes = (node for node in model.graph.node if node.op_type == "QuantizeLinear")
    return {node.input[0]: float(constants[node.input[1]]) for node in nodes}


def in_int8(report):
    return [layer.name for layer in report.layers if layer.why_float is None]


def check_close(written, original, x, device="cpu", limit=0.05):
    """It stands for the original, and Lissom takes it as ONNX Runtime does."""
    ours = lissom.compile(written.SerializeToString(), device=device).run({"x": x}).values()
    for got, theirs, expected in zip(
        ours, outputs_of(written, x), outputs_of(original, x), strict=True
    ):
        assert 0 < error(theirs, expected) < limit
        assert error(got, theirs) < error(theirs, expected) / 2


def test_the_result_runs_everywhere_with_the_error_that_is_reported(quantize, residual, device):
    written, report = quantize(residual, batch_size=5)
    assert (report.samples, report.batches, in_int8(report)) == (13, 3, ["a", "c", "e", "y"])
    check_close(written, residual, IMAGES, device)
    (got,), (expected,) = outputs_of(written, IMAGES), outputs_of(residual, IMAGES)
    (output,) = report.outputs
    assert output.error == pytest.approx(error(got, expected), rel=0.1)
    assert output.agreement == np.mean(got.argmax(1) == expected.argmax(1))
    assert "4 of 4 layers are in INT8" in str(report)


def test_the_report_counts_one_as_one(quantize, residual):
    text = str(quantize(residual, keep_fp32="a,c,e")[1])
    assert "1 of 4 layers is in INT8" in text and "on 13 samples in 1 batch:" in text


def test_onnx_runtime_may_fuse_the_result_into_its_own_integer_kernels(quantize, residual):
    written, report = quantize(residual)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or sums may saturate.
    (got,) = onnxruntime.InferenceSession(written.SerializeToString(), options).run(
        None, {"x": IMAGES}
    )
    assert error(got, outputs_of(residual, IMAGES)[0]) < 1.5 * report.outputs[0].error


def test_the_result_is_one_region_for_tensorrt(quantize, residual, tmp_path):
    written, _ = quantize(residual, keep_fp32="a")
    report = partition(written, tmp_path / "regions")
    (region,) = report["regions"]
    assert report["left_out"] == []
    assert error(run_region(region, {"x": IMAGES})["y"], outputs_of(written, IMAGES)[0]) < 1e-3


@pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx_libs"), reason="needs TensorRT-RTX")
def test_tensorrt_rtx_builds_the_file_as_it_is(quantize, residual, tmp_path):
    """Before 1.7 it has INT8 only for matrix products."""
    written, _ = quantize(residual, keep_fp32="a,c,e")
    (region,) = partition(written, tmp_path / "regions")["regions"]
    assert build_with_rtx([region | {"path": str(tmp_path / "int8.onnx")}]) == {}


def test_codes_are_symmetric_and_each_channel_of_weights_uses_its_range(quantize, residual):
    constants = constants_of(quantize(residual)[0])
    for name, weights in residual_weights().items():
        if name.startswith("b"):
            np.testing.assert_array_equal(constants[name], weights)
            continue
        rows = weights.reshape(len(weights), -1)
        scales = np.abs(rows).max(axis=1) / 127
        np.testing.assert_array_equal(constants[f"{name}/scale"], scales, strict=True)
        codes = np.rint(rows / scales[:, None]).astype(np.int8).reshape(weights.shape)
        np.testing.assert_array_equal(constants[f"{name}/codes"], codes, strict=True)
        assert name not in constants
    zeros = [array for name, array in constants.items() if name.endswith("/zero")]
    assert zeros and all(array.dtype == np.int8 and not array.any() for array in zeros)


def stored_types(path):
    fused = succeeds("opt", path, "--stop-after", "fuse")
    return re.findall(r"alloc\(\) type=(\w+)", fused)


def test_only_codes_are_stored_and_all_products_are_of_integers(quantize, residual, tmp_path):
    written, _ = quantize(residual)
    scales = scales_of(written)
    assert set(scales) == {"x", "b", "p", "d", "g", "h", "i"}
    assert scales["b"] == scales["p"]
    *inner, last = stored_types(tmp_path / "int8.onnx")
    assert set(inner) == {"i8"} and last == "f32"
    kernels = succeeds("opt", tmp_path / "int8.onnx")
    assert len(re.findall(r"^kernel [a-z]+_(int8|vnni|amx)", kernels, re.MULTILINE)) == 4


def test_splits_concats_and_resizes_move_codes_of_one_scale(quantize, tmp_path):
    body = """a = Conv(x, w0)  s = Sigmoid(a)  b = Mul(a, s)  l, r = Split<axis=1>(b)
              c = Conv(r, w1)  d = Add(r, c)  e = Concat<axis=1>(l, r, d)
              f = Resize<mode="nearest">(e, "", twice)  y = Conv(f, w2)"""
    weights = {"w0": normal(8, 3, 1, 1), "w1": normal(4, 4, 1, 1), "w2": normal(5, 12, 1, 1)}
    model = build(body, IMAGES, weights | {"twice": np.float32([1, 1, 2, 2])})
    written, _ = quantize(model, method="minmax")
    scales = scales_of(written)
    assert set(scales) == set("xblrdef") and len({scales[name] for name in "blrdef"}) == 1
    assert set(stored_types(tmp_path / "int8.onnx")[:-1]) == {"i8"}
    check_close(written, model, IMAGES, limit=0.1)


@pytest.mark.parametrize(
    ("body", "shape", "scales"),
    [
        ("y = ConvTranspose<strides=[2, 2]>(x, w)", (3, 5, 2, 2), (5,)),
        ("y = ConvTranspose<group=3>(x, w)", (3, 2, 2, 2), ()),
        ("y = Conv<group=3>(x, w)", (6, 1, 3, 3), (6,)),
        ("y = MatMul(x, w)", (14, 5), (5,)),
        ("t = Transpose(w)  v = Identity(t)  y = MatMul(x, v)", (5, 14), (5,)),
        ("f = Flatten<axis=3>(x)  y = Gemm<alpha=0.5>(f, w)", (14, 5), (5,)),
    ],
)
def test_each_kind_of_layer(body, shape, scales, quantize):
    model = build(body, IMAGES, {"w": normal(*shape)})
    written, report = quantize(model)
    assert in_int8(report) == ["y"]
    constants = constants_of(written)
    assert "w" not in constants
    assert [each.shape for name, each in constants.items() if re.match("[vw]/scale", name)] == [
        scales
    ]
    check_close(written, model, IMAGES)


def test_methods_choose_the_ranges_that_numpy_does(quantize):
    x = normal(40, 500)
    x[3, 7] = -40
    model = build("y = MatMul(x, w)", x, {"w": normal(500, 3)})

    def range_by(**options):
        return 127 * scales_of(quantize(model, np.array_split(x, 7), **options)[0])["x"]

    assert range_by(method="minmax") == pytest.approx(40)
    assert range_by(percentile=99) == pytest.approx(np.percentile(np.abs(x), 99), rel=0.005)
    assert 3 < range_by(method="entropy") < 10


def test_dead_channels_and_tensors_keep_their_bias(quantize):
    weights = residual_weights()
    weights["w0"][0], weights["w0"][1], weights["b0"][:2] = 0, 1e-30, 2
    weights["w1"][:] = 0
    model = build(RESIDUAL, IMAGES, weights)
    written, _ = quantize(model)
    check_close(written, model, IMAGES)
    constants = constants_of(written)
    in_steps = constants["b0"] / constants["w0/scale"] / constants["x/scale"]
    assert np.abs(in_steps).max() < 2**31


@pytest.fixture(scope="module")
def fragile():
    """One channel into the layer b is 300 times as large as the others, and counts no more."""
    weights = {f"w{i}": normal(16, 16, seed=i) / 4 for i in range(4)}
    weights["w0"][:, 0] *= 300
    weights["w1"][0] /= 300
    body = "a = MatMul(x, w0)  b = MatMul(a, w1)  c = MatMul(b, w2)  y = MatMul(c, w3)"
    return build(body, normal(1, 16), weights)


ROWS = normal(101, 16)


def test_sensitivity_is_the_error_with_one_layer_alone(quantize, fragile):
    _, report = quantize(fragile, ROWS, sensitivity=True)
    assert len(in_int8(report)) == 4
    for layer in report.layers[:2]:
        others = [other.name for other in report.layers if other != layer]
        alone, _ = quantize(fragile, ROWS, keep_fp32=others)
        measured = error(*(outputs_of(each, ROWS)[0] for each in (alone, fragile)))
        assert layer.sensitivity == pytest.approx(measured, rel=0.02)


@pytest.mark.parametrize("choice", [{"max_error": 0.05}, {"keep_worst": 1}, {"keep_fp32": "[b]*"}])
def test_the_worst_layer_stays_in_floats(choice, quantize, fragile):
    written, report = quantize(fragile, ROWS, batch_size=8, **choice)
    assert in_int8(report) == ["a", "c", "y"] and set(scales_of(written)) == {"x", "b", "c"}
    check_close(written, fragile, ROWS)
    assert report.outputs[0].error < 0.05


def test_budgets_that_need_nothing_and_that_nothing_meets(quantize, fragile, tmp_path):
    with pytest.raises(lissom.Error, match="even the least sensitive layer"):
        quantize(fragile, ROWS, max_error=1e-4)
    assert not (tmp_path / "int8.onnx").exists()
    _, report = quantize(fragile, ROWS, max_error=1)
    assert len(in_int8(report)) == 4 and report.outputs[0].error > 0.3


def test_all_else_in_the_file_survives(tmp_path):
    """A subgraph that reads a weight and an activation, external data, and weights as inputs."""
    body = """a = MatMul(x, w)  t = Transpose(a)  m = MatMul(a, t)  c = Constant<value=bool {1}>()
              y0 = If(c) <then_branch = g () => (float[n, 16] r) { r = MatMul(a, w) },
                          else_branch = h () => (float[n, 16] r) { r = Neg(a) }>
              y1 = ArgMax<axis=1>(m)"""
    model = build(body, ROWS, {"w": normal(16, 16)})
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [16, 16]))
    model.doc_string, model.graph.node[0].doc_string = "of the model", "of the node"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    expected = outputs_of(model, ROWS)
    (tmp_path / "elsewhere").mkdir()
    source = tmp_path / "elsewhere" / "model.onnx"
    onnx.save(model, source, save_as_external_data=True, size_threshold=0)

    report = lissom.quantize(source, {"x": ROWS}, tmp_path / "int8.onnx")
    assert [layer.why_float for layer in report.layers] == [None, "its second factor is computed"]
    written = onnx.load(tmp_path / "int8.onnx", load_external_data=False)
    onnx.checker.check_model(written, full_check=True)
    for field in ("doc_string", "metadata_props", "ir_version"):
        assert getattr(written, field) == getattr(model, field)
    assert written.graph.output == model.graph.output
    assert [value.name for value in written.graph.input] == ["x"]
    assert "of the node" in [node.doc_string for node in written.graph.node]
    got = outputs_of(written, ROWS)
    assert 0 < error(got[0], expected[0]) < 0.03
    assert report.outputs[1].error == pytest.approx(np.mean(got[1] != expected[1]), abs=0.011)


def test_opsets_11_and_12_are_brought_up_to_13(quantize):
    body = """a = MatMul(x, w)  l, r = Split<axis=3, split=[2, 3]>(a)  y0 = Softmax<axis=2>(l)
              y1 = Softmax<axis=3>(r)  y2 = LogSoftmax(r)  s = ReduceSum<axes=[1]>(r)
              t = Squeeze<axes=[1]>(s)  u = Unsqueeze<axes=[-1]>(t)  y3 = Dropout<ratio=0.5>(u)"""
    model = build(body, IMAGES, {"w": normal(14, 5) / 4}, opset=11)
    written, _ = quantize(model)
    assert [each.version for each in written.opset_import if not each.domain] == [13]
    assert [node.op_type for node in written.graph.node].count("Flatten") == 2
    check_close(written, model, IMAGES)
    with pytest.raises(lissom.Error, match=r"model\.onnx: it has opset 10.*convert_version"):
        quantize(build("y = MatMul(x, w)", IMAGES, {"w": normal(14, 5)}, opset=10))


def test_a_table_has_every_activation_and_gives_the_same_model(quantize, residual, tmp_path):
    table = tmp_path / "table.txt"
    written, _ = quantize(residual, method="minmax", write_table=table)
    header, *lines = table.read_text().splitlines()
    assert re.fullmatch(r"TRT-\d+-EntropyCalibration2", header)
    entries = dict(line.split(": ") for line in lines)
    assert set(entries) == set("xabpcdefghiy")
    (scale,) = struct.unpack(">f", bytes.fromhex(entries["y"]))
    assert 127 * scale == pytest.approx(np.abs(outputs_of(residual, IMAGES)[0]).max(), rel=1e-5)

    typed = [f" {name}\t:{digits.upper()} " for name, digits in entries.items()]
    others = ["(Unnamed Layer* 4) [Shuffle]_output: 7f800000", "unused:0: 0"]
    for text in (
        table.read_text(),
        "\ufeff" + "\r\n".join(["TRT-8601-MinMaxCalibration ", "", *typed, *typed, *others]),
    ):
        table.write_bytes(text.encode())
        again, report = quantize(residual, None, read_table=table)
        assert again == written and (report.method, report.outputs) == ("table", ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("x: 3c010204", "line 1: not a TensorRT calibration table"),
        ("TRT-8601-MinMaxCalibration\n\nx: 0.0078", 'line 3: "0.0078" is not a scale'),
        ("TRT-8601-MinMaxCalibration\nx: 3c0102", 'line 2: "3c0102" is not a scale'),
        ("TRT-8601-MinMaxCalibration\nx 3c010204", "line 2: expected NAME: SCALE"),
        ("TRT-8601-MinMaxCalibration\nx: 3c010204\nx: 3c010205", 'line 3: "x" has another scale'),
        ("TRT-8601-MinMaxCalibration\nx: 7f800000", '"x" has the scale inf'),
        ("TRT-8601-MinMaxCalibration\nx: 3c010204", 'it has no scale for "p", which the layer "c"'),
    ],
)
def test_bad_tables(text, cause, quantize, residual, tmp_path):
    (tmp_path / "table.txt").write_text(text)
    with pytest.raises(lissom.Error, match=re.escape(f"table.txt: {cause}")):
        quantize(residual, None, read_table=tmp_path / "table.txt")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([], {}, "nothing to calibrate with"),
        (IMAGES[:0], {}, "the batches hold no samples"),
        ("samples", {}, "must hold arrays"),
        ([IMAGES, IMAGES[0]], {}, 'batch 1: input "x" must be f32[n, 3, 10, 14], got f32[3, 10'),
        (IMAGES.astype(np.float64), {}, "got f64[13"),
        (IMAGES[..., :5], {}, "batch 0: input"),
        ([(IMAGES, 3)], {}, "batch 0: it must be an array"),
        ({"image": IMAGES}, {}, 'the model has no input "image"'),
        ([IMAGES, IMAGES * np.nan], {}, 'batch 1: "x" has a NaN'),
        (IMAGES, {"method": "best"}, 'unknown method "best"'),
        (IMAGES, {"percentile": 0.9999}, "percentile must be from 50 to 100"),
        (IMAGES, {"method": "minmax", "percentile": 99}, "takes no percentile"),
        (IMAGES, {"max_error": 5}, "such as 0.05 for 5%"),
        (IMAGES, {"max_error": 0.1, "keep_worst": 1}, "not both"),
        (IMAGES, {"keep_worst": 4}, "only 4 layers"),
        (IMAGES, {"keep_fp32": "b"}, '"b" names no convolution'),
        (IMAGES, {"keep_fp32": "*"}, "none of its layers can be quantised"),
        (IMAGES, {"precision": "fp16"}, 'unknown option "precision"'),
        (IMAGES, {"write_table": "/no/such/table"}, "its folder does not exist"),
    ],
)
def test_bad_requests_write_nothing(data, options, cause, quantize, residual, tmp_path):
    with pytest.raises(lissom.Error, match=re.escape(cause)):
        quantize(residual, data, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_quantised_model_is_not_quantised_again(quantize, residual):
    with pytest.raises(lissom.Error, match="none of its layers can be quantised"):
        quantize(quantize(residual)[0])


def test_a_loader_may_reuse_its_array_and_a_listener_may_stop_the_work(quantize, residual):
    def loader():
        batch = np.empty_like(IMAGES[:1])
        for image in IMAGES:
            batch[0] = image
            yield batch

    heard = []
    written, _ = quantize(residual, loader(), progress=lambda *step: heard.append(step))
    assert written == quantize(residual, batch_size=1)[0]
    assert [step[1:] for step in heard if step[0] == "calibrating"] == [
        (i + 1, 13) for i in range(13)
    ]

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantize(residual, progress=interrupt)


def test_the_command(quantize, residual, tmp_path):
    expected, report = quantize(residual, [IMAGES[:8], IMAGES[8:]], keep_worst=1)
    source, output, data = tmp_path / "model.onnx", tmp_path / "out.onnx", tmp_path / "data"
    data.mkdir()
    words = ["quantize", source, "--data", data, "-o", output, "--keep-worst", "1"]
    assert "no .npy or .npz files" in fails_in_a_line(*words)
    np.save(data / "0.npy", np.asfortranarray(IMAGES[:8]))
    np.savez_compressed(data / "1.npz", x=IMAGES[8:])
    for stray in ("labels.txt", "._0.npy"):
        (data / stray).write_text("no array")

    assert succeeds(*words) == str(report)
    assert onnx.load(output) == expected
    described = succeeds(*words, "--json")
    assert described["layers"] == [vars(layer) for layer in report.layers]
    assert described["outputs"] == [vars(output) for output in report.outputs]
    assert "would replace" in fails_in_a_line(*words[:5], source)
    for precious in (source, output, data / "0.npy"):
        assert "would replace" in fails_in_a_line(*words, "--write-table", precious)

    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, *words], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        assert re.search(rb"calibrating +\[#{15} {15}\] 1/2", terminal.read(4096))

    (data / "2.npy").write_bytes((data / "0.npy").read_bytes()[:-1])
    assert "2.npy" in fails_in_a_line(*words)
