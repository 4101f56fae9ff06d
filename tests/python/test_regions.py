"""How models are partitioned, and what their regions are as ONNX."""

import importlib.util

import numpy as np
import onnx
import pytest

import graphs
import offload_cases as cases
from offload_support import (
    as_flags,
    assert_runs_offloaded,
    assert_same_answer,
    build_with_rtx,
    partition,
    profile_of,
    run_region,
)
from oracle import build, feed_for, normal, reference_session
from test_cli import fails_in_a_line, succeeds


def partitioned(case, folder, *flags, **how):
    model = build(case)
    return model, partition(model, folder, *as_flags(profile_of(model, case)), *flags, **how)


def names(ports):
    return [port["name"] for port in ports]


def operators(region):
    return [node.op_type for node in onnx.load(region["path"]).graph.node]


def reasons(report):
    return {entry["operation"]: entry["reason"] for entry in report["left_out"]}


def quantized_model(zero=0, codes=np.int8, product="Conv"):
    is_conv = product == "Conv"
    body = f"""xq = QuantizeLinear(x, step, zero)  xd = DequantizeLinear(xq, step, zero)
        wd = DequantizeLinear<axis = {0 if is_conv else 1}>(w, steps, zeros)
        sums = {product}(xd, wd{", bias" * is_conv})  h = Relu(sums)
        hq = QuantizeLinear(h, step, zero)  y = DequantizeLinear(hq, step, zero)"""
    weights = {
        "step": np.float32(1 / 32),
        "zero": codes(zero),
        "w": (normal(16, 16, *[3, 3] * is_conv) * 20).astype(np.int8),
        "steps": np.arange(1, 17, dtype=np.float32) / 4096,
        "zeros": np.zeros(16, np.int8),
        "bias": normal(16),
    }
    feed = {"x": normal(2, 16, 5, 16)}
    return graphs.model_of(body, feed, weights), feed


@pytest.mark.parametrize("name", cases.WHOLE)
def test_a_region_as_onnx_gives_the_models_answer(name, tmp_path):
    case = cases.WHOLE[name]
    model, report = partitioned(case, tmp_path)
    assert report["left_out"] == []
    (region,) = report["regions"]
    for sizes in case.sizes:
        feed = feed_for(model, sizes, case.given)
        assert_same_answer(run_region(region, feed), model, feed, case.tolerance)


@pytest.mark.parametrize("name", ["convolutions", "matmuls and norms", "attention"])
def test_a_half_precision_is_spelled_out(name, tmp_path):
    model, report = partitioned(cases.WHOLE[name], tmp_path, "--precision=fp16")
    (region,) = report["regions"]
    graph = onnx.shape_inference.infer_shapes(onnx.load(region["path"])).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    halves = {n.op_type for n in graph.node if types.get(n.output[0]) == onnx.TensorProto.FLOAT16}
    singles = {n.op_type for n in graph.node if types.get(n.output[0]) == onnx.TensorProto.FLOAT}
    assert halves & {"Conv", "MatMul"} and not singles & {"Conv", "MatMul"}
    assert not halves & {"Softmax", "ReduceSum"}
    feed = feed_for(model, cases.SIZES[1])
    assert_same_answer(run_region(region, feed), model, feed, 5e-3)


def test_a_divisor_with_one_tiny_element_stays_in_f32(tmp_path):
    body = "h = MatMul(x, w)  y = Div(h, {1.0, 0.00000001})"
    case = cases.case("float[n, 2] x, float[2, 2] w", body)
    model, report = partitioned(case, tmp_path, "--precision=fp16")
    (region,) = report["regions"]
    feed = feed_for(model, cases.SIZES[1])
    assert_same_answer(run_region(region, feed), model, feed, 5e-3)


def test_a_node_is_kept_in_fp32_inside_a_region(tmp_path):
    case = cases.WHOLE["convolutions"]
    model, report = partitioned(case, tmp_path, "--precision=fp16", "--keep-fp32=y1")
    feed = feed_for(model, case.sizes[1])
    got, wanted = run_region(report["regions"][0], feed), reference_session(model).run(None, feed)
    np.testing.assert_allclose(got["y1"], wanted[1], atol=1e-5)
    assert 1e-4 < np.abs(got["y0"] - wanted[0]).max() < 1e-1


