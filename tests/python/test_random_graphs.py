"""Random graphs against ONNX Runtime and the interpreter.

LISSOM_RANDOM_GRAPHS says how many to try.
"""

import os

import numpy as np
import onnx
import pytest

import lissom
from oracle import reference_session
from random_graphs import RandomGraph
from test_cli import succeeds

SEEDS = range(int(os.environ.get("LISSOM_RANDOM_GRAPHS", "60")))


def interpreted(model, feed, folder):
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "in.npz", **feed)
    succeeds(
        "run",
        folder / "model.onnx",
        "--interpret",
        "-i",
        folder / "in.npz",
        "-o",
        folder / "out.npz",
    )
    return dict(np.load(folder / "out.npz"))


def check(seed, device, folder, **options):
    precision, tolerance = ("fp16", 2e-2) if seed % 3 == 2 else ("fp32", 1e-4)
    graph = RandomGraph(seed)
    model = graph.model()
    names = [value.name for value in model.graph.output]
    session = reference_session(model)
    print(*map(onnx.printer.to_text, model.graph.node), sep="")  # Shown if the test fails.
    compiled = lissom.compile(
        model.SerializeToString(), device=device, precision=precision, **options
    )
    for run, feed in enumerate(graph.feeds()):
        references = {"ONNX Runtime": dict(zip(names, session.run(None, feed), strict=True))}
        if run == 3 * (seed % 2):  # It is slow, and the first and last runs are the small ones.
            references["the interpreter"] = interpreted(model, feed, folder)
        for name, actual in compiled.run(feed).items():
            for source, outputs in references.items():
                np.testing.assert_allclose(
                    actual,
                    outputs[name],
                    atol=tolerance * np.abs(outputs[name]).max(initial=1),
                    strict=True,
                    err_msg=f"{name} at {feed['x'].shape} against {source}",
                )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, device, tmp_path):
    check(seed, device, tmp_path)
