"""`lissom check` and keep_fp32. tests/tools plants the faults that only a bug could make."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
import samples
from test_cli import call, fails_in_a_line, succeeds


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, **scales):
    """As m.onnx, with a random 16x16 weight of each scale. Nodes go by their outputs' names."""
    model = samples.from_text(text)
    random = np.random.default_rng(0)
    for name, scale in scales.items():
        weight = (scale * random.standard_normal((16, 16)) / 4).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, "m.onnx")


def check(*words):
    done = call("check", "m.onnx", "--json", *words)
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 3)
    return report


def cause(*words):
    found = check(*words)["cause"]
    return found["kind"], found["node"]


def test_a_sound_model_passes(device):
    Path("m.onnx").write_bytes(samples.scorer())
    report = check("--device", device)
    assert report["passed"] and report["cause"] is None and not report["warnings"]
    assert [output["name"] for output in report["outputs"]] == ["scores", "mixed"]
    text = succeeds("check", "m.onnx", "--shapes", "ids:0")
    assert 'output "scores" is empty' in text and "passed" in text


def test_saved_outputs():
    Path("m.onnx").write_bytes(samples.scorer())
    np.savez("in.npz", **samples.scorer_inputs(4))
    succeeds("compile", "m.onnx", "-o", "m.lsm")
    succeeds("run", "m.lsm", "-i", "in.npz", "-o", "out.npz")
    assert "passed" in succeeds("check", "m.lsm", "-i", "in.npz", "--outputs", "out.npz")
    assert "--outputs" in fails_in_a_line("check", "m.lsm")

    saved = dict(np.load("out.npz"))
    saved["mixed"][1, 2] += 0.01
    np.savez("off.npz", **saved)
    assert cause("-i", "in.npz", "--outputs", "off.npz") == ("saved-outputs", "mixed")
    assert check("-i", "in.npz", "--outputs", "off.npz", "--tolerance", "0.1")["passed"]
    np.savez("other.npz", logits=saved["mixed"])
    assert '"logits"' in fails_in_a_line("check", "m.lsm", "-i", "in.npz", "--outputs", "other.npz")


def test_a_constant_output_gets_a_warning():
    write("g (float[3] x) => (float[3] y) { size = Abs(x)  below = Neg(size)  y = Relu(below) }")
    assert "constant" in check()["warnings"][0]


def test_the_nan_that_reaches_an_output_is_named_inside_its_kernel(device):
    write(
        """g (float[4, 16] x) => (float[4, 16] y) {
            harmless = Log(x)  odd = IsNaN(harmless)  safe = Where(odd, x, harmless)
            product = MatMul(safe, w)  root = Sqrt(product)  y = Tanh(root)
        }""",
        w=1,
    )
    assert cause("--device", device) == ("nan", "root")


def test_a_nan_inside_a_branch():
    write("""g (bool c, float[n] x) => (float[n] y) {
        picked = If(c) <then_branch = t () => (float[n] a) { root = Sqrt(x)  a = Exp(root) },
                        else_branch = e () => (float[n] b) { b = Log(x) }>
        y = Neg(picked)
    }""")
    assert cause() == ("nan", "root")


ILL_CONDITIONED = """g (float[8, 16] x) => (float[8, 16] y) {
    product = MatMul(x, w)  angle = MatMul(product, v)  wave = Sin(angle)  y = MatMul(wave, u)
}"""


def test_an_ill_conditioned_node_is_not_called_wrong(device):
    write(ILL_CONDITIONED, w=1, v=300, u=1)
    assert cause("--precision", "fp16", "--device", device) == ("ill-conditioned", "wave")


def test_an_ill_conditioned_node_explains_other_saved_outputs():
    write(ILL_CONDITIONED, w=1, v=1e5, u=1)
    x = np.random.default_rng(0).standard_normal((8, 16), np.float32)
    w, v, u = map(onnx.numpy_helper.to_array, onnx.load("m.onnx").graph.initializer)
    np.save("x.npy", x)
    np.save("y.npy", (np.sin(x.astype(np.float64) @ w @ v) @ u).astype(np.float32))
    assert cause("-i", "x.npy", "--outputs", "y.npy") == ("ill-conditioned", "wave")


def test_the_nodes_that_overflow_are_named_and_can_be_pinned(device):
    write(
        """g (float[8, 16] x) => (float[8, 16] y) {
            first = MatMul(x, a)  large = MatMul(first, b)  small = MatMul(large, c)
            y = MatMul(small, d)
        }""",
        a=1000,
        b=1000,
        c=1e-3,
        d=1e-3,
    )
    half = ("--precision", "fp16", "--device", device)
    report = check(*half)
    assert (report["cause"]["kind"], report["cause"]["node"]) == ("overflow", "large")
    assert report["keep_fp32"] == "large,small"
    assert "--keep-fp32 'large,small'" in call("check", "m.onnx", *half).stdout
    pinned = check(*half, "--keep-fp32", "large,small")
    assert pinned["passed"] and not pinned["overflows"]
    assert pinned["outputs"][0]["error"] > 1e-5  # The others are still in fp16.
    assert '"huge"' in fails_in_a_line("check", "m.onnx", *half, "--keep-fp32", "large,huge")


def test_a_pin_outlives_the_merging_of_its_node():
    write(
        """g (float[8, 16] x) => (float[8, 16] y) {
            q = MatMul(x, a)  k = MatMul(x, b)  y = Div(q, k)
        }""",
        a=1,
        b=1e6,
    )
    x = {"x": np.random.default_rng(0).standard_normal((8, 16), np.float32)}
    pinned = lissom.compile("m.onnx", precision="fp16", keep_fp32=["k"])
    np.testing.assert_allclose(pinned.run(x)["y"], lissom.compile("m.onnx").run(x)["y"], rtol=1e-5)
