"""What a call from Python costs beyond the model's own work, in microseconds.

On the CPU it times a model of one node. On a GPU it also gives each call other input and output
addresses, which must be patched into the CUDA graph, and sets that against the bare replay of a
graph that PyTorch captured for one kernel.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import cpu_engines
import lissom
import results
from export import add_suite_arguments, exported
from suite import CASES, Arrays, Run

Calls = dict[str, Run]

ONE_NODE = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    one_node (float[n, 16] x) => (float[n, 16] y) { y = Relu(x) }
""").SerializeToString()
ONE_ROW: Arrays = {"x": np.linspace(-1, 1, 16, dtype=np.float32)[None]}
ROUNDS = 30


def microseconds(calls: Calls, count: int, wait: Run) -> dict[str, dict[str, float]]:
    """Of a call: until it returns, and until its work is done, when many are made in a row."""
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(count):
                call()
            returned = time.perf_counter()
            wait()
            samples[name].append((returned - start, time.perf_counter() - start))
    return {
        name: {
            key: 1e6 * statistics.median(each[i] for each in pairs) / count
            for i, key in enumerate(("returned", "done"))
        }
        for name, pairs in samples.items()
    }


def cpu_calls() -> Calls:
    model, session = lissom.compile(ONE_NODE), cpu_engines.onnxruntime_session(ONE_NODE, 0)
    expected = session.run(None, ONE_ROW)[0]
    np.testing.assert_array_equal(model.run(ONE_ROW)["y"], expected)
    out = {"y": np.empty_like(expected)}
    return {
        "lissom": lambda: model.run(ONE_ROW),
        "lissom, out=": lambda: model.run(ONE_ROW, out=out),
        "onnxruntime": lambda: session.run(None, ONE_ROW),
    }


def gpu_calls(model: lissom.Model, arrays: Arrays) -> Calls:
    import torch

    def new_set() -> tuple[dict[str, Any], dict[str, Any]]:
        inputs = {name: torch.from_numpy(array).cuda() for name, array in arrays.items()}
        outputs = {name: torch.from_dlpack(x) for name, x in model.run(inputs).items()}
        return inputs, {name: torch.zeros_like(x) for name, x in outputs.items()}

    sets = [new_set() for _ in range(7)]
    rotation = itertools.cycle(sets)

    def moving() -> object:
        inputs, out = next(rotation)
        return model.run(inputs, out=out)

    for _ in sets:
        moving()
    for name, x in model.run(sets[0][0]).items():
        if not all(torch.equal(out[name], torch.from_dlpack(x)) for _, out in sets):
            raise RuntimeError(f"{name} depends on its address")
    return {
        "fixed addresses, out=": lambda: model.run(sets[0][0], out=sets[0][1]),
        "changing addresses, out=": moving,
        "changing addresses, new outputs": lambda: model.run(next(rotation)[0]),
    }


def on_gpu(args: argparse.Namespace) -> dict[str, Any]:
    import torch

    x, graph = torch.zeros(16, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.relu_()
    calls = {"bare replay": graph.replay}
    calls |= gpu_calls(lissom.compile(ONE_NODE, device="cuda"), ONE_ROW)
    found = {"one node": microseconds(calls, 100, torch.cuda.synchronize)}
    for case in (CASES[name] for name in args.models):
        path, shape = exported(args.suite, case), case.shapes[0]
        hint = case.input_shapes(shape)
        model = lissom.compile(path, device="cuda", precision="fp16", opt_shapes=hint)
        calls = gpu_calls(model, case.inputs(shape))
        found[case.name] = microseconds(calls, 20, torch.cuda.synchronize)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    parser.set_defaults(models=["minilm", "yolo11n-seg"])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    if args.device == "cpu":
        found = {"one node": microseconds(cpu_calls(), 2000, lambda: None)}
    else:
        found = on_gpu(args)
    print(f"{'':<46}{'returned':>9}{'done':>9}")
    for model, calls in found.items():
        for name, times in calls.items():
            print(f"{model:<13}{name:<33}{times['returned']:9.2f}{times['done']:9.2f}")
    results.write_json(args, microseconds=found)


if __name__ == "__main__":
    main()
