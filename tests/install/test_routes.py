"""Each way to install gives a command and a module that work with no checkout and no compiler.

These build the committed tree, and take several minutes.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
example (float[n, 2] x) => (float[n, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
    product = MatMul(x, w)
    y = Relu(product)
}
"""

FROM_PYTHON = """
import lissom, numpy
numpy.savez("module.npz", **lissom.compile("model.onnx").run(dict(numpy.load("in.npz"))))
lissom.compile("model.onnx", device="cuda", target="sm_90").save("gpu.lsm")
"""


FROM_ONNXRUNTIME = """
import numpy, onnxruntime, onnxruntime_ep_lissom as plugin
onnxruntime.register_execution_provider_library("lissom", plugin.get_library_path())
settings = onnxruntime.SessionOptions()
settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("model.onnx", settings, plugin.get_ep_names())
numpy.savez("plugin.npz", y=session.run(None, dict(numpy.load("in.npz")))[0])
"""


def audited(wheel):
    """The manylinux wheel, which is no more than this one with another tag."""
    folder, tools = wheel.parent / "dist", Path(sys.executable).parent
    command = [tools / "auditwheel", "repair", "--wheel-dir", folder, wheel]
    subprocess.run(command, env={"PATH": f"{tools}:{os.environ['PATH']}"}, check=True)
    (repaired,) = folder.glob("lissom-*-abi3-manylinux_*_x86_64.whl")
    with zipfile.ZipFile(repaired) as archive:
        names = set(archive.namelist())
    assert not [name for name in names if name.startswith("lissom.libs/")]
    assert {"lissom/py.typed", "lissom/_native.pyi", "onnxruntime_ep_lissom/py.typed"} <= names
    assert {name for name in names if "liblissom.so" in name} == {"lissom/lib/liblissom.so.1"}
    notice = (Path(__file__).parents[2] / "NOTICE").read_text()
    licences = [name for name in names if re.fullmatch(r"lissom/share/doc/lissom/.+/.+", name)]
    assert len(licences) == len(re.findall(r"^  \S", notice, re.MULTILINE)) - 1
    return repaired


def install(route, python, checkout, scratch):
    # With one layout of folders under ccache's base, only the first route compiles anything.
    env = {**os.environ, "TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch)}

    def pip(*arguments):
        command = [python, "-m", "pip", *arguments, "--config-settings=build-dir=build"]
        subprocess.run(command, cwd=checkout, env=env, check=True)

    if route == "folder":
        pip("install", ".[cuda]")
    elif route == "git":
        # Older releases of pip cannot name an extra beside a URL that has no host.
        pip("install", f"git+{checkout.as_uri()}", "nvidia-cuda-nvrtc>=13,<14")
    else:
        pip("wheel", "--no-deps", "--wheel-dir", scratch, ".")
        pip("install", f"{audited(*scratch.glob('lissom-*-abi3-*.whl'))}[cuda]")


@pytest.mark.parametrize("route", ["folder", "wheel", "git"])
def test_works_outside_the_checkout(route, tmp_path):
    checkout = tmp_path / "checkout"
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[2], checkout], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv" / "bin"
    install(route, programs / "python", checkout, tmp_path)
    shutil.rmtree(checkout)
    subprocess.run([programs / "python", "-m", "pip", "install", "onnxruntime"], check=True)

    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    x = np.random.default_rng(0).standard_normal((5, 2), dtype=np.float32)
    np.savez(tmp_path / "in.npz", x=x)
    for command in (
        ["lissom", "compile", "model.onnx", "-o", "model.lsm"],
        ["lissom", "run", "model.lsm", "--inputs", "in.npz", "-o", "command.npz"],
        ["python", "-c", FROM_PYTHON],
        ["python", "-c", FROM_ONNXRUNTIME],
    ):
        env = {"PATH": str(programs), "LISSOM_CACHE_MB": "0", "ORT_DISABLE_TELEMETRY": "1"}
        subprocess.run(command, cwd=tmp_path, env=env, check=True)

    expected = np.maximum(x @ np.arange(1, 7).reshape(2, 3), 0)
    for name in ("command.npz", "module.npz", "plugin.npz"):
        np.testing.assert_allclose(np.load(tmp_path / name)["y"], expected, atol=1e-5)
    assert (tmp_path / "gpu.lsm").stat().st_size > 0
