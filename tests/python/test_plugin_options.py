"""The plugin's provider options, and its EPContext models."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
import plugin
from oracle import Case, build, normal, reference_session

COMMAND = Path(lissom.__file__).parents[2] / "bin" / "lissom"
MODEL = build(
    Case(
        "float[n, 64] x, float[64, 64] w1, float[64, 8] w2",
        "p = MatMul(x, w1)  m = Neg(p)  y = MatMul(m, w2)",
    )
)
FEED = {"x": normal(5, 64)}
EXACT = reference_session(MODEL).run(None, FEED)[0]
IN_TWO = {"op_types_to_exclude": "Neg"}


def error_with(options, device="cpu", **how):
    y = plugin.session(MODEL, device, options, **how).run(None, FEED)[0]
    return np.linalg.norm(y - EXACT) / np.linalg.norm(EXACT)


def refusal(options, device="cpu", model=MODEL, **how):
    with pytest.raises(Exception) as caught:
        plugin.session(model, device, options, **how)
    return str(caught.value)


def test_every_option_of_the_compile_command_is_known():
    text = subprocess.check_output([COMMAND, "compile", "--help"], text=True)
    flags = set(re.findall(r"^\s+(?:-\w,\s*)?--([\w-]+)", text, re.MULTILINE))
    keys = {flag.removeprefix("no-").replace("-", "_") for flag in flags}
    assert {"precision", "opt_shapes", "cache", "offload"} <= keys
    for key in keys - {"help", "output", "json"}:
        # The first error is that of the last key, unless this one is unknown or its value is bad.
        assert f'unknown option "{key}"' not in refusal({key: "?", "zzz": "1"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colour": "red"}, 'unknown option "colour"'),
        ({"trt_fp61_enable": 1}, 'unknown option "trt_fp61_enable"'),
        ({"precision": "fp7"}, 'unknown precision "fp7"'),
        ({"trt_fp16_enable": "yes"}, 'trt_fp16_enable: it must be true or false, got "yes"'),
        ({"trt_fp16_enable": 1, "trt_bf16_enable": 1}, "trt_bf16_enable and trt_fp16_enable ask"),
        ({"trt_fp16_enable": 1, "precision": "bf16"}, "precision and trt_fp16_enable ask"),
        ({"trt_min_subgraph_size": -1}, '"-1" is not a whole number'),
        ({"trt_max_workspace_size": "much"}, '"much" is not a number of bytes'),
        ({"user_compute_stream": 8}, "user_compute_stream needs one of Lissom's GPU devices"),
        ({"user_compute_stream": 0}, "user_compute_stream needs one of Lissom's GPU devices"),
        ({"has_user_compute_stream": 1}, "there is no user_compute_stream"),
        ({"device_id": 99}, "cuda:99 is not available"),
        ({"trt_profile_opt_shapes": "z:1x64"}, 'opt_shapes: the model has no value "z"'),
        ({"opt_shapes": "x:1x63"}, "which 1x63 does not fit"),
        ({"fix_shapes": "x:1x63"}, "axis 1 has size 64"),
        ({"keep_fp32": "nobody"}, 'keep_fp32: the model has no node "nobody"'),
        ({"op_types_to_exclude": "Neg,Rleu"}, 'nor the model has an operator "Rleu"'),
        ({"entry": "step"}, 'entry: a session has no states, so it can only be plain, not "step"'),
        ({"output_names": "m"}, "output_names: a provider cannot change the outputs"),
        ({"operators": "absent.lir"}, "absent.lir"),
    ],
)
def test_a_bad_option_is_named(options, message):
    assert message in refusal(options, fallback=True)


def test_other_options_of_the_tensorrt_provider_warn(capfd):
    options = {"trt_timing_cache_enable": True, "trt_fp16_enable": False}
    assert error_with(options | {"trt_profile_min_shapes": "", "trt_max_workspace_size": 9}) < 1e-6
    log = capfd.readouterr().err
    assert "trt_timing_cache_enable does nothing in Lissom" in log
    assert "trt_max_workspace_size without offload does nothing" in log


def test_the_manual_names_each_of_the_providers_own_keys():
    """They are frozen."""
    page = (Path(__file__).parents[2] / "docs" / "onnxruntime.md").read_text()
    cells = re.findall(r"^\| (`.*?) \| (.*?) \|", page, re.MULTILINE)
    keys = set(re.findall(r"`(\w+)`", " ".join(cell for row in cells for cell in row)))
    assert keys >= {
        *("op_types_to_exclude", "min_subgraph_size", "device_id"),
        *("user_compute_stream", "has_user_compute_stream"),
        *("trt_op_types_to_exclude", "trt_min_subgraph_size", "trt_max_workspace_size"),
        *("trt_fp16_enable", "trt_bf16_enable", "trt_engine_cache_enable", "trt_engine_cache_path"),
        *(f"trt_profile_{bound}_shapes" for bound in ("min", "opt", "max")),
    }
    for key in keys:
        assert f'unknown option "{key}"' not in refusal({key: "?", "zzz": "1"})


def test_a_null_stream_that_is_switched_off_is_no_stream():
    assert error_with({"has_user_compute_stream": 0, "user_compute_stream": 0}) < 1e-6


def test_an_operator_to_exclude_is_lissoms_or_the_models():
    body = """g = com.microsoft.Gelu(x)  q = com.microsoft.QuickGelu(g)  t = Tanh(q)
              y = ai.onnx.ml.Scaler<offset = [0.5], scale = [3.0]>(t)"""
    model = build(Case("float[n, 64] x", body))
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    options = {"op_types_to_exclude": "com.microsoft.Gelu, QuickGelu, Scaler, TopK"}
    assert plugin.regions(plugin.session(model, "cpu", options, fallback=True)) == [["Tanh"]]


def test_a_bad_name_fails_the_runs_of_a_session_that_has_no_region(capfd):
    session = plugin.session(MODEL, "cpu", {"op_types_to_exclude": "MatMul,Neg,N"}, fallback=True)
    assert capfd.readouterr().err.count("Lissom leaves 3 of 3 nodes") == 1
    with pytest.raises(Exception, match='an operator "N"'):
        session.run(None, FEED)


@pytest.mark.parametrize("stale", ["pm", "m"])
def test_old_sizes_in_the_value_info_are_not_trusted(stale, capfd):
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    for name in stale:
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, 1, [1, 64]))
    for options in ({}, IN_TWO):
        session = plugin.session(model, "cpu", options, fallback=True)
        assert len(plugin.regions(session)) == 1 + len(options)
        np.testing.assert_allclose(session.run(None, FEED)[0], EXACT, rtol=1e-4, atol=1e-4)
        assert capfd.readouterr().err.count(f'a fixed shape for "{stale[0]}"') == len(options)


def test_a_fixed_shape_that_follows_from_varying_ones_is_trusted(capfd):
    body = """s = Slice(x, {0}, {1})  r = ReduceSum(x, {0})  a = Add(s, r)
              m = Neg(a)  y = Tanh(m)"""
    model = build(Case("float[n, 64] x", body))
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("s", 1, [1, 64]))
    assert len(plugin.regions(plugin.session(model, "cpu", IN_TWO, fallback=True))) == 2
    assert "a fixed shape for" not in capfd.readouterr().err


def with_functions(body):
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 20, "own": 1]>
        main(float[n, 64] x) => (float[n, 64] y) {{ {body} }}
        <domain: "own", opset_import: ["": 20, "own": 1]> Bend(a) => (c) {{ c = own.Inner(a) }}
        <domain: "own", opset_import: ["": 20]> Inner(a) => (c) {{ b = Relu(a)  c = Neg(b) }}"""
    )