def test_a_region_in_bf16_is_a_valid_model(tmp_path):
    """ONNX Runtime has no kernels to run it with."""
    (region,) = partitioned(cases.WHOLE["convolutions"], tmp_path, "--precision=bf16")[1]["regions"]
    onnx.checker.check_model(model := onnx.load(region["path"]), full_check=True)
    assert onnx.TensorProto.BFLOAT16 in {tensor.data_type for tensor in model.graph.initializer}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_quantisation_stays_as_it_is(precision, tmp_path):
    model, feed = quantized_model()
    (region,) = partition(model, tmp_path, f"--precision={precision}")["regions"]
    assert operators(region) == [*(node.op_type for node in model.graph.node), "Identity"]
    assert_same_answer(run_region(region, feed), model, feed, 0)


def test_asymmetric_codes_are_left_out(tmp_path, double):
    model, feed = quantized_model(3, np.uint8)
    assert "zero point of 0" in reasons(partition(model, tmp_path))["quantize"]
    assert_runs_offloaded(model, feed, 1)


def test_a_diamond_with_one_unsupported_arm_forms_no_cycle(tmp_path):
    _, report = partitioned(cases.DIAMOND, tmp_path)
    first, second = report["regions"]
    assert reasons(report) == {"scan": "TensorRT has no scan"}
    assert [op for op in operators(first) if op != "Identity"] == ["Sigmoid", "Exp"]
    assert names(first["outputs"])[0] == "y1" and len(first["outputs"]) == 2
    assert operators(second) == ["Sub", "Identity"]
    text = succeeds("inspect", tmp_path / "model.onnx", "--offload", "tensorrt")
    assert "region 1  tensorrt" in text and "(CumSum): TensorRT has no scan" in text


def test_profiles_reach_each_regions_inputs(tmp_path, double):
    body = f"""halved = MaxPool<kernel_shape = [2], strides = [2]>(x)
        {cases.SCAN.format("sums", "halved")}  y = Relu(sums)"""
    model = build(cases.case("float[n, 3, a] x", body))
    bounds = {"min": ("1x3x4", "5x3x40"), "opt": ("2x3x9", "6x3x50"), "max": ("3x3x14", "7x3x61")}
    flags = [f"--{part}-shapes=x:{shape}" for part, both in bounds.items() for shape in both]
    first, second = partition(model, tmp_path, *flags)["regions"]
    assert first["profiles"][0] == {"x": {"min": [1, 3, 4], "opt": [2, 3, 9], "max": [3, 3, 14]}}
    assert [list(profile.values()) for profile in second["profiles"]] == [
        [{"min": [1, 3, 2], "opt": [2, 3, 4], "max": [3, 3, 7]}],
        [{"min": [5, 3, 20], "opt": [6, 3, 25], "max": [7, 3, 30]}],
    ]
    options = {f"{part}_shapes": [f"x:{shape}" for shape in both] for part, both in bounds.items()}
    for shape, calls in ((3, 3, 14), 2), ((5, 3, 40), 2), ((4, 3, 20), 0):
        assert_runs_offloaded(model, {"x": normal(*shape)}, calls, **options)


def test_a_size_that_shrinks_as_an_input_grows_keeps_its_bounds_in_order(tmp_path, double):
    body = f"""length = Shape(x)  rest = Slice(w, length, {{20}})  first = Slice(x, {{0}}, {{1}})
        moved = Add(rest, first)  {cases.SCAN.format("sums", "moved")}  y = Relu(sums)"""
    model = build(cases.case("float[n] x, float[20] w", body))
    options = {"min_shapes": "x:2", "opt_shapes": "x:5", "max_shapes": "x:11"}
    (profile,) = partition(model, tmp_path, *as_flags(options))["regions"][1]["profiles"]
    assert list(profile.values()) == [{"min": [9], "opt": [15], "max": [18]}]
    assert_runs_offloaded(model, {"x": normal(11)}, 2, **options)


