import json
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import lissom
import samples
import test_language
from samples import check_scorer, scorer_inputs

PACKAGE = Path(lissom.__file__).parent
# An installed package holds the command; a build has it in bin/, beside python/.
COMMAND = (PACKAGE if (PACKAGE / "bin").is_dir() else PACKAGE.parent.parent) / "bin" / "lissom"


def call(*words):
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=300)


def succeeds(*words):
    done = call(*words)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if "--json" in words else done.stdout


def fails(*words):
    """The error, which must be all that the command prints."""
    done = call(*words)
    assert done.returncode in (1, 2) and done.stdout == ""
    assert done.stderr.startswith("lissom: error: ") and done.stderr.count("lissom: error") == 1
    assert "internal error" not in done.stderr
    return done.stderr


def fails_in_a_line(*words):
    (line,) = fails(*words).splitlines()
    return line


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "scorer.lsm"
    lissom.compile(samples.scorer()).save(path)
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scorer.onnx").write_bytes(samples.scorer())
    np.savez("in.npz", **scorer_inputs(3))


def test_compile_then_run(device):
    report = succeeds("compile", "scorer.onnx", "-o", "é x.lsm", "--device", device, "--json")
    assert report["target"] in [each.target for each in lissom.devices()]
    for n in (0, 1, 37):
        np.savez("in.npz", **scorer_inputs(n))
        assert f"scores: f32[{n}, 7]" in succeeds("run", "é x.lsm", "-i", "in.npz", "-o", "out.npz")
        check_scorer(np.load("out.npz"), scorer_inputs(n))


def test_run_summarises_its_outputs():
    report = succeeds("run", "scorer.onnx", "--inputs", "in.npz", "-o", "out.npz", "--json")
    assert [each["name"] for each in report["outputs"]] == ["scores", "mixed"]
    mixed, summary = np.load("out.npz")["mixed"], report["outputs"][1]
    assert (summary["shape"], summary["min"], summary["max"]) == ([3, 5], mixed.min(), mixed.max())


def test_arrays_as_numpy_saves_them(compiled):
    inputs = scorer_inputs(4)
    np.savez_compressed("odd.npz", ids=inputs["ids"].astype(">i8"))
    with Path("a=b.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(inputs["x"]), version=(2, 0))
    succeeds("run", "-i", "odd.npz", "-i", "x=a=b.npy", compiled, "-o", "out.npz")
    check_scorer(np.load("out.npz"), inputs)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.float16, ml_dtypes.bfloat16])
