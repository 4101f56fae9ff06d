"""The benchmark suite: real architectures with seeded random weights, and their inputs.

Importing this module needs only NumPy; building a model needs PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import nn

Shape = tuple[int, ...]
Arrays = dict[str, NDArray[Any]]

TOLERANCE = 1e-4  # Relative L2 error in fp32.


@dataclass(frozen=True)
class Part:
    """Channels of an output that are also checked alone, because larger values swamp them."""

    name: str
    output: str
    channels: slice
    tolerance: float = TOLERANCE


@dataclass(frozen=True)
class Case:
    name: str
    make_inputs: Callable[[Shape, np.random.Generator], Arrays]
    shapes: tuple[Shape, ...]  # The first one is timed.
    outputs: tuple[str, ...]
    axes: dict[int, str] = field(default_factory=lambda: {0: "batch"})  # The symbolic ones.
    size_step: int = 1  # Symbolic sizes other than the batch are multiples of this.
    parts: tuple[Part, ...] = ()

    def inputs(self, shape: Shape) -> Arrays:
        return self.make_inputs(shape, np.random.default_rng(shape))

    def build(self) -> nn.Module:
        import networks

        return networks.build(self)


def _images(shape: Shape, random: np.random.Generator) -> Arrays:
    return {"images": random.standard_normal(shape, dtype=np.float32)}


def _spectrograms(shape: Shape, random: np.random.Generator) -> Arrays:
    return {"input_features": random.standard_normal(shape, dtype=np.float32)}


def _tokens(shape: Shape, random: np.random.Generator) -> Arrays:
    """Every row ends in padding, which the mask hides."""
    batch, tokens = shape
    lengths = random.integers(tokens // 2, tokens * 7 // 8, size=(batch, 1))
    return {
        "input_ids": random.integers(0, 30522, size=shape),
        "attention_mask": (np.arange(tokens) < lengths).astype(np.int64),
    }


_IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
_TOKEN_AXES = {0: "batch", 1: "tokens"}
_IMAGE_SHAPES = ((1, 3, 224, 224), (3, 3, 97, 131), (2, 3, 257, 190))
_TOKEN_SHAPES = ((1, 128), (3, 77), (2, 201))

CASES = {
    case.name: case
    for case in (
        Case("mobilenetv3", _images, _IMAGE_SHAPES, ("logits",), _IMAGE_AXES),
        Case("minilm", _tokens, _TOKEN_SHAPES, ("last_hidden_state",), _TOKEN_AXES),
        Case("resnet50", _images, _IMAGE_SHAPES, ("logits",), _IMAGE_AXES),
        Case(
            "whisper-encoder",
            _spectrograms,
            ((1, 80, 3000), (2, 80, 3000), (3, 80, 3000)),
            ("last_hidden_state",),
        ),
        Case(
            "yolo11n-seg",
            _images,
            ((1, 3, 640, 640), (3, 3, 224, 352), (2, 3, 416, 160)),
            ("detections", "prototypes"),
            _IMAGE_AXES,
            size_step=32,
            parts=(
                Part("class scores", "detections", slice(4, 84), tolerance=1e-3),
                Part("mask coefficients", "detections", slice(84, None)),
            ),
        ),
        Case(
            "bert-base", _tokens, _TOKEN_SHAPES, ("last_hidden_state", "pooler_output"), _TOKEN_AXES
        ),
        Case(
            "vit-b",
            _images,
            ((1, 3, 224, 224), (2, 3, 224, 224), (3, 3, 224, 224)),
            ("last_hidden_state",),
        ),
    )
}
