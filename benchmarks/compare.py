"""Compiles each model of the suite once, checks it at three shapes, and times it beside its peers.

The reference is ONNX Runtime. The peers are ONNX Runtime and OpenVINO on the CPU, and torch.compile
in a CUDA graph on a GPU. Models that have not been exported yet are exported first.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import lissom
import trial
from export import EXPORTERS, add_suite_arguments
from trial import OURS, Result

CPUS = len(os.sched_getaffinity(0))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    add = parser.add_argument
    add("--exporter", choices=EXPORTERS, default="dynamo")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--target", help="default: the device at hand")
    add(
        "--precision",
        nargs="+",
        choices=("fp32", "fp16", "bf16"),
        help="each is checked and the first is timed (default: fp32; on cuda, fp16 fp32)",
    )
    add("--threads", type=int, default=CPUS, help="for every engine on the CPU")
    add("--no-hints", action="store_true", help="do not name the timed shape when compiling")
    add("--check-only", action="store_true", help="time nothing")
    add("--no-peers", action="store_true", help="time only Lissom")
    add("--rounds", type=int, default=5, help="turns that each engine gets")
    add("--jobs", type=int, default=1, help="models to prepare at once; this slows their compiles")
    add("--save", type=Path, metavar="FOLDER", help="keep the compiled models")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    args = parser.parse_args()
    if min(args.threads, args.rounds, args.jobs) < 1:
        parser.error("--threads, --rounds and --jobs must be at least 1")
    if args.device == "cuda" and len(lissom.devices()) == 1:
        parser.error("this machine has no NVIDIA GPU")
    args.precision = args.precision or (["fp32"] if args.device == "cpu" else ["fp16", "fp32"])
    args.threads_per_job = min(args.threads, math.ceil(CPUS / min(args.jobs, len(args.models))))
    return args


def outcome(future: Future[Result], so_far: Result) -> Result:
    try:
        return future.result()
    except Exception as error:  # Such as a crash, which must not cost the other models' results.
        so_far.failures.append(f"{type(error).__name__}: {error}")
        return so_far


def run_group(names: list[str], args: argparse.Namespace) -> Iterator[Result]:
    """Prepares the models side by side, then times each while the others' processes sleep."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        futures = {name: workers[name].submit(trial.prepare, name, args) for name in names}
        prepared = [outcome(future, Result(name)) for name, future in futures.items()]
        for result in prepared:
            if args.check_only or not result.checks:
                yield result
            else:
                yield outcome(workers[result.model].submit(trial.finish, result.model), result)


def speedups(result: Result) -> dict[str, float]:
    """Over each peer, and over the faster of them."""
    times = dict(result.milliseconds)
    ours = times.pop(OURS, None)
    if len(times) > 1:
        times["the faster peer"] = min(times.values())
    return {name: theirs / ours for name, theirs in times.items()} if ours else {}


def geometric_means(results: list[Result]) -> dict[str, float]:
    """Only of what every model has: a mean that left out a failure would flatter."""
    each = [speedups(result) for result in results]
    shared = [name for name in each[0] if all(name in ratios for ratios in each)]
    return {name: statistics.geometric_mean(ratios[name] for ratios in each) for name in shared}


def show(result: Result) -> None:
    print(f"{result.model}: {'ok' if result.passed else 'FAILED'}")
    for precision, seconds in result.compile_seconds.items():
        print(f"  {precision}  compiled in {seconds:.1f} s")
        checks = [check for check in result.checks if check.precision == precision]
        for output in dict.fromkeys(check.output for check in checks):
            spelled = (
                f"{check.error:.1e} {'<=' if check.passed else 'EXCEEDS'} {check.limit:.1e}"
                for check in checks
                if check.output == output
            )
            print(f"    {output:<18} {'   '.join(spelled)}")
    for failure in result.failures:
        print(f"  {failure}")
    ratios = speedups(result)
    for name, milliseconds in result.milliseconds.items():
        ratio = f"   Lissom is {ratios[name]:.2f}x as fast" if name in ratios else ""
        print(f"  {name:<14} {milliseconds:9.3f} ms{ratio}")
    sys.stdout.flush()


def write_json(results: list[Result], device: lissom.Device, args: argparse.Namespace) -> None:
    report = {
        "device": dataclasses.asdict(device),
        "arguments": vars(args),
        "models": [dataclasses.asdict(result) | {"passed": result.passed} for result in results],
        "geometric_mean_speedups": geometric_means(results),
    }
    args.json.write_text(json.dumps(report, indent=2, default=str) + "\n")


def main() -> int:
    args = parse_arguments()
    os.environ.setdefault("OMP_NUM_THREADS", str(args.threads_per_job))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(2 * args.threads_per_job))
    device = lissom.devices()[0 if args.device == "cpu" else 1]
    threads = f", threads: {args.threads}" if args.device == "cpu" else ""
    print(f"{device.name}{threads}. Errors are relative L2, at three shapes.", flush=True)

    results = []
    for start in range(0, len(args.models), args.jobs):
        for result in run_group(args.models[start : start + args.jobs], args):
            show(result)
            results.append(result)
    for name, mean in geometric_means(results).items():
        print(f"Geometric mean: {mean:.2f}x the speed of {name}")
    if args.json:
        write_json(results, device, args)
    failed = [result.model for result in results if not result.passed]
    print(f"FAILED: {', '.join(failed)}" if failed else "Every check passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