def test_a_lone_array_is_the_only_input(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    np.save("x.npy", x)
    Path("transposer.onnx").write_bytes(samples.transposer(dtype))
    succeeds("run", "transposer.onnx", "-i", "x.npy", "-o", "out.npz")
    assert np.load("out.npz")["y"].view(dtype).tolist() == x.T.tolist()


def test_scalars():
    np.save("x.npy", np.float32(1.5))
    Path("doubler.onnx").write_bytes(samples.doubler_of_a_scalar())
    succeeds("run", "doubler.onnx", "-i", "x.npy", "-o", "out.npz")
    assert np.load("out.npz")["y"].tolist() == 3


def test_run_makes_up_inputs_only_when_asked(compiled):
    assert "mixed: f32[8, 5]" in succeeds("run", compiled, "--shapes", "ids:8")
    assert "missing" in fails_in_a_line("run", compiled)


def test_bench(device):
    words = ["bench", "scorer.onnx", "--device", device, "--shapes", "x:64x5", "--seconds", "0"]
    report = succeeds(*words, "--json")
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert "median" in succeeds(*words)


def test_bench_asks_for_the_sizes_that_it_lacks(compiled):
    assert "--shapes ids:" in fails_in_a_line("bench", compiled)
    assert "too large" in fails_in_a_line("bench", compiled, "--shapes", f"ids:{2**62}")
    assert '"y"' in fails_in_a_line("bench", compiled, "--shapes", "y:3")
    assert "[3, 5]" in fails_in_a_line("bench", compiled, "--shapes", "ids:3,x:4x5")


def test_inspect(compiled):
    assert "input     x: f32[n, 5]" in succeeds("inspect", "scorer.onnx")
    (program,) = succeeds("inspect", compiled, "--shapes", "ids:6", "--json")["programs"]
    assert program["outputs"][0].items() >= {"name": "scores", "dtype": "f32"}.items()
    assert program["outputs"][0]["shape"] == [6, 7]
    assert program["metadata"]["labels"] == "cat, dög"
    assert program["weight_bytes"] >= samples.TABLE.nbytes + samples.WEIGHT.nbytes
    assert program["launches"] and program["arena_bytes"] is not None


def test_a_file_for_another_machine_can_be_made_and_inspected():
    succeeds("compile", "scorer.onnx", "--target", "sm_80", "--precision", "fp16", "-o", "gpu.lsm")
    assert "sm_80 (cuda)" in succeeds("inspect", "gpu.lsm")


@pytest.mark.parametrize("stage", ["import", "simplify", "fuse", "schedule"])
def test_every_stage_is_text_that_runs(stage):
    text = succeeds("opt", "scorer.onnx", "--stop-after", stage)
    assert ("\nkernel " in text) == (stage in ("fuse", "schedule"))
    assert succeeds("opt", "scorer.onnx", "--stop-after", stage, "-o", "stage.lir") == ""
    succeeds("run", "stage.lir", "-i", "in.npz", "-o", "out.npz")
    check_scorer(np.load("out.npz"), scorer_inputs(3))


def test_opt_runs_named_passes():
    Path("dead.lir").write_text("graph main(%x: f32[n]) {\n %0 = exp(%x)\n return y = %x\n}\n")
    assert "exp(" in succeeds("opt", "dead.lir", "--stop-after", "import")
    assert "exp(" not in succeeds("opt", "dead.lir", "--passes", "simplify,simplify")
    assert "simplify" in fails_in_a_line("opt", "dead.lir", "--passes", "polish")


def test_opt_lists_skips_and_times_passes():
    listed = succeeds("opt", "--list")
    assert re.findall(r"^stage (\w+)", listed, re.M) == ["import", "simplify", "fuse", "schedule"]
    passes = re.findall(r"^  (\S+)", listed, re.M)
    assert list(dict.fromkeys(passes)) == lissom.ir.passes()

    timed = call("opt", "scorer.onnx", "--time", "--skip", "simplify,schedule")
    ran = [name for name in passes if name not in ("simplify", "schedule")]
    assert re.findall(r"^ *[\d.]+ ms  (.*)", timed.stderr, re.M) == [*ran, "in all"]
    assert "  block " in timed.stdout and "  grid " not in timed.stdout
    assert 'unknown pass "polish"' in fails_in_a_line("opt", "scorer.onnx", "--skip", "polish")


def test_the_interpreter_runs_calls_of_graphs():
    Path("m.lir").write_text(test_language.CALLS)
    np.savez("x.npz", x=np.float32([1, 2]), z=np.float32([3, 4]), count=1)
    succeeds("run", "m.lir", "-i", "x.npz", "--interpret", "-o", "out.npz")
    assert dict(np.load("out.npz")) == {"first": [8], "second": [3]}
    succeeds("check", "m.lir", "-i", "x.npz")
    succeeds("check", "m.lir", "-i", "x.npz", "--precision", "fp16")


def test_devices_and_version():
    listed = succeeds("devices", "--json")["devices"]
    assert [lissom.Device(**each) for each in listed] == lissom.devices()
    assert succeeds("devices").startswith("cpu ")
    assert succeeds("--version").strip() == lissom.__version__


@pytest.mark.parametrize("command", ["compile", "run", "bench", "inspect", "opt"])
@pytest.mark.parametrize("case", [*samples.BAD_MODELS, "missing", "folder"])
def test_a_bad_model_file(command, case):
    contents, message = samples.BAD_MODELS.get(case, (None, "No such file|folder"))
    if case == "folder":
        Path("bad.onnx").mkdir()
    elif contents is not None:
        Path("bad.onnx").write_bytes(contents)
    output = ["-o", "out.lsm"] if command == "compile" else []
    assert re.search(f"bad.onnx: .*({message})", fails_in_a_line(command, "bad.onnx", *output))
    assert not Path("out.lsm").exists()


@pytest.mark.parametrize("length", [0, 5, 200, -1])
def test_a_truncated_compiled_model(compiled, length):
    Path("bad.lsm").write_bytes(compiled.read_bytes()[:length])
    assert re.search("bad.lsm: .*(empty|truncated)", fails_in_a_line("run", "bad.lsm"))


def test_unsupported_operators_are_all_listed():
    Path("odd.onnx").write_bytes(samples.with_unknown_operators())
    error = fails("compile", "odd.onnx", "-o", "out.lsm")
    assert all(word in error for word in ("odd.onnx", "Frobnicate", "first", "Twiddle", "second"))


@pytest.mark.parametrize("case", samples.BAD_INPUTS)
def test_a_bad_input(compiled, case):
    inputs, message = samples.BAD_INPUTS[case]
    np.savez("bad.npz", **inputs)
    assert re.search(message, fails_in_a_line("run", compiled, "-i", "bad.npz", "-o", "out.npz"))
    assert not Path("out.npz").exists()


def test_a_damaged_input_file(compiled):
    np.save("x.npy", scorer_inputs(3)["x"])
    array, archive = Path("x.npy").read_bytes(), Path("in.npz").read_bytes()
    flipped = bytearray(archive)
    flipped[archive.index(scorer_inputs(3)["x"].tobytes())] ^= 1
    for contents, message in [
        (b"", "empty"),
        (b"1,2,3\n", "not an .npy or .npz file"),
        (array[:9], "truncated"),
        (array[:-1], "truncated"),
        (array.replace(b"(3, 5)", b"(3,-5)"), "bad shape"),
        (array.replace(b"shape", b"sheep"), "no shape"),
        (archive[:-30], "damaged"),
        (flipped, "damaged"),
    ]:
        Path("bad").write_bytes(contents)
        assert re.search(f"bad: .*{message}", fails_in_a_line("run", compiled, "-i", "bad"))


def test_a_compiled_model_may_have_any_name(compiled):
    Path("scorer.engine").write_bytes(compiled.read_bytes())
    assert "scores: f32[3, 7]" in succeeds("run", "scorer.engine", "-i", "in.npz")


@pytest.mark.parametrize("command", ["compile", "run", "opt"])
def test_the_model_is_not_overwritten(command):
    assert "would replace" in fails_in_a_line(command, "scorer.onnx", "-o", "./scorer.onnx")
    assert Path("scorer.onnx").read_bytes() == samples.scorer()


def test_slips_get_the_next_step(compiled):
    for words in ([], ["bnech", compiled], ["scorer.onnx"]):
        assert "the commands are compile, run, bench" in fails_in_a_line(*words)
    assert ".npz" in fails_in_a_line("run", compiled, "--shapes=ids:2", "-o", "out.npy")
    assert "name a target" in fails_in_a_line("inspect", "scorer.onnx", "--device=cuda:99")
    done = call("inspect", "scorer.onnx", "--offload=tensorrt", "--shapes=ids:2")
    assert done.returncode == 0 and "--shapes has no effect" in done.stderr


def test_an_absent_device():
    error = fails_in_a_line("run", "scorer.onnx", "-i", "in.npz", "--device", "cuda:99")
    assert re.search("(?i)cuda|gpu", error)


def test_options_that_do_not_apply(compiled):
    assert "compiled for cpu" in fails_in_a_line("bench", compiled, "--device", "cuda")
    assert "precision" in fails_in_a_line("bench", compiled, "--precision", "fp16")
    assert "nowhere/m.lsm" in fails_in_a_line("compile", "scorer.onnx", "-o", "nowhere/m.lsm")


@pytest.mark.parametrize("words", [[], ["polish"], ["compile", "scorer.onnx"], ["devices", "--x"]])
def test_bad_usage(words):
    assert "--help" in fails_in_a_line(*words)
