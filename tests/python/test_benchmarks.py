"""The suite's check must be able to fail."""

import numpy as np

import accuracy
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
