"""Values that are not plain tensors of everyday numbers, in Python and on the command line."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import lissom
import samples
from test_cli import fails_in_a_line, succeeds

MIXED = samples.from_text("""
    mixed (string[n] words, seq(float[?]) rows, optional(int64[2]) maybe, float[] any, float[2] w)
        => (string[n] same, seq(float[?]) more, optional(int64[2]) perhaps, float[] negated)
        <float[2] w = {1, 2}> {
        same = Identity(words)
        more = SequenceInsert(rows, w)
        perhaps = Identity(maybe)
        negated = Neg(any)
    }""").SerializeToString()
WORDS = ["", "dög", "a\0b", "\U0001f40d", "\udcff"]
ROWS = [np.ones(3, np.float32), np.arange(8, dtype=np.float32)[::2]]
FEED = {"words": WORDS, "rows": ROWS, "any": np.ones((2, 1, 3), np.float32)}


@pytest.fixture(scope="module")
def session():
    return lissom.InferenceSession(MIXED)


def test_values_of_every_kind(device):
    model = lissom.compile(MIXED, device=device)
    outputs = model.run(FEED)
    assert outputs["same"].dtype == object and list(outputs["same"]) == WORDS
    assert [list(row) for row in outputs["more"]] == [[1, 1, 1], [0, 2, 4, 6], [1, 2]]
    assert outputs["perhaps"] is None
    np.testing.assert_array_equal(outputs["negated"], -FEED["any"], strict=True)

    outputs = model.run({"words": [], "rows": [], "maybe": [3, 4], "any": 5, "w": [6, 7]})
    assert outputs["same"].shape == (0,) and outputs["negated"].shape == ()
    assert [list(row) for row in outputs["more"]] == [[6, 7]] and list(outputs["perhaps"]) == [3, 4]


@pytest.mark.parametrize("dtype", [object, str, bytes])
def test_arrays_of_strings(session, dtype):
    (same,) = session.run(["same"], FEED | {"words": np.array(["a", "x", "bc"], dtype)[::-2]})
    assert list(same) == ["bc", "a"]


def test_ports(session):
    _, rows, maybe, unranked, w = session.model.inputs
    assert rows == lissom.Port("rows", np.dtype(np.float32), (None,), is_sequence=True)
    assert maybe.is_optional and unranked.shape is None and w.has_default and not w.is_optional
    types = ["tensor(string)", "seq(tensor(float))", "optional(tensor(int64))", "tensor(float)"]
    assert [port.type for port in session.get_inputs()] == types
    assert [port.type for port in session.get_outputs()] == types
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("words", np.ones(2), "string.*f64"),
        ("words", ["a", 1], "int"),
        ("words", None, "missing"),
        ("rows", ROWS[0], "list"),
        ("rows", [np.ones(2)], "f32.*f64"),
        ("any", np.array(["a"]), "f32.*string"),
        ("maybe", [1, 2, 3], "axis 0 must be 2"),
    ],
)
def test_bad_values(session, name, value, message):
    with pytest.raises(lissom.Error, match=f'"{name}".*{message}'):
        session.run(None, FEED | {name: value})


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4", "uint2"])
def test_narrow_types_keep_their_bits(name, tmp_path):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x = np.array([[0, 1, 2], [3, 2, 1]], np.float32).astype(dtype)
    model = lissom.compile(samples.transposer(dtype))
    y = model.run({"x": x})["y"]
    assert y.dtype == model.inputs[0].dtype == dtype and y.tobytes() == x.T.tobytes()

    model.save(tmp_path / "m.lsm")
    np.save(tmp_path / "x.npy", x.view("V1"))
    succeeds("run", tmp_path / "m.lsm", "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz")["y"].tobytes() == y.tobytes()


def test_the_command_line(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session.model.save("m.lsm")
    np.savez("in.npz", **{"words": np.array(WORDS), "rows/0": ROWS[0], "rows/1": ROWS[1]})
    onnx.save_tensor(onnx.numpy_helper.from_array(FEED["any"], "any"), "any.pb")
    inputs = ("-i", "in.npz", "-i", "any.pb")
    report = succeeds("run", "m.lsm", *inputs, "-o", "out.npz", "--json")
    assert len(report["outputs"][1]["items"]) == 3 and report["outputs"][2]["absent"]
    saved = np.load("out.npz")
    assert set(saved) == {"same", "more/0", "more/1", "more/2", "negated"}
    assert list(saved["same"]) == WORDS
    assert "passed" in succeeds("check", "m.lsm", *inputs, "--outputs", "out.npz")

    text = succeeds("inspect", "m.lsm")
    assert "rows: sequence f32[?]" in text and "any: f32[...]" in text and "default" in text
    assert "--shapes rows:" in fails_in_a_line("bench", "m.lsm", "--shapes", "words:2")
    timing = ("bench", "m.lsm", "--shapes", "words:2,rows:3,any:2x2", "--seconds", "0")
    assert "median" in succeeds(*timing)
    assert "all kernels" in succeeds("profile", *timing[1:4])
    np.save("objects.npy", np.array(WORDS, object))
    assert "astype(str)" in fails_in_a_line("run", "m.lsm", "-i", "words=objects.npy")
    (tmp_path / "bad.pb").write_bytes(b"\xff" * 9)
    assert "bad.pb" in fails_in_a_line("run", "m.lsm", "-i", "bad.pb")