def test_a_models_own_function_is_taken_once_it_is_expanded(capfd):
    session = plugin.session(with_functions("y = own.Bend(x)"), "cpu")
    assert plugin.regions(session) == [["Neg", "Relu"]]
    np.testing.assert_array_equal(session.run(None, FEED)[0], -np.maximum(FEED["x"], 0))
    assert "Lissom leaves" not in capfd.readouterr().err


@pytest.mark.parametrize(("excluded", "count"), [("Neg", 1), ("Neg,Relu,Tanh", 3)])
def test_what_is_left_of_a_model_with_functions_is_told_once(excluded, count, capfd):
    model = with_functions("t = Tanh(x)  y = own.Bend(t)")
    session = plugin.session(model, "cpu", {"op_types_to_exclude": excluded}, fallback=True)
    for _ in range(2):
        session.run(None, FEED)
    assert re.findall(r"Lissom leaves (.*) nodes", capfd.readouterr().err) == [f"{count} of 3"]


def test_an_option_may_name_a_node_inside_a_function():
    model = with_functions("y = own.Bend(x)")
    model.functions[1].node[0].name = "bent"
    session = plugin.session(model, "cpu")
    (part,) = session.get_provider_graph_assignment_info()
    (name,) = (node.name for node in part.get_nodes() if "bent" in node.name)
    assert plugin.regions(plugin.session(model, "cpu", {"keep_fp32": name})) == [["Neg", "Relu"]]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_precision(precision, device):
    error = error_with({f"trt_{precision}_enable": True}, device)
    assert 1e-5 < error < 2e-2
    assert error == error_with({"precision": precision}, device)


