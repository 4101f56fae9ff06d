"""Checks that compile time and memory grow linearly with a model's number of nodes.

Each graph is compiled in a process of its own, on a small stack, so that recursion on the graph's
depth would crash it.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import lissom

WIDTH = 8
MOST_GROWTH = 12  # For ten times the nodes.
STACK_BYTES = 1 << 20


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(onnx.helper.make_node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, array: Any) -> str:
        self.weights.append(onnx.numpy_helper.from_array(np.array(array), f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) / WIDTH)

    def model(self, output: str) -> onnx.ModelProto:
        x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", WIDTH])
        outputs = [onnx.ValueInfoProto(name=output)]
        graph = onnx.helper.make_graph(self.nodes, "long", [x], outputs, self.weights)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)])


def layers(graph: Graph, nodes: int) -> str:
    """Residual layers, each with its own weights and an exporter's arithmetic on shapes."""
    x = "x"
    while len(graph.nodes) < nodes:
        h = graph.add("MatMul", x, graph.weight(WIDTH, WIDTH))
        h = graph.add("Add", h, graph.weight(WIDTH))
        rows = graph.add("Gather", graph.add("Shape", h), graph.constant([0]))
        h = graph.add("Reshape", h, graph.add("Concat", rows, graph.constant([WIDTH]), axis=0))
        h = graph.add("Add", x, graph.add("Gelu", h))
        x = graph.add("LayerNormalization", h, graph.weight(WIDTH))
    return x


def elementwise(graph: Graph, nodes: int) -> str:
    x = "x"
    while len(graph.nodes) < nodes:
        x = graph.add("Tanh", graph.add("Add", x, "x"))
    return x


def steps(graph: Graph, nodes: int) -> str:
    """An unrolled recurrence whose states are all alive at its end."""
    states, weight = ["x"], graph.weight(WIDTH, WIDTH)
    while len(graph.nodes) < nodes:
        states.append(graph.add("Tanh", graph.add("MatMul", states[-1], weight)))
    return graph.add("Sum", *reversed(states))


def wide(graph: Graph, nodes: int) -> str:
    parts = []
    while len(graph.nodes) < nodes:
        parts.append(graph.add("Softmax", graph.add("Mul", "x", graph.weight(WIDTH))))
    return graph.add("Concat", *parts, axis=1)


KINDS: dict[str, Callable[[Graph, int], str]] = {
    kind.__name__: kind for kind in (layers, elementwise, steps, wide)
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(path: Path) -> tuple[float, float]:
    """The compile's CPU seconds, and the megabytes that it adds to the process's peak."""
    threading.stack_size(STACK_BYTES)
    before, start = peak_megabytes(), time.process_time()
    with ThreadPoolExecutor(1) as thread:
        model = thread.submit(lissom.compile, path, cache=False).result()
    cost = time.process_time() - start, peak_megabytes() - before
    outputs = model.run({"x": np.ones((3, WIDTH), np.float32)})
    assert all(np.isfinite(output).all() for output in outputs.values())
    return cost


def write(kind: str, nodes: int, path: Path) -> None:
    graph = Graph()
    onnx.save(graph.model(KINDS[kind](graph, nodes)), path)


def cost_of(kind: str, nodes: int) -> tuple[float, float]:
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder, "model.onnx")
        fresh.submit(write, kind, nodes, path).result()
        return fresh.submit(measure, path).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50_000, help="and a tenth of that")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    args = parser.parse_args()
    worst = 0.0
    for kind in args.kinds:
        small, large = cost_of(kind, args.nodes // 10), cost_of(kind, args.nodes)
        line = f"{kind:<12}"
        for unit, before, after in zip(("s", "MB"), small, large, strict=True):
            worst = max(worst, after / before)
            line += f"{before:8.1f} to {after:7.1f} {unit} ({after / before:4.1f}x)"
        print(line, flush=True)
    print(f"Ten times the nodes cost at most {worst:.1f} times as much.")
    return 0 if worst <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
