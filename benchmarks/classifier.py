"""A trained ResNet-50 that plain INT8 ruins, and real photographs to quantise and test it with.

The photographs are those of Debian's packages mate-backgrounds and opencv-doc.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from export import drafting
from suite import CASES

if TYPE_CHECKING:
    from torch import nn

CASE = CASES["resnet50"]
WEIGHTS = ("timm/resnet50.a1_in1k", "model.safetensors")
FLOAT_LAYERS = 11  # That the quantiser may choose, of 54.

_NATURE = """Aqua Blinds Dune FreshFlower Garden GreenMeadow LadyBird RainDrops Storm TwoWings Wood
    YellowFlower"""
_OTHERS = """aero1.jpg aloeL.jpg apple.jpg baboon.jpg basketball1.png board.jpg box_in_scene.png
    building.jpg butterfly.jpg chicky_512.png ela_original.jpg fruits.jpg graf1.png home.jpg
    left.jpg leuvenA.jpg licenseplate_motion.jpg messi5.jpg orange.jpg rubberwhale1.png smarties.png
    squirrel_cls.jpg stuff.jpg sudoku.png"""
_PHOTOGRAPHS = [
    *(Path(f"/usr/share/backgrounds/mate/nature/{name}.jpg") for name in _NATURE.split()),
    *(Path("/usr/share/doc/opencv-doc/examples/data", name) for name in _OTHERS.split()),
]
_SIDE = 224
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def _crops(paths: list[Path], each: int) -> NDArray[np.float32]:
    """Squares of half the shorter side or more, anywhere in the photographs."""
    from PIL import Image

    random = np.random.default_rng(0)
    crops = []
    for path in paths:
        image = Image.open(path).convert("RGB")
        for _ in range(each):
            side = min(image.size) * random.uniform(0.5, 1)
            left, top = (random.uniform(0, size - side) for size in image.size)
            crops.append(image.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side)))
    pixels = (np.array(crops) / 255 - _MEAN) / _DEVIATION
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)


def calibration_crops() -> NDArray[np.float32]:
    """54, from every fourth photograph."""
    return _crops(_PHOTOGRAPHS[::4], 6)


def held_out_crops() -> NDArray[np.float32]:
    """216, from the other photographs."""
    return _crops([path for path in _PHOTOGRAPHS if path not in _PHOTOGRAPHS[::4]], 8)


def trained() -> nn.Module:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    network = CASE.build()
    network.network.load_state_dict(load_file(hf_hub_download(*WEIGHTS)))
    return network


def export(network: nn.Module, path: Path) -> None:
    """With the exporter whose nodes have the names of the modules."""
    import torch

    with drafting(path) as draft:
        torch.onnx.export(
            network,
            (torch.zeros(2, 3, _SIDE, _SIDE),),
            str(draft),
            input_names=["images"],
            output_names=list(CASE.outputs),
            dynamic_axes={"images": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
