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
Run = Callable[[], object]  # A call that is timed.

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
    tolerance: float = TOLERANCE
    in_suite: bool = True  # The others show that nothing is made to measure for these seven.
    published: tuple[str, str] | None = None  # A repository at Hugging Face, and a file in it.
    effort: int = 1  # Ranks the models by how long torch.compile takes, to start the slowest first.

    def inputs(self, shape: Shape) -> Arrays:
        return self.make_inputs(shape, np.random.default_rng(shape))

    def input_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {name: array.shape for name, array in self.inputs(shape).items()}

    def spelled_shapes(self, shape: Shape) -> str:
        """As options take them: ids:1x128,mask:1x128."""
        shapes = self.input_shapes(shape).items()
        return ",".join(f"{name}:{'x'.join(map(str, sizes))}" for name, sizes in shapes)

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


def _phonemes(shape: Shape, random: np.random.Generator) -> Arrays:
    """With these scales the voice draws no noise."""
    return {
        "input": random.integers(0, 130, size=shape),
        "input_lengths": np.full(shape[0], shape[1]),
        "scales": np.array([0, 1, 0], np.float32),
    }


_IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
_TOKEN_AXES = {0: "batch", 1: "tokens"}
_IMAGE_SHAPES = ((1, 3, 224, 224), (3, 3, 97, 131), (2, 3, 257, 190))
_TOKEN_SHAPES = ((1, 128), (3, 77), (2, 201))

CASES = {
    case.name: case
    for case in (
        Case("mobilenetv3", _images, _IMAGE_SHAPES, ("logits",), _IMAGE_AXES, effort=3),
        Case("minilm", _tokens, _TOKEN_SHAPES, ("last_hidden_state",), _TOKEN_AXES),
        Case("resnet50", _images, _IMAGE_SHAPES, ("logits",), _IMAGE_AXES, effort=2),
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
            effort=4,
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
        Case(
            "convnext-t", _images, _IMAGE_SHAPES, ("logits",), _IMAGE_AXES, in_suite=False, effort=2
        ),
        Case(
            "efficientnet-b0",
            _images,
            _IMAGE_SHAPES,
            ("logits",),
            _IMAGE_AXES,
            in_suite=False,
            effort=3,
        ),
        Case(
            "dinov2-small",
            _images,
            ((1, 3, 224, 224), (3, 3, 98, 154), (2, 3, 266, 182)),
            ("last_hidden_state",),
            _IMAGE_AXES,
            size_step=14,
            in_suite=False,
        ),
        Case(
            "unet",
            _images,
            ((1, 3, 256, 256), (3, 3, 80, 112), (2, 3, 208, 144)),
            ("scores",),
            _IMAGE_AXES,
            size_step=16,
            in_suite=False,
        ),
        Case(
            "piper",
            _phonemes,
            ((1, 100), (1, 7), (1, 61)),
            ("output",),
            tolerance=3e-4,
            in_suite=False,
            published=(
                "rhasspy/piper-voices",
                "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
            ),
        ),
    )
}
IN_SUITE = [name for name, case in CASES.items() if case.in_suite]
