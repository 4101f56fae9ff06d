"""What a comparison found, as text and as JSON."""

from __future__ import annotations

import dataclasses
import json
import statistics
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import lissom
from accuracy import Check
from export import drafting
from rows import OURS


@dataclass
class Timing:
    threads: int | None  # None on a GPU.
    milliseconds: dict[str, float]  # By engine.
    peak_milliseconds: float | None = None  # Of its products alone, at the measured FMA peak.

    @property
    def speedups(self) -> dict[str, float]:
        """Of each of Lissom's builds over the fastest peer."""
        ours = {name: time for name, time in self.milliseconds.items() if name.startswith(OURS)}
        theirs = [time for name, time in self.milliseconds.items() if name not in ours]
        return {name: min(theirs) / time for name, time in ours.items()} if theirs else {}

    @property
    def shares_of_peak(self) -> dict[str, float]:
        peak = self.peak_milliseconds
        return {name: peak / time for name, time in self.milliseconds.items()} if peak else {}


@dataclass
class Result:
    group: str
    name: str
    checks: list[Check] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures and all(check.passed for check in self.checks)

    def speedups(self) -> dict[tuple[str, int | None], float]:
        """Only of the engines whose outputs are right."""
        wrong = {check.engine for check in self.checks if not check.passed}
        return {
            (engine, timing.threads): ratio
            for timing in self.timings
            for engine, ratio in timing.speedups.items()
            if engine not in wrong
        }


def geometric_means(results: list[Result]) -> list[dict[str, Any]]:
    """Only of what every row of a group has: a mean that left out a failure would flatter."""
    groups = defaultdict(list)
    for result in results:
        groups[result.group].append(result.speedups())
    return [
        {
            "group": group,
            "engine": key[0],
            "threads": key[1],
            "speedup": statistics.geometric_mean(ratios[key] for ratios in rows),
            "least": min(ratios[key] for ratios in rows),
        }
        for group, rows in groups.items()
        for key in rows[0]
        if all(key in ratios for ratios in rows)
    ]


def _on(threads: int | None) -> str:
    return f", {threads} thread{'s' * (threads > 1)}" if threads else ""


def show(result: Result) -> None:
    print(f"{result.name}: {'ok' if result.passed else 'FAILED'}")
    for engine in dict.fromkeys(check.engine for check in result.checks):
        checks = [check for check in result.checks if check.engine == engine]
        wrong = [check for check in checks if not check.passed]
        for check in wrong or [max(checks, key=lambda check: check.error / check.limit)]:
            relation = "<=" if check.passed else "EXCEEDS"
            print(
                f"  {engine:<24} error {check.error:.1e} {relation} {check.limit:.1e}"
                f" in {check.output} at {check.shape}"
            )
    for failure in result.failures:
        print(f"  {failure}")
    for timing in result.timings:
        for engine, milliseconds in timing.milliseconds.items():
            line = f"  {engine + _on(timing.threads):<24} {milliseconds:9.3f} ms"
            if engine in timing.shares_of_peak:
                line += f"  {timing.shares_of_peak[engine]:4.0%} of peak"
            if engine in timing.speedups:
                line += f"  {timing.speedups[engine]:.2f}x the fastest peer"
            print(line)


def show_means(results: list[Result]) -> None:
    for mean in geometric_means(results):
        print(
            f"{mean['group']}, {mean['engine']}{_on(mean['threads'])}: geometric mean "
            f"{mean['speedup']:.2f}x, least {mean['least']:.2f}x"
        )


def as_json(result: Result) -> dict[str, Any]:
    timings = [
        vars(timing) | {"speedups": timing.speedups, "shares_of_peak": timing.shares_of_peak}
        for timing in result.timings
    ]
    return dataclasses.asdict(result) | {"timings": timings, "passed": result.passed}


def device_of(args: Namespace) -> lissom.Device | None:
    """None for a GPU that is absent."""
    return next((device for device in lissom.devices() if device.id.startswith(args.device)), None)


def write_json(args: Namespace, **findings: Any) -> None:
    if args.json is None:
        return
    device = device_of(args)
    report = {"device": device and dataclasses.asdict(device), "arguments": vars(args)} | findings
    with drafting(args.json) as draft:
        draft.write_text(json.dumps(report, indent=2, default=str) + "\n")
