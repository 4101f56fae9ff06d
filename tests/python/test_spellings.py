"""Files, paths, shapes and flags as people bring them from other tools."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
import samples
from graphs import model_of
from samples import check_scorer, scorer_inputs
from test_cli import call, fails_in_a_line, folder, succeeds  # noqa: F401 (a fixture)

INPUTS = scorer_inputs(3)  # As in in.npz.


def save_pb(path, array, name=None):
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(array, name), path)


def check_run(*words):
    succeeds("run", "scorer.onnx", *words, "-o", "out.npz")
    check_scorer(np.load("out.npz"), INPUTS)


def test_tensor_protos_by_their_own_names_or_by_others():
    typed = onnx.helper.make_tensor("ids", onnx.TensorProto.INT64, [3], INPUTS["ids"].tolist())
    onnx.save_tensor(typed, "ids.pb")
    save_pb("x.pb", INPUTS["x"], "something else")
    check_run("-i", "ids.pb", "-i", "x=x.pb")
    assert '"something else"' in fails_in_a_line("run", "scorer.onnx", "-i", "ids.pb", "-i", "x.pb")


@pytest.mark.parametrize("has_names", [False, True])
def test_a_folder_of_onnx_test_data(has_names):
    outputs = lissom.compile("scorer.onnx").run(INPUTS)
    for role, arrays in (("input", INPUTS), ("output", outputs)):
        for place, (name, array) in enumerate(arrays.items()):
            save_pb(f"set/{role}_{place}.pb", array, name if has_names else None)
    words = ["check", "scorer.onnx", "-i", "set", "--outputs", "set/"]
    assert succeeds(*words, "--json")["warnings"] == []
    save_pb("set/output_1.pb", outputs["mixed"] + 1)
    assert call(*words).returncode == 3
    assert "no input_0.pb" in fails_in_a_line("run", "scorer.onnx", "-i", ".")


def test_extensions_may_be_in_capitals():
    succeeds("opt", "scorer.onnx", "-o", "SCORER.LIR")
    save_pb("X.PB", INPUTS["x"])
    np.savez("ids.npz", ids=INPUTS["ids"])
    succeeds("run", "SCORER.LIR", "-i", "ids.npz", "-i", "x=X.PB", "-o", "out.npz")
    check_scorer(np.load("out.npz"), INPUTS)
    assert succeeds("inspect", "SCORER.LIR", "--json")["onnx"] is None
    Path("DAMAGED.Lsm").write_bytes(bytes(100))
    assert "not an .lsm file" in fails_in_a_line("inspect", "DAMAGED.Lsm")
    with pytest.raises(lissom.Error, match="only an ONNX model"):
        lissom.quantize("SCORER.LIR", [INPUTS], "int8.onnx")


def test_arrays_that_were_saved_without_names():
    np.savez("both.npz", *INPUTS.values())
    check_run("-i", "both.npz")
    np.savez("first.npz", INPUTS["ids"])
    np.savez("second.npz", INPUTS["x"])
    check_run("-i", "first.npz", "-i", "x=second.npz")
    assert "and as arr_0" in fails_in_a_line(
        "run", "scorer.onnx", "-i", "first.npz", "-i", "in.npz"
    )
    np.savez("three.npz", *INPUTS.values(), 1)
    assert '"arr_2"' in fails_in_a_line("run", "scorer.onnx", "-i", "three.npz")


def test_files_that_hold_no_tensor_are_named():
    INPUTS["x"].tofile("x.bin")
    assert "x.bin: not an .npy" in fails_in_a_line("run", "scorer.onnx", "-i", "x=x.bin")
    sequence = onnx.numpy_helper.from_list([INPUTS["x"]], "x")
    for name, content in (
        ("list", sequence.SerializeToString()),
        ("none", b""),
        ("model", samples.scorer()),
    ):
        Path(f"{name}.pb").write_bytes(content)
        assert f"{name}.pb: " in fails_in_a_line("run", "scorer.onnx", "-i", f"x={name}.pb")


@pytest.mark.parametrize("name", ["modèles d'été (2), a=b;c 模型", os.fsdecode(b"caf\xe9")])
def test_paths_with_anything_in_them(name):
    place = Path(name)
    place.mkdir()
    model = onnx.load("scorer.onnx")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="poids é.bin", size_threshold=0)
    Path("poids é.bin").rename(place / "poids é.bin")
    source = Path("m.onnx").rename(place / f"{name}.ONNX")
    inputs = Path("in.npz").rename(place / f"{name}.NPZ")
    compiled, written = place / f"{name}.lsm", place / "out.npz"
    succeeds("compile", source, "-o", compiled, "--cache-dir", place, "--json")
    succeeds("run", compiled, "-i", inputs, "-o", written)
    check_scorer(np.load(written), INPUTS)
    lissom.compile(source, cache_dir=place).save(compiled)
    check_scorer(lissom.load(compiled).run(INPUTS), INPUTS)
    with pytest.raises(lissom.Error, match=r"absent\.onnx: cannot open"):
        lissom.compile(place / "absent.onnx")


@pytest.fixture
def colons():
    model = model_of("y = Relu(x)", {"x": np.empty((1, 1), np.float32)}, symbolic=True)
    model.graph.input[0].name = model.graph.node[0].input[0] = "in put:0"
    onnx.save(model, "colons.onnx")
    return "colons.onnx"


@pytest.mark.parametrize(
    "shape",
    ["in put:0:2x3", " in put:0 : 2 X 3 ,", "'in put:0':2x3", '"in put:0":2X3\r\n'],
)
def test_spellings_of_a_shape(shape, colons):
    assert "y: f32[2, 3]" in succeeds("run", colons, "--shapes", shape, f"--optShapes={shape}")
    assert lissom.compile(colons, fix_shapes=shape).outputs[0].shape == (2, 3)


@pytest.mark.parametrize("shape", ["2x3", "x:[2,3]", "x:-1x5", "x:2*5", "x:2x", "x:2x5 ids:2"])
def test_a_misspelled_shape_is_not_guessed_at(shape):
    error = fails_in_a_line("run", "scorer.onnx", "--shapes", shape)
    assert re.search("write s(hap|iz)es as|has no input", error)


def test_trtexecs_flags_give_the_file_that_ours_do():
    ours = "--min-shapes ids:1 --opt-shapes ids:64 --max-shapes ids:99 --precision fp16"
    succeeds("compile", "scorer.onnx", "-o", "ours.lsm", *ours.split())
    theirs = "--minShapes=ids:1 --maxShapes ids:99 --fp16 --noTF32"
    for words in (
        "--onnx=scorer.onnx --saveEngine=m.lsm --optShapes=ids:64 --skipInference",
        "--saveEngine m.lsm --onnx scorer.onnx --shapes ids:64",
        "compile scorer.onnx -o m.lsm --optShapes=ids:64",
    ):
        succeeds(*words.split(), *theirs.split())
        assert Path("m.lsm").read_bytes() == Path("ours.lsm").read_bytes()
        Path("m.lsm").unlink()
    succeeds("--onnx=scorer.onnx", "--saveEngine=m.lsm")
    assert Path("m.lsm").read_bytes() != Path("ours.lsm").read_bytes()


def test_trtexecs_flags_imply_a_command(colons):
    succeeds(f"--onnx={colons}", "--saveEngine=m.lsm")
    np.save("x.npy", np.float32([[-1, 7]]))
    words = ["--loadEngine=m.lsm", "--loadInputs='in put:0':x.npy"]
    assert "median" in succeeds(*words, "--duration=0", "--useCudaGraph", "--infStreams=2")
    assert succeeds(*words, "--dumpOutput") == succeeds("run", "m.lsm", "-i", "x.npy")
    assert "peaks" in succeeds(*words, "--dumpProfile", "--json")
    assert succeeds(words[0], "--dumpLayerInfo") == succeeds("inspect", "m.lsm")


def test_trtexecs_flags_that_do_nothing_say_so():
    words = "--onnx=scorer.onnx --saveEngine=m.lsm --optShapes=ids:8 --shapes ids:5 --warmUp=200"
    done = call(*words.split(), "--memPoolSize=workspace:512")
    assert done.returncode == 0 and Path("m.lsm").exists()
    idle = re.findall(r"warning: (\S+) has no effect", done.stderr)
    assert idle == ["--warmUp", "--shapes", "workspace"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--int8", "lissom quantize"),
        ("--layerPrecisions=a:fp32", "--keep-fp32"),
        ("--fp16 --bf16", "--precision"),
        ("--device=99", "cuda:99"),
        ("--fp16=false", "--fp16 takes no value"),
        ("--optShapes", "--optShapes needs a value"),
        ("--memPoolSize=dlaSRAM:1", "the only pool"),
        ("--memPoolSize='", "expected NAME:VALUE"),
        ("--sparsity=enable", "--sparsity"),
    ],
)
def test_trtexecs_flags_that_would_mislead_are_refused(words, cause):
    assert cause in fails_in_a_line("--onnx=scorer.onnx", "--saveEngine=m.lsm", *words.split())
    assert not Path("m.lsm").exists()


def test_an_output_may_have_its_own_tolerance():
    outputs = lissom.compile("scorer.onnx").run(INPUTS)
    np.savez("off.npz", scores=outputs["scores"], mixed=1.01 * outputs["mixed"])
    words = ["check", "scorer.onnx", "-i", "in.npz", "--outputs", "off.npz", "--tolerance"]
    assert "of at most 0.02" in succeeds(*words, "mixed=0.02")
    assert call(*words, "scores=0.02").returncode == 3
    assert call(*words, "mixed=1e-3", "--tolerance", "1").returncode == 3
    assert 'no output "y"' in fails_in_a_line(*words, "y=1")
    for bad in ("mixed=", "-1", "nan", "1%"):
        assert "--tolerance" in fails_in_a_line(*words, bad)
    done = call("check", "scorer.onnx", "--precision=fp16", "--tolerance=scores=1e-7")
    assert done.returncode == 3 and "rounding errors" in done.stdout
