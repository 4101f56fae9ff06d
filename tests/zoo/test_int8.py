"""The quantiser's accuracy, on a trained ResNet-50 and real photographs."""

import numpy as np
import pytest

import classifier
import lissom
from cpu_engines import onnxruntime_session
from sources import SEEDED, made_once

pytestmark = pytest.mark.skipif(SEEDED, reason="it needs the trained weights")


def in_lissom(path, device="cpu"):
    model = lissom.compile(path, device=device)
    return lambda inputs: model.run(inputs)["logits"]


def in_onnx_runtime(path):
    session = onnxruntime_session(path, 0, exact=True)
    return lambda inputs: session.run(None, inputs)[0]


class Judge:
    """Holds top classes against those of fp32, on crops that no calibration has seen."""

    def __init__(self, original):
        self.crops = classifier.held_out_crops()
        expected = self.logits_of(in_lissom(original))
        odds = np.exp(expected - expected.max(axis=1, keepdims=True))
        self.classes, self.is_sure = expected.argmax(axis=1), 1 / odds.sum(axis=1) >= 0.5
        assert len(self.crops) >= 200 and self.is_sure.sum() >= 50

    def logits_of(self, run):
        return np.concatenate([run({"images": batch}) for batch in np.split(self.crops, 27)])

    def accepts(self, name, run):
        agrees = self.logits_of(run).argmax(axis=1) == self.classes
        sure = agrees[self.is_sure]
        print(f"{name}: {agrees.mean():.1%} of {len(agrees)}, {sure.mean():.1%} of {len(sure)}")
        return agrees.mean() >= 0.90 and sure.mean() >= 0.95


def test_resnet_keeps_its_top_class_with_a_fifth_of_its_layers_in_floats(tmp_path, device):
    def export(folder):
        classifier.export(classifier.trained(), folder / "model.onnx")

    original = made_once("resnet50-a1", export) / "model.onnx"
    whole, mixed = tmp_path / "whole.onnx", tmp_path / "mixed.onnx"
    samples = classifier.calibration_crops()
    print(lissom.quantize(original, samples, whole, batch_size=4))
    report = lissom.quantize(
        original, samples, mixed, batch_size=4, keep_worst=classifier.FLOAT_LAYERS
    )
    print(report)
    assert sum(layer.why_float is None for layer in report.layers) == 54 - 11

    judge = Judge(original)
    assert judge.accepts(f"mixed, on {device}", in_lissom(mixed, device))
    assert judge.accepts("mixed, in ONNX Runtime", in_onnx_runtime(mixed))
    # Or this would not test the choice of layers.
    assert not judge.accepts(f"whole, on {device}", in_lissom(whole, device))
