"""One row's comparison, in a process of its own: first all that is slow, then the timing."""

from __future__ import annotations

import functools
import json
import statistics
import subprocess
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import accuracy
import cpu_engines
import lissom
from accuracy import Check
from cpu_engines import Call
from export import model_path
from quantize import quantized_path
from results import Result, Timing
from rows import OURS, Build, Row
from suite import CASES, Arrays, Run, Shape

if TYPE_CHECKING:
    from torch import nn

    from torch_engines import Network

# The type in which PyTorch's own error is the yardstick. tf32 has the digits of fp16.
_YARDSTICKS = {"tf32": "fp16", "fp16": "fp16", "bf16": "bf16"}


def _command() -> Path:
    """An installed package holds it, and a build has it beside python/."""
    package = Path(lissom.__file__).parent
    return (package if (package / "bin").is_dir() else package.parents[1]) / "bin" / "lissom"


def source_of(build: Build, args: Namespace) -> Path:
    original = model_path(args.suite, args.exporter, CASES[build.model])
    return quantized_path(original, build.quantized)


def file_of(build: Build, args: Namespace) -> Path:
    return Path(args.save, f"{build.name}.lsm")


def make(build: Build, args: Namespace) -> None:
    hint = None if args.no_hints else CASES[build.model].input_shapes(build.hint)
    lissom.compile(
        source_of(build, args),
        device=args.device,
        target=args.target,
        precision=build.precision,
        opt_shapes=hint,
        tune=build.tune or None,
        offload=build.offload,
        cache=False,  # An untuned build would take the winners of a tuned one from it.
    ).save(file_of(build, args))


class Trial:
    def __init__(self, row: Row, args: Namespace) -> None:
        self.row, self.case, self.args = row, row.case, args
        self.on_gpu = args.device != "cpu"
        self.timed = [self.case.inputs(shape) for shape in row.timed]
        self.result = Result(row.group, row.name)
        self.half_limits: dict[tuple[str, Shape], dict[str, float]] = {}
        self.gpu_runs: dict[str, Run] = {}
        self.copies: dict[str, Network] = {}

    @property
    def engines(self) -> ModuleType:
        if not self.on_gpu:
            return cpu_engines
        import torch_engines

        return torch_engines

    @functools.cached_property
    def network(self) -> nn.Module:
        return self.case.build()

    def network_in(self, precision: str) -> Network:
        from torch_engines import Network

        if precision not in self.copies:
            self.copies[precision] = Network(self.case, self.network, self.args.device, precision)
        return self.copies[precision]

    def prepare_pytorch(self) -> None:
        """All that needs neither the ONNX file nor Lissom's builds."""
        precisions = {build.precision for build in self.row.builds.values()}
        for half in {_YARDSTICKS[precision] for precision in precisions - {"fp32"}}:
            for shape in self.row.checked:
                inputs = self.case.inputs(shape)
                outputs = (self.network_in(name).run(inputs) for name in (half, "fp32"))
                self.half_limits[half, shape] = accuracy.half_limits(self.case, *outputs)
        if self.on_gpu and not (self.args.check_only or self.args.no_peers):
            network = self.network_in(self.row.builds[OURS].precision)
            self.gpu_runs["torch.compile"] = network.compile_and_capture(self.timed[0])

    def references(self, path: Path) -> list[Arrays]:
        session = cpu_engines.onnxruntime_session(path, self.args.threads_per_job, exact=True)
        outputs = (session.run(None, self.case.inputs(shape)) for shape in self.row.checked)
        return [dict(zip(self.case.outputs, arrays, strict=True)) for arrays in outputs]

    def limits(self, build: Build, expected: list[Arrays]) -> list[dict[str, float]]:
        if build.quantized:
            pairs = zip(self.references(source_of(build, self.args)), expected, strict=True)
            return [accuracy.half_limits(self.case, *pair) for pair in pairs]
        if build.precision == "fp32":
            return [accuracy.fp32_limits(self.case) for _ in expected]
        return [self.half_limits[_YARDSTICKS[build.precision], shape] for shape in self.row.checked]

    def check(self, failed: dict[str, str]) -> Result:
        """`failed` has the reason for each build that could not be made."""
        expected = self.references(model_path(self.args.suite, self.args.exporter, self.case))
        self.result.failures += [f"{engine}: {reason}" for engine, reason in failed.items()]
        for engine in (engine for engine in self.row.builds if engine not in failed):
            try:
                self.check_engine(engine, expected)
            except lissom.Error as error:
                self.result.failures.append(f"{engine}: {error}")
        return self.result

    def check_engine(self, engine: str, expected: list[Arrays]) -> None:
        build = self.row.builds[engine]
        model = lissom.load(file_of(build, self.args), threads=self.args.threads_per_job)
        cases = zip(self.row.checked, expected, self.limits(build, expected), strict=True)
        for shape, reference, limits in cases:
            got = self.engines.run_lissom(model, self.case.inputs(shape))
            self.result.checks += [
                Check(engine, shape, name, error, limits[name])
                for name, error in accuracy.errors(self.case, got, reference).items()
            ]
        counts = model.statistics()
        if build.offload and not (counts.library_calls and counts.graph_replays):
            raise lissom.Error(f"{build.offload} did not run inside a CUDA graph")
        if self.on_gpu:
            self.gpu_runs[engine] = self.engines.bind(model, self.timed[0])

    def cpu_runs(self, threads: int) -> dict[str, Run]:
        calls: dict[str, Call] = {
            engine: lissom.load(file_of(self.row.builds[engine], self.args), threads=threads).run
            for engine in dict.fromkeys(check.engine for check in self.result.checks)
        }
        if not self.args.no_peers:
            build = self.row.builds[OURS]
            calls |= cpu_engines.peers(source_of(build, self.args), threads, bool(build.quantized))
        return {name: functools.partial(self.run_stream, call) for name, call in calls.items()}

    def run_stream(self, call: Call) -> None:
        for inputs in self.timed:
            call(inputs)

    def take_turns(self, runs: dict[str, Run]) -> dict[str, float]:
        """The milliseconds of one call."""
        turn = self.engines.take_turn
        rounds = [{name: turn(run) for name, run in runs.items()} for _ in range(self.args.rounds)]
        scale = 1e3 / len(self.timed)
        return {name: scale * statistics.median(each[name] for each in rounds) for name in runs}

    def peak_milliseconds(self, threads: int) -> float | None:
        """From `lissom profile`, which counts the products and measures the CPU's peak."""
        build = self.row.builds[OURS]
        if self.row.timed != (build.hint,) or build.quantized or self.case.published:
            return None
        spelled = self.case.spelled_shapes(build.hint)
        command = [str(_command()), "profile", str(file_of(build, self.args))]
        command += ["--shapes", spelled, "--threads", str(threads), "--repeats", "1", "--json"]
        profile = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return float(1e3 * profile["flops"] / profile["peaks"]["flops_per_second"]["f32"])

    def time(self) -> Result:
        if self.on_gpu:
            self.result.timings = [Timing(None, self.take_turns(self.gpu_runs))]
            return self.result
        for threads in self.args.threads:
            times = self.take_turns(self.cpu_runs(threads))
            self.result.timings.append(Timing(threads, times, self.peak_milliseconds(threads)))
        return self.result


_trials: list[Trial] = []  # What the worker's process keeps between its calls.


def begin(row: Row, args: Namespace) -> None:
    _trials.append(Trial(row, args))
    _trials[0].prepare_pytorch()


def resume(step: Callable[..., Result], *arguments: Any) -> Result:
    return step(_trials[0], *arguments)
