"""Fetches and exports the zoo's models, into build/zoo.

With LISSOM_ZOO_SEEDED set nothing is fetched: exports get seeded weights, and the tests of
published files are skipped.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[2] / "build" / "zoo"
SEEDED = bool(os.environ.get("LISSOM_ZOO_SEEDED"))


def published(repository, file):
    if SEEDED:
        pytest.skip("a published file has no form with seeded weights")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def made_once(name, make):
    """The folder that `make` fills."""
    folder = FOLDER / name
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            make(draft)
            draft.rename(folder)
    return folder


def exported(model, task):
    def export(folder):
        script = Path(__file__).with_name("optimum_export.py")
        command = [sys.executable, script, model, task, folder, *["seeded"] * SEEDED]
        subprocess.run(
            command, check=True, env=os.environ | {"PYTHONPATH": str(FOLDER / "exporters")}
        )

    return made_once(model.split("/")[1] + "-seeded" * SEEDED, export)


def in_four_bits(model):
    """With the operators of com.microsoft, and products in f32."""
    if SEEDED:
        pytest.skip("the builder has no form with seeded weights")

    def build(folder):
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", model]
        command = [*builder, "-p", "int4", "-e", "cpu", "-o", folder, "-c", folder.with_name("hub")]
        options = ["--extra_options", "hf_token=false", "accuracy_level=1"]
        subprocess.run([*command, *options], check=True)

    return made_once(model.split("/")[1] + "-int4", build)


def photographs(height, width):
    """The two that come with ultralytics, as a batch of values in [0, 1]."""
    from PIL import Image
    from ultralytics.utils import ASSETS

    images = [Image.open(path).resize((width, height)) for path in sorted(ASSETS.glob("*.jpg"))]
    return np.ascontiguousarray(np.float32(images).transpose(0, 3, 1, 2) / 255)


def mirrored_pair(height, width):
    image = photographs(height, width)[0]
    return np.stack([image, image[..., ::-1]])


def faster_rcnn():
    def export(folder):
        import torch
        from torchvision.models.detection import fasterrcnn_resnet50_fpn

        torch.manual_seed(0)
        network = fasterrcnn_resnet50_fpn(
            weights=None, weights_backbone=None, min_size=320, max_size=480
        )
        torch.onnx.export(
            network.eval(),
            ([torch.from_numpy(photographs(320, 400)[0])],),
            folder / "model.onnx",
            input_names=["image"],
            output_names=["boxes", "labels", "scores"],
            dynamic_axes={"image": {1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )

    return made_once("faster-rcnn", export) / "model.onnx"


def yolo_with_nms():
    def export(folder):
        import torch
        from ultralytics import YOLO

        torch.manual_seed(0)
        yolo = YOLO("yolo11n.yaml")
        network = yolo.model
        # As it is made, its activations die out and it finds nothing.
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        with torch.no_grad():
            images = torch.from_numpy(mirrored_pair(640, 640))
            network.train()(images)
            # Puts about a hundred boxes of each image above the threshold of 0.25, and none on it.
            scores = network.eval()(images)[0][:, 4:].amax(dim=1).flatten()
            shift = torch.tensor(0.25).logit() - scores.topk(200).values[-2:].mean().logit()
            for branch in network.model[-1].cv3:
                branch[-1].bias += shift
        network.pt_path = str(folder / "model.pt")  # The export goes beside it.
        yolo.export(format="onnx", dynamic=True, simplify=False, nms=True, batch=2)

    return made_once("yolo11n-nms", export) / "model.onnx"
