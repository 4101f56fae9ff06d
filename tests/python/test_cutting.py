"""The option output_names, and what `inspect` says of an ONNX file."""

import json
from pathlib import Path

import numpy as np
import pytest

import lissom
import samples
from samples import from_text, scorer_inputs
from test_cli import call, succeeds

# Its nodes are out of order, a branch uses an outer value, and its end cannot be compiled.
ODD = from_text("""
    odd (float[n] x, bool c, float[?, 2] unused) => (float[n] z) {
        z = Frobnicate(y, unused)
        y = If(c) <then_branch = a () => (float[n] p) { p = Neg(twice) },
                   else_branch = b () => (float[n] q) { q = Neg(x) }>
        twice = Add(x, x)
    }""").SerializeToString()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("odd.onnx").write_bytes(ODD)
    Path("scorer.onnx").write_bytes(samples.scorer())


def test_inner_values_become_outputs_and_idle_inputs_go():
    feed = scorer_inputs(4)
    rows = samples.TABLE[feed["ids"]]
    outputs = lissom.compile("scorer.onnx", output_names=["product", "rows"]).run(feed)
    assert list(outputs) == ["product", "rows"]
    np.testing.assert_array_equal(outputs["rows"], rows)
    np.testing.assert_allclose(outputs["product"], (rows + feed["x"]) @ samples.WEIGHT, atol=1e-5)
    (port,) = lissom.compile(samples.scorer(), output_names="rows").inputs
    assert port.name == "ids"


def test_an_unsupported_end_can_be_cut_off():
    succeeds("compile", "odd.onnx", "--output-names", "y", "-o", "m.lsm")
    assert lissom.load("m.lsm").run({"x": [1.0, 2.0], "c": True})["y"].tolist() == [-2, -4]


def test_the_cache_tells_cuts_apart(monkeypatch):
    monkeypatch.delenv("LISSOM_CACHE_MB")
    for name in ("rows", "mixed"):
        model = lissom.compile("scorer.onnx", output_names=name, cache=True, cache_dir=".")
        assert [port.name for port in model.outputs] == [name]
    assert len(list(Path("lissom").glob("*.lsm"))) == 2


def test_a_cut_needs_values_of_an_onnx_models_main_graph():
    with pytest.raises(lissom.Error, match=r'odd.onnx: output_names: .* no value "p"'):
        lissom.compile("odd.onnx", output_names="p")
    with pytest.raises(lissom.Error, match="output_names applies only to ONNX models"):
        lissom.compile(lissom.ir.load("scorer.onnx"), output_names="rows")


def test_inspect_describes_a_model_that_it_cannot_compile():
    done = call("inspect", "odd.onnx")
    assert done.returncode == 1 and "unsupported operators:\n  Frobnicate" in done.stderr
    assert "opset     18" in done.stdout and "input     unused: f32[?, 2]" in done.stdout
    assert json.loads(call("inspect", "odd.onnx", "--json").stdout)["onnx"] == {
        "opset": 18,
        "operators": {"Add": 1, "Frobnicate": 1, "If": 1, "Neg": 2},
        "unsupported": ["Frobnicate"],
    }
    assert succeeds("inspect", "odd.onnx", "--output-names=y", "--json")["programs"]
