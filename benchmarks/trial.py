"""One model's comparison, in a process of its own: first all that is slow, then the timing."""

from __future__ import annotations

import contextlib
import functools
import statistics
import sys
import time
import warnings
from argparse import Namespace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import accuracy
import cpu_engines
import lissom
from accuracy import Check
from cpu_engines import Run
from export import export, model_path
from suite import CASES, Arrays, Case

if TYPE_CHECKING:
    from torch import nn

    from torch_engines import Network

OURS = "lissom"


@dataclass
class Result:
    model: str
    compile_seconds: dict[str, float] = field(default_factory=dict)  # By precision.
    checks: list[Check] = field(default_factory=list)
    milliseconds: dict[str, float] = field(default_factory=dict)  # By engine.
    failures: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures and all(check.passed for check in self.checks)


class Trial:
    def __init__(self, case: Case, args: Namespace) -> None:
        self.case, self.args = case, args
        self.on_gpu = args.device != "cpu"
        self.path = model_path(args.suite, args.exporter, case)
        self.timed_inputs = case.inputs(case.shapes[0])
        self.result = Result(case.name)
        self.engines: dict[str, Run] = {}
        self._copies: dict[str, Network] = {}

    @functools.cached_property
    def network(self) -> nn.Module:
        return self.case.build()

    def network_in(self, precision: str) -> Network:
        from torch_engines import Network

        if precision not in self._copies:
            self._copies[precision] = Network(self.case, self.network, self.args.device, precision)
        return self._copies[precision]

    @functools.cached_property
    def references(self) -> list[Arrays]:
        session = cpu_engines.onnxruntime_session(self.path, self.args.threads_per_job)
        outputs = (session.run(None, self.case.inputs(shape)) for shape in self.case.shapes)
        return [dict(zip(self.case.outputs, arrays, strict=True)) for arrays in outputs]

    def prepare(self) -> None:
        if not self.path.exists():
            export(self.case, self.args.exporter, self.path)
        for precision in self.args.precision:
            try:
                model = self.compile(precision)
                self.check(model, precision)
            except lissom.Error as error:
                self.result.failures.append(f"{precision}: {error}")
                continue
            if precision == self.args.precision[0] and not self.args.check_only:
                self.engines[OURS] = self.bind(model)
        if self.engines and not self.args.no_peers:
            self.engines |= self.peers()

    def compile(self, precision: str) -> lissom.Model:
        hint = {name: array.shape for name, array in self.timed_inputs.items()}
        start = time.perf_counter()
        model = lissom.compile(
            self.path,
            device=self.args.device,
            target=self.args.target,
            precision=precision,
            threads=self.args.threads,
            opt_shapes=None if self.args.no_hints else hint,
        )
        self.result.compile_seconds[precision] = time.perf_counter() - start
        if self.args.save:
            self.args.save.mkdir(parents=True, exist_ok=True)
            model.save(self.args.save / f"{self.case.name}-{precision}.lsm")
        return model

    def check(self, model: lissom.Model, precision: str) -> None:
        for shape, expected in zip(self.case.shapes, self.references, strict=True):
            inputs = self.case.inputs(shape)
            limits = self.limits(precision, inputs)
            errors = accuracy.errors(self.case, self.run(model, inputs), expected)
            self.result.checks += [
                Check(precision, shape, name, error, limits[name]) for name, error in errors.items()
            ]

    def limits(self, precision: str, inputs: Arrays) -> dict[str, float]:
        if precision == "fp32":
            return accuracy.fp32_limits(self.case)
        half, full = (self.network_in(name).run(inputs) for name in (precision, "fp32"))
        return accuracy.half_limits(self.case, half, full)

    def run(self, model: lissom.Model, inputs: Arrays) -> Arrays:
        if not self.on_gpu:
            return model.run(inputs)
        import torch_engines

        return torch_engines.run_on_gpu(model, inputs)

    def bind(self, model: lissom.Model) -> Run:
        if not self.on_gpu:
            return lambda: model.run(self.timed_inputs)
        import torch_engines

        return torch_engines.bind(model, self.timed_inputs)

    def peers(self) -> dict[str, Run]:
        if not self.on_gpu:
            return cpu_engines.peers(self.path, self.timed_inputs, self.args.threads)
        network = self.network_in(self.args.precision[0])
        return {"torch.compile": network.compile_and_capture(self.timed_inputs)}

    def time(self) -> None:
        take_turn = cpu_engines.take_turn
        if self.on_gpu:
            import torch_engines

            take_turn = torch_engines.take_turn
        rounds = [
            {name: take_turn(run) for name, run in self.engines.items()}
            for _ in range(self.args.rounds)
        ]
        for name in self.engines:
            self.result.milliseconds[name] = 1e3 * statistics.median(each[name] for each in rounds)


# What the worker process keeps between its two calls.
_trials: dict[str, Trial] = {}


def prepare(name: str, args: Namespace) -> Result:
    warnings.simplefilter("ignore")  # The exporters have much to say.
    trial = _trials[name] = Trial(CASES[name], args)
    with contextlib.redirect_stdout(sys.stderr):
        try:
            trial.prepare()
        except Exception as error:  # What was checked before a peer broke is still worth showing.
            trial.result.failures.append(f"{type(error).__name__}: {error}")
    return trial.result


def finish(name: str) -> Result:
    _trials[name].time()
    return _trials[name].result
