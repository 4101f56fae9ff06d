"""The modules with NVIDIA's real libraries, as far as that goes with no GPU.

LISSOM_TENSORRT_WHEELS names a folder with a folder for each wheel, as the Makefile fills it.
"""

import json
import os
import re
from pathlib import Path

import onnx
import pytest
from exported import bounds_of, each_model, file_of, options_for

from offload_support import as_flags
from oracle import build
from test_cli import COMMAND, call, fails_in_a_line, succeeds
from test_tensorrt import BATCHES, COUNTS, FILLED, LAYER, TWO_PROFILES

WHEELS = Path(os.environ.get("LISSOM_TENSORRT_WHEELS", "build/tensorrt-wheels"))


def use(monkeypatch, family, wheel, file):
    if not (COMMAND.parents[1] / "lib" / f"liblissom_tensorrt_{family}.so").exists():
        pytest.skip(f"the headers of the family {family} were not named")
    (library,) = (WHEELS / wheel).glob(f"*/{file}")
    monkeypatch.setenv("LISSOM_TENSORRT", str(library))
    monkeypatch.setenv("LISSOM_CACHE_MB", "0")


@pytest.fixture(params=["rtx-1.6", "rtx-1.7"])
def rtx(request, monkeypatch):
    use(monkeypatch, "rtx", request.param, "libtensorrt_rtx.so.1")
    monkeypatch.setenv("LISSOM_TENSORRT_LOG", "1")


def saved(case, folder):
    onnx.save(build(case), folder / "model.onnx")
    return folder / "model.onnx"


def compiling(model, folder, target="sm_89"):
    return "compile", model, "--target", target, "--offload", "tensorrt", "-o", folder / "model.lsm"


def stored_and_read_back(model, folder, *flags):
    """The file's only region, and the bounds that TensorRT reported for each profile and input."""
    done = call(*compiling(model, folder), *flags)
    assert done.returncode == 0 and "lissom: warning" not in done.stderr, done.stderr
    (program,) = succeeds("inspect", folder / "model.lsm", "--json")["programs"]
    (folder / "model.lsm").unlink()  # It may be large, and pytest would keep it.
    (region,) = program["regions"]
    lines = re.findall(r'profile (\d+): \w+ of "(.*)": min (.*) opt (.*) max (.*)', done.stderr)
    return region, {(int(n), name): list(map(json.loads, bounds)) for n, name, *bounds in lines}


def test_shapes_read_back_as_they_were_given(rtx, tmp_path):
    _, bounds = stored_and_read_back(saved(LAYER, tmp_path), tmp_path, *as_flags(TWO_PROFILES))
    assert bounds == {(0, "x"): [[1, 8], [2, 8], [4, 8]], (1, "x"): [[10, 8], [16, 8], [33, 8]]}


def test_values_read_back_as_they_were_given(rtx, tmp_path):
    _, bounds = stored_and_read_back(saved(FILLED, tmp_path), tmp_path, *as_flags(COUNTS))
    assert bounds == {(0, "size0"): [[2], [5], [11]]}


def test_rtx_is_refused_for_a_cpu(rtx, tmp_path):
    error = fails_in_a_line(*compiling(saved(LAYER, tmp_path), tmp_path, "x86-64-v3"))
    assert "TensorRT needs the device cuda" in error


@each_model
def test_a_suite_model_is_stored_as_an_engine(rtx, case, tmp_path):
    path, given = file_of(case), bounds_of(case)
    flags = as_flags(options_for(given))
    region, bounds = stored_and_read_back(path, tmp_path, "--precision=fp16", *flags)
    assert region["bytes"] > path.stat().st_size / 4  # The weights are in it, in half the size.
    assert bounds == {(0, input_name): sizes for input_name, sizes in given.items()}


@pytest.mark.parametrize("family", [10, 11])
def test_a_lean_runtime_opens_and_cannot_build(monkeypatch, tmp_path, family):
    use(monkeypatch, family, f"lean-{family}", f"libnvinfer_lean.so.{family}")
    error = fails_in_a_line(*compiling(saved(LAYER, tmp_path), tmp_path), *as_flags(BATCHES))
    assert re.search(rf"the lean runtime of TensorRT {family}\.\d+\.\d+\.\d+, which cannot", error)
