"""The suite's check must be able to fail, and a failure must neither hide nor spread."""

import asyncio
import os
import time
from argparse import Namespace
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest

import accuracy
import lissom
import loading
import rows
from call_overhead import ONE_NODE, ONE_ROW
from compare import Preparation
from results import Result, Timing, geometric_means
from suite import CASES

YOLO = CASES["yolo11n-seg"]


def yolo_outputs():
    random = np.random.default_rng(0)
    detections = random.random((1, 116, 21))
    detections[:, :4] *= 640
    return {"detections": detections, "prototypes": random.random((1, 32, 8, 8))}


def failures(got):
    errors, limits = accuracy.errors(YOLO, got, yolo_outputs()), accuracy.fp32_limits(YOLO)
    checks = (accuracy.Check("fp32", (), name, errors[name], limits[name]) for name in errors)
    return [check.output for check in checks if not check.passed]


def test_boxes_do_not_hide_wrong_class_scores():
    got = yolo_outputs()
    assert failures(got) == []
    got["detections"][:, 4:84] *= 1.002
    assert failures(got) == ["class scores"]


def test_a_nan_or_a_shape_that_would_broadcast_fails():
    got = yolo_outputs()
    assert failures(got | {"prototypes": got["prototypes"][0]}) == ["prototypes"]
    got["prototypes"][0, 0, 0, 0] = np.nan
    assert failures(got) == ["prototypes"]


def test_an_overflow_in_pytorch_excuses_nothing():
    overflowed = yolo_outputs() | {"prototypes": np.full((1, 32, 8, 8), np.inf)}
    limit = accuracy.half_limits(YOLO, overflowed, yolo_outputs())["prototypes"]
    assert not accuracy.Check("fp16", (), "prototypes", 1.0, limit).passed


def test_every_mask_hides_some_tokens_and_keeps_some():
    case = CASES["minilm"]
    for shape in case.shapes:
        kept = case.inputs(shape)["attention_mask"].sum(axis=1)
        assert ((kept > 0) & (kept < shape[1])).all()


def timed(name, ours, error=0.0):
    check = accuracy.Check("lissom", (), "y", error, 1e-4)
    return Result("suite", name, [check], [Timing(1, {"lissom": ours, "a": 8.0, "b": 4.0})])


def test_a_mean_is_over_the_fastest_peer_and_leaves_out_no_failure():
    found = [timed("first", 4.0), timed("second", 1.0)]
    (mean,) = geometric_means(found)
    assert (mean["speedup"], mean["least"]) == pytest.approx((2, 1))
    assert geometric_means([*found, timed("wrong", 0.1, error=1.0)]) == []
    assert geometric_means([*found, Result("suite", "crashed", failures=["Error"])]) == []


def test_a_crash_or_a_hang_costs_only_its_own_work():
    async def prepare(deadline, *calls):
        preparation = Preparation(Namespace(jobs=1, deadline=deadline))
        tasks = [preparation.once(call, None, *call) for call in calls]
        return [type(end) for end in await asyncio.gather(*tasks, return_exceptions=True)]

    ends = asyncio.run(prepare(None, (os._exit, 1), (int, "x"), (int, "1")))
    assert ends == [BrokenProcessPool, ValueError, type(None)]
    assert asyncio.run(prepare(0.1, (time.sleep, 1000), (int, "1"))) == [TimeoutError] * 2


def test_other_shapes_use_the_files_of_batch_1():
    args = Namespace(device="cuda", groups=["all"], models=CASES, precision=["fp16"], tune=0)
    chosen = rows.choose(args)
    files = {row.builds["lissom"] for row in chosen if row.group == "suite"}
    others = [row for row in chosen if row.group == "other-shapes"]
    assert others and all(row.builds["lissom"] in files for row in others)
    assert all(row.builds["lissom"].hint not in row.timed for row in others)


def test_an_engines_memory_is_measured_without_the_other_engine(tmp_path):
    original, compiled = tmp_path / "model.onnx", tmp_path / "model.lsm"
    original.write_bytes(ONE_NODE)
    lissom.compile(original).save(compiled)
    assert loading.measure(compiled, ONE_ROW)["engines"] == ["lissom"]
    assert loading.measure(original, ONE_ROW)["engines"] == ["onnxruntime"]
