"""What needs PyTorch: its own error in half precision, the peer on the GPU, and the clock there."""

from __future__ import annotations

import copy
import statistics
import time

import torch
from torch import Tensor, nn

import lissom
import networks
from suite import Arrays, Case, Run

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_WARM_UP_CALLS = 10
_MOST_TIMED_CALLS = 200
_TURN_SECONDS = 0.05


class Network:
    """A copy of a network on a device, in one precision, with channels last."""

    def __init__(self, case: Case, network: nn.Module, device: str, precision: str) -> None:
        torch.backends.cudnn.allow_tf32 = False
        self.case, self.device, self.dtype = case, device, _TYPES[precision]
        self.module = copy.deepcopy(network).to(
            device, self.dtype, memory_format=torch.channels_last
        )

    def tensors(self, inputs: Arrays) -> list[Tensor]:
        given = [torch.from_numpy(array).to(self.device) for array in inputs.values()]
        typed = [x.to(self.dtype) if x.is_floating_point() else x for x in given]
        return [x.to(memory_format=torch.channels_last) if x.dim() == 4 else x for x in typed]

    def run(self, inputs: Arrays) -> Arrays:
        with torch.no_grad():
            outputs = [x.float().cpu().numpy() for x in self.module(*self.tensors(inputs))]
        return dict(zip(self.case.outputs, outputs, strict=True))

    def compile_and_capture(self, inputs: Arrays) -> Run:
        """torch.compile with frozen weights and static shapes, in a CUDA graph."""
        from torch._inductor import config

        config.freezing = True
        networks.specialize(self.module, self.case)
        tensors = self.tensors(inputs)
        compiled = torch.compile(self.module, dynamic=False)
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.no_grad():
            with torch.cuda.stream(stream):
                self.module(*tensors)
                for _ in range(3):
                    compiled(*tensors)
            with torch.cuda.graph(graph, stream=stream):
                outputs = compiled(*tensors)
        self._captured = (compiled, tensors, outputs)  # The graph holds only their addresses.
        replay: Run = graph.replay
        return replay


def run_lissom(model: lissom.Model, inputs: Arrays) -> Arrays:
    """Device tensors in and out, and often enough that the result comes from the CUDA graph."""
    tensors = {name: torch.from_numpy(array).to(model.device) for name, array in inputs.items()}
    results = [model.run(tensors) for _ in range(3)]
    model.synchronize()
    return {name: torch.from_dlpack(x).cpu().numpy() for name, x in results[-1].items()}


def bind(model: lissom.Model, inputs: Arrays) -> Run:
    """A run whose inputs and outputs stay in place on the GPU, as the peer's do."""
    tensors = {name: torch.from_numpy(array).to(model.device) for name, array in inputs.items()}
    out = {name: torch.from_dlpack(x) for name, x in model.run(tensors).items()}
    return lambda: model.run(tensors, out=out)


def take_turn(run: Run) -> float:
    """The median seconds between events that are recorded before and after a call."""
    start = time.perf_counter()
    for _ in range(_WARM_UP_CALLS):
        run()
    torch.cuda.synchronize()
    that_fit = int(_TURN_SECONDS * _WARM_UP_CALLS / (time.perf_counter() - start))
    calls = min(max(that_fit, _WARM_UP_CALLS), _MOST_TIMED_CALLS)
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for _ in range(_WARM_UP_CALLS):  # So that the GPU is never waiting for the host.
        run()
    for before, after in pairs:
        before.record()
        run()
        after.record()
    torch.cuda.synchronize()
    return statistics.median(float(before.elapsed_time(after)) for before, after in pairs) / 1e3
