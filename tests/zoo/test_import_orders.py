"""Lissom, PyTorch and ONNX Runtime work in one process, whichever of them comes first."""

import itertools
import subprocess
import sys

import onnx
import pytest

from oracle import Case, build

START = """
import sys, numpy
x, results = numpy.linspace(-1, 1, 64 * 64, dtype="f").reshape(64, 64), []
device = sys.argv[1]
"""
USES = {
    "lissom": """
import lissom
results.append(lissom.compile("model.onnx", device=device).run({"x": x})["y"])
""",
    "torch": """
import torch
t = torch.from_numpy(x).to(device)
results.append((t @ t).tanh().cpu().numpy())
""",
    "onnxruntime": """
import onnxruntime
results += onnxruntime.InferenceSession("model.onnx").run(None, {"x": x})
""",
}
END = """
import onnxruntime_ep_lissom as plugin
onnxruntime.register_execution_provider_library("lissom", plugin.get_library_path())
session = onnxruntime.InferenceSession("model.onnx", None, plugin.get_ep_names())
assert session.get_providers()[0] == plugin.get_ep_name()
for y in results + session.run(None, {"x": x}):
    numpy.testing.assert_allclose(y, numpy.tanh(x @ x), atol=1e-4)
"""


@pytest.mark.parametrize("order", list(itertools.permutations(USES)), ids="-".join)
def test_each_computes_before_and_after_the_others(order, device, tmp_path):
    model = build(Case("float[n, n] x", "p = MatMul(x, x)  y = Tanh(p)"))
    onnx.save(model, tmp_path / "model.onnx")
    script = START + "".join(USES[name] for name in order) * 2 + END
    subprocess.run([sys.executable, "-c", script, device], cwd=tmp_path, check=True, timeout=300)
