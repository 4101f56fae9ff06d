"""The quantiser's accuracy, on a trained ResNet-50 and real photographs."""

import numpy as np
import pytest

import classifier
import lissom
from cpu_engines import onnxruntime_session
from sources import SEEDED, made_once

pytestmark = pytest.mark.skipif(SEEDED, reason="it needs the trained weights")


def logits_of(run, crops):
    return np.concatenate([run({"images": batch}) for batch in np.split(crops, 27)])


def run_in_lissom(path, device="cpu"):
    model = lissom.compile(path, device=device)
    return lambda inputs: model.run(inputs)["logits"]


def test_resnet_keeps_its_top_class_with_a_fifth_of_its_layers_in_floats(tmp_path, device):
    folder = made_once(
        "resnet50-a1", lambda draft: classifier.export(classifier.trained(), draft / "model.onnx")
    )
    mixed = tmp_path / "mixed.onnx"
    report = lissom.quantize(
        folder / "model.onnx",
        classifier.calibration_crops(),
        mixed,
        batch_size=4,
        keep_worst=classifier.FLOAT_LAYERS,
    )
    print(report)
    assert sum(layer.why_float is None for layer in report.layers) == 54 - 11

    crops = classifier.held_out_crops()
    expected = logits_of(run_in_lissom(folder / "model.onnx"), crops)
    odds = np.exp(expected - expected.max(axis=1, keepdims=True))
    is_sure = 1 / odds.sum(axis=1) >= 0.5
    assert len(crops) >= 200 and is_sure.sum() >= 50

    session = onnxruntime_session(mixed, 0, exact=True)
    engines = {
        f"Lissom on {device}": run_in_lissom(mixed, device),
        "ONNX Runtime": lambda inputs: session.run(None, inputs)[0],
    }
    for engine, run in engines.items():
        agrees = logits_of(run, crops).argmax(axis=1) == expected.argmax(axis=1)
        overall, where_sure = agrees.mean(), agrees[is_sure].mean()
        print(f"{engine}: {overall:.1%} of {len(crops)}, {where_sure:.1%} of {is_sure.sum()}")
        assert overall >= 0.90 and where_sure >= 0.95, engine
