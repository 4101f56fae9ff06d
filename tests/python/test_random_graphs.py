"""Random graphs against ONNX Runtime. LISSOM_RANDOM_GRAPHS says how many to try."""

import os

import numpy as np
import onnx
import pytest

import lissom
from oracle import reference_session
from random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(int(os.environ.get("LISSOM_RANDOM_GRAPHS", "60"))))
def test_random_graph(seed, device):
    precision, tolerance = ("fp16", 2e-2) if seed % 3 == 2 else ("fp32", 1e-4)
    graph = RandomGraph(seed)
    model = graph.model()
    reference = reference_session(model)
    print(*map(onnx.printer.to_text, model.graph.node), sep="")  # Shown if the test fails.
    compiled = lissom.compile(model.SerializeToString(), device=device, precision=precision)
    for feed in graph.feeds():
        outputs = compiled.run(feed)
        for value, expected in zip(model.graph.output, reference.run(None, feed), strict=True):
            np.testing.assert_allclose(
                outputs[value.name],
                expected,
                atol=tolerance * np.abs(expected).max(initial=1),
                strict=True,
                err_msg=f"{value.name} at {feed['x'].shape}",
            )
