"""Checking a model's outputs against a reference."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from suite import Arrays, Case, Shape

# How many times a peer's own error is allowed: PyTorch's in half precision, ONNX Runtime's in INT8.
HALF_ALLOWANCE = 1.5


@dataclass(frozen=True)
class Check:
    engine: str
    shape: Shape
    output: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return math.isfinite(self.limit) and self.error <= self.limit


def relative_error(got: NDArray[Any], expected: NDArray[Any]) -> float:
    """In the L2 norm. It is infinite for a wrong shape, and for a NaN."""
    if got.shape != expected.shape or not np.isfinite(got).all():
        return math.inf
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(got - exact) / np.linalg.norm(exact))


def errors(case: Case, got: Arrays, expected: Arrays) -> dict[str, float]:
    """Of each output, and of each part that is checked alone."""
    found = {name: relative_error(got[name], expected[name]) for name in case.outputs}
    for part in case.parts:
        pair = (arrays[part.output][:, part.channels] for arrays in (got, expected))
        found[part.name] = relative_error(*pair)
    return found


def fp32_limits(case: Case) -> dict[str, float]:
    parts = {part.name: part.tolerance for part in case.parts}
    return dict.fromkeys(case.outputs, case.tolerance) | parts


def half_limits(case: Case, peer: Arrays, peer_in_fp32: Arrays) -> dict[str, float]:
    theirs = errors(case, peer, peer_in_fp32)
    return {name: HALF_ALLOWANCE * error for name, error in theirs.items()}
