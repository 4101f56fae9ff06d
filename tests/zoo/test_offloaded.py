"""The benchmark suite and YOLO with NMS, partitioned for TensorRT.

LISSOM_SUITE may name a folder of the exported models.
"""

import os
from pathlib import Path

import onnx
import pytest

import accuracy
import lissom
import sources
from export import export
from offload_support import assert_same_answer, build_with_rtx, partition, run_region
from oracle import reference_session
from suite import CASES
from tensorrt_double import double  # noqa: F401
from torch_engines import Network

FOLDER = Path(os.environ.get("LISSOM_SUITE", "build/suite/dynamo"))


def profile_around(case):
    shapes = [case.input_shapes(shape) for shape in case.shapes]

    def spelled(pick):
        sizes = {
            name: map(pick, zip(*(each[name] for each in shapes), strict=True))
            for name in shapes[0]
        }
        return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in sizes.items())

    picks = {"min": min, "opt": lambda sizes: sizes[0], "max": max}
    return [f"--{part}-shapes={spelled(pick)}" for part, pick in picks.items()]


@pytest.fixture(params=[name for name, case in CASES.items() if case.in_suite])
def case(request):
    export(CASES[request.param], "dynamo", FOLDER / f"{request.param}.onnx")
    return CASES[request.param]


@pytest.fixture(params=["fp32", "fp16"])
def region(request, case, tmp_path):
    """The whole model, with its symbolic sizes."""
    flags = [*profile_around(case), f"--precision={request.param}"]
    report = partition(FOLDER / f"{case.name}.onnx", tmp_path, *flags)
    assert report["left_out"] == []
    (only,) = report["regions"]
    yield only | {"precision": request.param}
    Path(only["path"]).unlink()  # It is large, and pytest would keep it.


def test_a_suite_model_as_one_region_gives_its_answer(case, region):
    feed = case.inputs(case.shapes[1])
    outputs = reference_session(onnx.load(FOLDER / f"{case.name}.onnx")).run(None, feed)
    expected = dict(zip(case.outputs, outputs, strict=True))
    limits = accuracy.fp32_limits(case)
    errors = accuracy.errors(case, run_region(region, feed), expected)
    if region["precision"] == "fp16":
        limits = {output: 100 * limit for output, limit in limits.items()}
        # A deep network loses more than that in any engine. PyTorch says how much, but slowly.
        if any(errors[output] >= limit for output, limit in limits.items()):
            halves = Network(case, case.build(), "cpu", "fp16").run(feed)
            limits = accuracy.half_limits(case, halves, expected)
    for output, error in errors.items():
        print(output, error, limits[output])
        assert error < limits[output], output


def test_tensorrt_rtx_builds_a_suite_model(region):
    assert build_with_rtx([region]) == {}


def test_yolo_with_nms_partitions_and_runs(request, tmp_path):
    path, stand_in = sources.yolo_with_nms(), request.getfixturevalue("double")
    report = partition(path, tmp_path, "--opt-shapes=images:2x3x640x640")
    assert sum("Conv" in node for node in report["regions"][0]["nodes"]) > 80
    assert any("NonMaxSuppression" in entry["origin"] for entry in report["left_out"])
    assert build_with_rtx(report["regions"]) == {}
    feed = {"images": sources.mirrored_pair(640, 640)}
    compiled = lissom.compile(path, offload="tensorrt", opt_shapes="images:2x3x640x640")
    assert_same_answer(compiled.run(feed), onnx.load(path), feed, 1e-4)
    assert stand_in.count("enqueueV3") == len(report["regions"])
