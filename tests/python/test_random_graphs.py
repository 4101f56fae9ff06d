"""Random graphs against ONNX Runtime. LISSOM_RANDOM_GRAPHS says how many."""

import os

import numpy as np
import onnxruntime
import pytest

import lissom
from random_graphs import RandomGraph

SEEDS = range(int(os.environ.get("LISSOM_RANDOM_GRAPHS", "60")))


def reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def check(seed, tolerance, **options):
    graph = RandomGraph(seed)
    model = graph.model()
    compiled, expected = lissom.compile(model, **options), reference(model)
    for sizes in [(1, 1, 1), (2, 7, 3), (1, 9, 17)]:
        feed = graph.feed(sizes)
        outputs = compiled.run(feed).items()
        for (name, got), want in zip(outputs, expected.run(None, feed), strict=True):
            assert got.shape == want.shape, f"{name} at {sizes}"
            # Differences may cancel to nothing, so the scale is at least that of the input.
            scale = max(np.linalg.norm(want), want.size**0.5)
            assert np.linalg.norm(got - want) <= tolerance * scale, f"{name} at {sizes}"


@pytest.mark.parametrize("seed", SEEDS)
def test_fp32(seed, device):
    check(seed, 2e-5, device=device)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_fp16(seed, device):
    check(seed, 2e-2, device=device, precision="fp16")
