"""Compiles models once, checks their outputs, and times them beside their peers.

The reference is ONNX Runtime. The peers are ONNX Runtime and OpenVINO on the CPU, and torch.compile
in a CUDA graph on a GPU. All that is slow is done first, in parallel; then the rows are timed one
by one, while every other process sleeps.
"""

from __future__ import annotations

import argparse
import asyncio
import math
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import results
import rows
import trial
from export import EXPORTERS, add_suite_arguments, export, model_path
from quantize import quantize
from results import Result
from rows import Build, Row
from suite import CASES
from trial import Trial
from workers import Worker

CPUS = len(os.sched_getaffinity(0))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    add = parser.add_argument
    add("--groups", nargs="+", choices=(*rows.GROUPS, "all"), default=["suite", "other-models"])
    add("--exporter", choices=EXPORTERS, default="dynamo")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--target", help="default: the device at hand")
    add(
        "--precision",
        nargs="+",
        choices=("fp32", "tf32", "fp16", "bf16"),
        help="the first is the peers' too, and the others are for the suite alone "
        "(default: fp32; on cuda, fp16)",
    )
    add("--tune", type=int, default=0, metavar="SECONDS", help="also time the suite when tuned")
    add("--threads", type=int, nargs="+", default=[CPUS], help="for every engine on the CPU")
    add("--no-hints", action="store_true", help="name no shape when compiling")
    add("--check-only", action="store_true", help="time nothing")
    add("--no-peers", action="store_true", help="time only Lissom")
    add("--rounds", type=int, default=5, help="turns that each engine gets")
    add("--jobs", type=int, default=CPUS, help="processes that prepare at once")
    add("--deadline", type=float, metavar="SECONDS", help="give up rows that are not ready by then")
    add("--save", type=Path, metavar="FOLDER", help="keep the compiled models")
    add("--json", type=Path, metavar="FILE", help="also write the measurements here, as they come")
    args = parser.parse_args()
    if min(*args.threads, args.rounds, args.jobs) < 1:
        parser.error("--threads, --rounds and --jobs must be at least 1")
    if results.device_of(args) is None:
        parser.error("this machine has no NVIDIA GPU")
    args.precision = args.precision or ["fp32" if args.device == "cpu" else "fp16"]
    if args.precision[0] == "tf32":
        parser.error("tf32 cannot be the first precision, since the peers are not run in it")
    if not (chosen := rows.choose(args)):
        parser.error(f"the groups {args.groups} have none of these models on {args.device}")
    args.threads_per_job = math.ceil(CPUS / min(args.jobs, len(chosen)))
    return args


def reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


class Preparation:
    """Makes each file once. At most `jobs` processes are at work, started in the order asked."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.slots = asyncio.Semaphore(args.jobs)
        self.deadline = args.deadline and asyncio.get_running_loop().time() + args.deadline
        self.tasks: dict[object, asyncio.Task[None]] = {}
        self.quiet = asyncio.Event()

    async def work(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        async with asyncio.timeout_at(self.deadline), self.slots:
            return await worker.call(function, *arguments)

    def once(self, key: object, after: Awaitable[None] | None, *call: Any) -> asyncio.Task[None]:
        async def run() -> None:
            if after is not None:
                await after
            with Worker() as worker:
                await self.work(worker, *call)

        if key not in self.tasks:
            self.tasks[key] = asyncio.create_task(run())
        return self.tasks[key]

    def built(self, build: Build) -> asyncio.Task[None]:
        case, exporter = CASES[build.model], self.args.exporter
        path = model_path(self.args.suite, exporter, case)
        source = None if path.exists() else self.once(path, None, export, case, exporter, path)
        if form := build.quantized:
            source = self.once((path, form), source, quantize, case, path, form)
        if build.tune and build not in self.tasks:
            source = asyncio.create_task(self.when_quiet(source))
        return self.once(build, source, trial.make, build, self.args)

    async def when_quiet(self, source: Awaitable[None] | None) -> None:
        """A tuner cannot tell a gain of one percent while others use the device."""
        await self.quiet.wait()
        if source is not None:
            await source

    async def checked(self, row: Row, worker: Worker, begun: Awaitable[None]) -> Result:
        try:
            await begun
            failed = {}
            for engine, build in row.builds.items():
                try:
                    await self.built(build)
                except Exception as error:
                    failed[engine] = reason(error)
            result: Result = await self.work(worker, trial.resume, Trial.check, failed)
        except Exception as error:  # Such as a crash, which must not cost the other rows.
            return Result(row.group, row.name, failures=[reason(error)])
        return result

    async def run(self, chosen: list[Row], workers: list[Worker]) -> list[Result]:
        """Exports start first, then the peers, and then the builds that waited for an export."""
        order = sorted(range(len(chosen)), key=lambda i: -chosen[i].case.effort)
        builds = {build: self.built(build) for i in order for build in chosen[i].builds.values()}
        others: list[Awaitable[Any]] = [task for build, task in builds.items() if not build.tune]
        tasks = {}
        for i in order:
            begun = asyncio.create_task(self.work(workers[i], trial.begin, chosen[i], self.args))
            tasks[i] = asyncio.create_task(self.checked(chosen[i], workers[i], begun))
            is_tuned = any(build.tune for build in chosen[i].builds.values())
            others.append(begun if is_tuned else tasks[i])
        await asyncio.gather(*others, return_exceptions=True)
        self.quiet.set()
        await asyncio.gather(*tasks.values(), *self.tasks.values(), return_exceptions=True)
        return [tasks[i].result() for i in range(len(chosen))]


async def compare(args: argparse.Namespace) -> list[Result]:
    chosen = rows.choose(args)
    workers = [Worker() for _ in chosen]
    start = time.monotonic()
    found = await Preparation(args).run(chosen, workers)
    print(f"Prepared in {time.monotonic() - start:.0f} s. Errors are relative L2.", flush=True)
    for i, worker in enumerate(workers):
        if found[i].checks and not args.check_only:
            try:
                found[i] = await worker.call(trial.resume, Trial.time)
            except Exception as error:
                found[i].failures.append(reason(error))
        if args.device == "cpu":  # Its peers' sessions are large. A GPU's process is slow to end.
            worker.close()
        results.show(found[i])
        sys.stdout.flush()
        means = results.geometric_means(found)
        results.write_json(args, rows=list(map(results.as_json, found)), geometric_means=means)
    return found


def main() -> int:
    args = parse_arguments()
    os.environ.setdefault("OMP_NUM_THREADS", str(args.threads_per_job))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(3 * args.threads_per_job))
    with tempfile.TemporaryDirectory() as scratch:
        args.save = args.save or Path(scratch)
        args.save.mkdir(parents=True, exist_ok=True)
        found = asyncio.run(compare(args))
    results.show_means(found)
    failed = [result.name for result in found if not result.passed]
    print(f"FAILED: {', '.join(failed)}" if failed else "Every check passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