def test_values_that_are_shapes_get_ranges(tmp_path):
    model, report = partitioned(cases.EXPANDED, tmp_path)
    (region,) = report["regions"]
    assert region["profiles"] == [
        {
            "size0": {"min": [7], "opt": [8], "max": [17]},
            "size1": {"min": [7], "opt": [13], "max": [20]},
        }
    ]
    feed = feed_for(model, cases.SIZES[1], cases.EXPANDED.given)
    got = run_region(region, feed | {"size0": np.array([8]), "size1": np.array([13])})
    assert_same_answer(got, model, feed, 1e-6)
    assert "no profile bounds it" in reasons(partition(model, tmp_path))["broadcast"]


def test_sizes_that_follow_from_data_stay_out(tmp_path):
    _, report = partitioned(cases.AFTER_NONZERO, tmp_path)
    assert "follows from data" in reasons(report)["mul"]
    assert "Relu" in operators(report["regions"][0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min-shapes=x:3x4 --opt-shapes=x:2x4", 'size 0 of input "x" is 3 in min_shapes, but 2'),
        ("--opt-shapes=x:2x5 --max-shapes=x:2x4", 'size 1 of input "x" is 5 in opt_shapes, but 4'),
        ("--opt-shapes=x:1x1 --opt-shapes=x:9x1 --max-shapes=x:8x8", "in profile 2, size 0"),
        ("--opt-shapes=x:1x1;x:2x2;x:3x3 --max-shapes=x:4x4;x:5x5", "given 2 times for 3"),
        ("--workspace=much", '"much" is not a number of bytes'),
    ],
)
def test_bad_options_are_refused_by_name(flags, message, tmp_path):
    onnx.save(build(cases.DIAMOND), path := tmp_path / "model.onnx")
    assert message in fails_in_a_line("inspect", path, "--offload=tensorrt", *flags.split())


def test_an_unknown_library_is_refused(tmp_path):
    onnx.save(build(cases.DIAMOND), path := tmp_path / "model.onnx")
    assert "the libraries are tensorrt and" in fails_in_a_line("run", path, "--offload=cudnn")


def test_cublas_takes_each_matmul_with_its_epilogue(tmp_path):
    _, report = partitioned(cases.LINEAR, tmp_path, library="cublas")
    written = [set(operators(region)) - {"Identity"} for region in report["regions"]]
    assert written == [
        {"MatMul", "Add", "Relu"},
        {"MatMul", "Add", "Mul", "Sigmoid"},
        {"MatMul"},  # Its GELU is not the tanh form.
        {"MatMul"},
    ]
    assert "no matmul" in reasons(report)["erf"]


def test_the_first_library_chooses_first(tmp_path):
    _, report = partitioned(cases.LINEAR, tmp_path, library="cublas,tensorrt")
    libraries = [region["library"] for region in report["regions"]]
    assert libraries.count("cublas") == 4 and "tensorrt" in libraries
    assert report["left_out"] == []


@pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx_libs"), reason="needs TensorRT-RTX")
def test_tensorrt_rtx_builds_every_region_with_its_profiles(tmp_path):
    others = {
        "diamond": cases.DIAMOND,
        "values": cases.EXPANDED,
        "no inputs": cases.NO_INPUTS,
        "nonzero": cases.AFTER_NONZERO,
        "loop": cases.IN_A_LOOP,
    }
    reports = [
        partitioned(case, tmp_path / name)[1] for name, case in (cases.WHOLE | others).items()
    ]
    for name, half in ("guarded attention", "fp16"), ("convolutions", "bf16"):
        reports.append(partitioned(cases.WHOLE[name], tmp_path / half, f"--precision={half}")[1])
    # Version 1.6 has no INT8 convolutions.
    reports.append(partition(quantized_model(product="MatMul")[0], tmp_path / "int8"))
    assert all(report["regions"] for report in reports)
    assert build_with_rtx([region for report in reports for region in report["regions"]]) == {}