def test_nodes_to_keep_in_fp32_are_found_in_their_regions():
    options = IN_TWO | {"precision": "bf16"}
    assert error_with(options | {"keep_fp32": "p"}, fallback=True) > 1e-4
    assert error_with(options | {"keep_fp32": "p, y"}, fallback=True) < 1e-6


def test_small_regions_are_left():
    options = {"trt_op_types_to_exclude": "Relu, Abs", "trt_min_subgraph_size": 2}
    model = build(Case("float[n] x", "a = Sin(x)  b = Abs(a)  c = Cos(b)  y = Exp(c)"))
    session = plugin.session(model, "cpu", options, fallback=True)
    assert plugin.regions(session) == [["Cos", "Exp"]]
    assert plugin.left(session) == ["Abs", "Sin"]


def test_fixed_shapes_refuse_others():
    assert error_with({"fix_shapes": "x:5x64"}) < 1e-6
    with pytest.raises(Exception, match="axis 0 must be 4"):
        error_with({"fix_shapes": "x:4x64"})


def test_three_shapes_reach_their_own_selectors_in_tensorrt(double, device):
    sizes = {"min": 2, "opt": 3, "max": 7}
    options = {f"trt_profile_{bound}_shapes": f"x:{rows}x64" for bound, rows in sizes.items()}
    options |= {"offload": "tensorrt", "trt_max_workspace_size": 1 << 21}
    assert error_with(options | IN_TWO, device, fallback=True) < 1e-6
    assert sorted(double.calls("setDimensions")) == sorted(
        f"{name} k{bound.upper()} [{rows}, 64]" for name in "xm" for bound, rows in sizes.items()
    )
    assert double.calls("setMemoryPoolLimit") == [str(1 << 21)] * 2
    assert double.count("enqueueV3") == 2


def test_three_values_of_a_shape_tensor_reach_their_own_selectors(double, device):
    model = build(Case("float[1] x, int64[1] count", "s = ConstantOfShape(count)  y = Add(s, x)"))
    values = {"min": 2, "opt": 5, "max": 11}
    options = {f"trt_profile_{bound}_shapes": f"count:{n}" for bound, n in values.items()}
    session = plugin.session(model, device, options | {"offload": "tensorrt"})
    given = [arguments.split(" ", 1)[1] for arguments in double.calls("setShapeValuesV2")]
    assert given == ["kMIN [2]", "kOPT [5]", "kMAX [11]"]
    (y,) = session.run(None, {"x": np.float32([1.5]), "count": np.int64([9])})
    assert list(y) == [1.5] * 9 and double.count("enqueueV3") == 1


def test_the_engine_cache_is_found_again(tmp_path, monkeypatch):
    monkeypatch.setenv("LISSOM_CACHE_MB", "10")
    options = {"trt_engine_cache_enable": 1, "trt_engine_cache_path": tmp_path}
    assert error_with(options) < 1e-6
    (entry,) = tmp_path.glob("lissom/*.lsm")
    made = entry.stat().st_ino
    assert error_with(options) < 1e-6
    assert [file.stat().st_ino for file in entry.parent.glob("*.lsm")] == [made]

    other = onnx.load_from_string(MODEL.SerializeToString())
    other.graph.initializer[1].raw_data = bytes(64 * 8 * 4)
    assert not plugin.session(other, "cpu", options).run(None, FEED)[0].any()
    assert len(list(entry.parent.glob("*.lsm"))) == 2


