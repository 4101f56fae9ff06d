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

FOLDER = Path(os.environ.get("LISSOM_SUITE", "build/suite/dynamo"))


def profile_around(case):
    shapes = [case.input_shapes(shape) for shape in case.shapes]

    def spelled(pick):
        sizes = {name: map(pick, zip(*(each[name] for each in shapes), strict=True)) for name in shapes[0]}
        return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in sizes.items())

    picks = {"min": min, "opt": lambda sizes: sizes[0], "max": max}
    return [f"--{part}-shapes={spelled(pick)}" for part, pick in picks.items()]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.in_suite])
def test_a_suite_model_is_one_region_that_builds(name, tmp_path):
    case, path = CASES[name], FOLDER / f"{name}.onnx"
    export(case, "dynamo", path)
    report = partition(path, tmp_path, *profile_around(case))
    assert report["left_out"] == []
    (region,) = report["regions"]
    feed = case.inputs(case.shapes[1])
    expected = dict(zip(case.outputs, reference_session(onnx.load(path)).run(None, feed), strict=True))
    limits = accuracy.fp32_limits(case)
    for output, error in accuracy.errors(case, run_region(region, feed), expected).items():
        assert error < limits[output], output
    assert build_with_rtx([region]) == {}
    assert build_with_rtx(partition(path, tmp_path, *profile_around(case), "--precision=fp16")["regions"]) == {}
    Path(region["path"]).unlink()  # It is large, and pytest would keep it.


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
