import onnx
import pytest

import lissom
import offload_cases as cases
from conftest import needs_gpu
from offload_support import assert_same_answer
from oracle import build, feed_for
from test_cli import call, fails_in_a_line, succeeds


@pytest.fixture
def path(tmp_path):
    onnx.save(build(cases.LINEAR), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def kernels_run(*words):
    report = succeeds("profile", *words, "--shapes=x:2x8x24", "--repeats=1", "--json")
    return [launch["kernel"] for launch in report["launches"]]


def test_compiling_needs_neither_a_gpu_nor_the_library(path, tmp_path):
    words = ["--offload=cublas", "--target=sm_80", "--precision=fp16", "--max-shapes=x:1x128x24"]
    succeeds("compile", path, *words, "-o", tmp_path / "m.lsm")
    (program,) = succeeds("inspect", tmp_path / "m.lsm", "--json")["programs"]
    assert [region["library"] for region in program["regions"]] == ["cublas"] * 4
    assert program["regions"][1]["outputs"][0]["type"] == "f16[n, a, 40]"


def test_a_model_without_a_region_gets_a_warning(tmp_path, capfd):
    text = '<ir_version: 10, opset_import: ["": 20]> g(float[n] x) => (float[n] y) {y = Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "relu.onnx")
    lissom.compile(tmp_path / "relu.onnx", target="sm_80", offload="cublas")
    assert "cublas takes no part of this model" in capfd.readouterr().err


def test_a_cpu_is_refused(path):
    assert "needs the device cuda" in fails_in_a_line("bench", path, "--offload=cublas")


@needs_gpu
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-5), ("tf32", 3e-3), ("fp16", 3e-3), ("bf16", 3e-2)]
)
def test_matmuls_and_their_epilogues_run_in_cublas(path, precision, tolerance, capfd):
    model = onnx.load(path)
    compiled = lissom.compile(path, device="cuda", offload="cublas", precision=precision)
    # From the second on, the runs at a shape with any work are one CUDA graph.
    for sizes in [(4, 8, 1), (2, 33, 1), (4, 8, 1), (4, 8, 1), (1, 1, 1), (0, 5, 1), (0, 5, 1)]:
        feed = feed_for(model, sizes)
        assert_same_answer(compiled.run(feed), model, feed, tolerance)
    assert capfd.readouterr().err == ""
    counts = compiled.statistics()
    assert (counts.library_calls, counts.graph_replays) == (4 * counts.runs, 2)
    compiled.save(path.with_suffix(".lsm"))
    assert kernels_run(path.with_suffix(".lsm")).count("cublas") == 4


@needs_gpu
@pytest.mark.parametrize("workspace", ["1", "1G"])
def test_a_long_sum_keeps_to_any_workspace(workspace):
    model = build(cases.case("float[n, 8192] x, float[8192, 16] w", "y = MatMul(x, w)"))
    options = {"offload": "cublas", "precision": "fp16", "workspace": workspace}
    compiled = lissom.compile(model.SerializeToString(), device="cuda", **options)
    for rows in 3, 3, 17:
        feed = feed_for(model, (rows, 1, 1))
        assert_same_answer(compiled.run(feed), model, feed, 3e-3)
    assert compiled.statistics().library_calls == 3


@needs_gpu
def test_two_libraries_share_a_model(path, double):
    model = onnx.load(path)
    compiled = lissom.compile(path, device="cuda", offload="cublas,tensorrt", opt_shapes="x:2x8x24")
    feed = feed_for(model, (2, 8, 1))
    assert_same_answer(compiled.run(feed), model, feed, 1e-5)
    assert compiled.statistics().library_calls - 4 == double.count("enqueueV3") > 0


@needs_gpu
def test_without_the_library_our_own_kernels_run_with_one_warning(path, monkeypatch):
    monkeypatch.setenv("LISSOM_CUBLAS", str(path.with_name("absent.so")))
    words = ["--device=cuda", "--offload=cublas", "--precision=fp16", "--shapes=x:2x8x24"]
    done = call("check", path, *words)
    assert done.returncode == 0, done.stdout
    (warning,) = done.stderr.splitlines()
    assert "own kernels instead of cublas" in warning and "absent.so" in warning
