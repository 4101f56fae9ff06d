"""Finding TensorRT's library, its headers and our module, and what is said when one is missing."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from oracle import build, reference_session
from tensorrt_double import FOLDER, LIBRARY
from test_cli import COMMAND, call, fails_in_a_line, succeeds
from test_tensorrt import LAYER

ROOT = Path(__file__).parents[2]


@pytest.fixture
def model(tmp_path):
    onnx.save(build(LAYER), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def compiling(model):
    return "compile", model, "--offload", "tensorrt", "-o", model.with_suffix(".lsm")


def warning_of_a_run(model):
    """The compiled model must give the right answer all the same."""
    x = np.random.default_rng(0).standard_normal((1, 8), np.float32)
    inputs, outputs = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(inputs, x=x)
    done = call("run", model.with_suffix(".lsm"), "--inputs", inputs, "-o", outputs)
    assert done.returncode == 0, done.stderr
    (wanted,) = reference_session(onnx.load(model)).run(None, {"x": x})
    np.testing.assert_allclose(np.load(outputs)["y"], wanted, atol=1e-5)
    assert done.stderr.count("\n") <= 1
    return done.stderr


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("TENSORRT_DOUBLE_VERSION", "8601", "is TensorRT 8.6, and Lissom needs 10 or later"),
        ("TENSORRT_DOUBLE_VERSION", "9300", "is TensorRT 9.3, and Lissom needs 10 or later"),
        ("TENSORRT_DOUBLE_VERSION", "101601", "has no module for TensorRT 10"),
        ("TENSORRT_DOUBLE_VERSION", "110100", "was compiled for TensorRT 11.99.0.0 and later"),
        ("LISSOM_TENSORRT_MODULES", "/nowhere", "/nowhere has no module for TensorRT 11"),
        ("LISSOM_TENSORRT", "/nowhere/libnvinfer.so", "that LISSOM_TENSORRT names: /nowhere/"),
        ("LISSOM_TENSORRT", "libm.so.6", "has no function getInferLibVersion"),
    ],
)
def test_what_is_wrong_fails_a_compile_and_is_a_warning_at_load(
    double, model, monkeypatch, variable, value, cause
):
    succeeds(*compiling(model))
    monkeypatch.setenv(variable, value)
    assert cause in warning_of_a_run(model)
    assert cause in fails_in_a_line(*compiling(model))


@pytest.mark.parametrize(
    ("version", "cause"),
    [("119901", "of another version"), ("19900", "this process uses TensorRT-RTX 1.99")],
)
def test_an_engine_fits_the_version_that_built_it(double, model, monkeypatch, version, cause):
    succeeds(*compiling(model))
    assert warning_of_a_run(model) == ""
    monkeypatch.setenv("TENSORRT_DOUBLE_VERSION", version)
    warning = warning_of_a_run(model)
    assert "an engine that TensorRT 11.99.0.0 built" in warning and cause in warning


def test_each_version_has_its_own_engines_in_the_cache(double, model, monkeypatch, tmp_path):
    monkeypatch.setenv("LISSOM_CACHE_MB", "64")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for version in ("119900", "119901", "19900", "119900"):
        monkeypatch.setenv("TENSORRT_DOUBLE_VERSION", version)
        succeeds(*compiling(model))
    assert len(list(tmp_path.glob("lissom/*.engine"))) == 3


def test_without_any_module(model, monkeypatch, tmp_path):
    monkeypatch.delenv("LISSOM_TENSORRT", raising=False)
    monkeypatch.setenv("LISSOM_TENSORRT_MODULES", str(tmp_path))
    error = fails_in_a_line(*compiling(model))
    assert "no module for TensorRT" in error and "LISSOM_TENSORRT_INCLUDE_DIRS" in error


def test_the_library_is_found_in_a_wheel_or_on_the_system(double, model, monkeypatch, tmp_path):
    package = tmp_path / "site-packages" / "lissom" / "lib"
    package.mkdir(parents=True)
    (package / "liblissom.so.1").symlink_to(COMMAND.parents[1] / "lib" / "liblissom.so.1")
    shutil.copy(FOLDER / "liblissom_tensorrt_11.so", package)
    monkeypatch.delenv("LISSOM_TENSORRT")
    monkeypatch.delenv("LISSOM_TENSORRT_MODULES")
    others = os.environ.get("LD_LIBRARY_PATH", "")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{package}:{tmp_path / 'system'}:{others}")
    error = fails_in_a_line(*compiling(model))
    if "was compiled for" in error:
        pytest.skip("this system has a TensorRT 11 of its own")
    assert "(libnvinfer.so.11, libnvinfer_lean.so.11) is neither in NVIDIA's wheels nor" in error

    wheel = tmp_path / "site-packages" / "tensorrt_libs"
    wheel.mkdir()
    (wheel / "libnvinfer.so.8").symlink_to(LIBRARY)
    with monkeypatch.context() as old:
        old.setenv("TENSORRT_DOUBLE_VERSION", "8601")
        assert "libnvinfer.so.8 is TensorRT 8.6, and Lissom" in fails_in_a_line(*compiling(model))
    (wheel / "libnvinfer.so.11").symlink_to(LIBRARY)
    assert "cannot open TensorRT's parser" in fails_in_a_line(*compiling(model))
    (wheel / "libnvonnxparser.so.11").symlink_to(LIBRARY)
    succeeds(*compiling(model))
    system = wheel.rename(tmp_path / "system")
    assert warning_of_a_run(model) == ""
    (system / "libnvinfer.so.11").unlink()
    (system / "libnvinfer.so.11").write_text("no library")
    assert f"cannot open libnvinfer.so.11: {system}" in warning_of_a_run(model)


@pytest.mark.parametrize(
    ("kind", "version", "said"),
    [
        ("NV_TENSORRT_{}", (8, 6), "has TensorRT 8.6, and Lissom needs 10 or later"),
        ("NV_TENSORRT_{}", (10, 0), "family 10"),
        ("TRT_{}_ENTERPRISE", (11, 1), "family 11"),
        ("TRT_{}_RTX", (1, 4), "has TensorRT-RTX 1.4, and Lissom needs 1.5 or later"),
        ("TRT_{}_RTX", (1, 10), "family rtx"),
        ("OTHER_{}", (10, 0), "has no NvInferVersion.h that gives TensorRT's version"),
    ],
)
def test_the_build_tells_the_family_of_headers(tmp_path, kind, version, said):
    if shutil.which("cmake") is None:
        pytest.skip("this machine has no CMake")
    lines = (
        f"#define {kind.format(part)} {number}\n"
        for part, number in zip(("MAJOR", "MINOR"), version, strict=True)
    )
    (tmp_path / "NvInferVersion.h").write_text("".join(lines))
    (tmp_path / "NvOnnxParser.h").touch()
    (tmp_path / "script.cmake").write_text(
        f"include({ROOT}/src/tensorrt/Families.cmake)\n"
        f"lissom_tensorrt_family({tmp_path} FATAL_ERROR family)\n"
        'message("family ${family}")\n'
    )
    done = subprocess.run(
        ["cmake", "-P", tmp_path / "script.cmake"], capture_output=True, text=True
    )
    assert said in " ".join(done.stderr.split())
    assert (done.returncode == 0) == said.startswith("family")