def write_context(folder, device="cpu", options=None, embed=False, model=MODEL):
    onnx.save(model, folder / "m.onnx")
    config = {"ep.context_enable": 1, "ep.context_embed_mode": int(embed)}
    plugin.session(folder / "m.onnx", device, options, config=config, fallback=True)
    (folder / "m.onnx").unlink()
    return folder / "m_ctx.onnx"


@pytest.mark.parametrize("options", [{}, IN_TWO], ids=["whole", "in two"])
@pytest.mark.parametrize("embed", [False, True])
def test_a_context_model_compiles_nothing(embed, options, device, tmp_path, capfd):
    (tmp_path / "made").mkdir()
    write_context(tmp_path / "made", device, options | {"precision": "fp32"}, embed)
    path = shutil.move(tmp_path / "made", tmp_path / "moved") / "m_ctx.onnx"
    count = 1 + len(options)
    assert len(list(path.parent.glob("*.lsm"))) == (0 if embed else count)
    assert not onnx.load(path).graph.initializer

    # The options that it was compiled with may stay.
    settings = plugin.session_options(device, options | {"keep_fp32": "p"}, fallback=True)
    settings.log_severity_level = 1
    session = plugin.start(path, settings)
    assert plugin.regions(session) == [["EPContext"]] * count
    assert "Lissom compiled" not in capfd.readouterr().err
    for rows in (5, 2):
        y = session.run(None, {"x": FEED["x"][:rows]})[0]
        np.testing.assert_allclose(y, EXACT[:rows], atol=1e-3)


def test_the_compile_api(device):
    compiler = onnxruntime.ModelCompiler(
        plugin.session_options(device),
        MODEL.SerializeToString(),
        embed_compiled_data_into_model=True,
    )
    session = plugin.session(compiler.compile_to_bytes(), device)
    assert plugin.regions(session) == [["EPContext"]]
    np.testing.assert_allclose(session.run(None, FEED)[0], EXACT, atol=1e-3)


def test_a_context_for_a_gpu_needs_none_to_be_written(tmp_path):
    path = write_context(tmp_path, options={"target": "sm_90"})
    (node,) = onnx.load(path).graph.node
    assert onnx.helper.get_node_attr_value(node, "hardware_architecture") == b"sm_90"
    assert "it was compiled for cuda, and cannot run on cpu" in refusal({}, model=path)


def test_shapes_reach_every_region(tmp_path):
    write_context(tmp_path, options=IN_TWO | {"trt_profile_opt_shapes": "x:3x64,x:200x64"})
    plans = []
    for file in tmp_path.glob("*.lsm"):
        text = subprocess.check_output([COMMAND, "inspect", "--json", file], text=True)
        plans += re.findall(r"\w+:\d+x64", text)
    assert set(plans) == {"x:3x64", "x:200x64", "m:3x64", "m:200x64"}


def test_a_context_in_memory_finds_its_file_by_an_option(tmp_path):
    path = write_context(tmp_path)
    assert "set ep.context_file_path" in refusal({}, model=path.read_bytes())
    session = plugin.session(path.read_bytes(), "cpu", config={"ep.context_file_path": path})
    np.testing.assert_allclose(session.run(None, FEED)[0], EXACT, atol=1e-3)


def test_a_context_keeps_its_regions_until_it_is_replaced(tmp_path):
    """ONNX Runtime writes the model after its regions, and may be stopped in between."""
    path = write_context(tmp_path)
    older = path.read_bytes()
    path.unlink()
    changed = onnx.load_from_string(MODEL.SerializeToString())
    changed.graph.node[1].op_type = "Abs"
    write_context(tmp_path, model=changed)
    path.write_bytes(older)
    np.testing.assert_allclose(plugin.session(path, "cpu").run(None, FEED)[0], EXACT, atol=1e-3)


def test_a_damaged_context_is_refused(tmp_path):
    path = write_context(tmp_path)
    (file,) = tmp_path.glob("*.lsm")
    file.write_bytes(file.read_bytes()[:-9])
    assert f"{file}: the file is truncated" in refusal({}, model=path)
    file.unlink()
    assert file.name in refusal({}, model=path)

    model = onnx.load(path)
    (contents,) = (a for a in model.graph.node[0].attribute if a.name == "ep_cache_context")
    for outside in ("../m.lsm", str(file)):
        contents.s = outside.encode()
        onnx.save(model, path)
        assert "lies outside the model's folder" in refusal({}, model=path)
