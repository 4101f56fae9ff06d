"""What a model costs before it runs at full speed.

compile      with an empty cache and again with a full one, in fresh processes on two cores
load         on the CPU: an .lsm file against an ONNX Runtime session, in time and in peak memory
new-shape    what the first and the second call at a shape cost more than later ones
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lissom
import loading
import results
from export import add_suite_arguments, exported
from suite import CASES, IN_SUITE, Case, Run
from workers import in_fresh_process

Figures = dict[str, float]


def seconds_of(action: Run) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compile_model(case: Case, args: argparse.Namespace) -> lissom.Model:
    return lissom.compile(
        exported(args.suite, case),
        device=args.device,
        target=args.target,
        precision=args.precision,
        opt_shapes=case.input_shapes(case.shapes[0]),
    )


def time_compile(case: Case, args: argparse.Namespace, cache: str) -> float:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["XDG_CACHE_HOME"] = cache
    lissom.devices()  # Starting NVIDIA's driver is no part of a compile.
    return seconds_of(lambda: compile_model(case, args))


def measure_compile(case: Case, args: argparse.Namespace) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        cold, cached = (in_fresh_process(time_compile, case, args, cache) for _ in range(2))
    return {"cold_compile_s": cold, "cached_compile_s": cached}


def measure_load(case: Case, args: argparse.Namespace) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "model.lsm")
        compile_model(case, args).save(compiled)
        original = exported(args.suite, case)
        original.read_bytes()  # Both files are then in the page cache.
        inputs = case.inputs(case.shapes[0])
        ours, theirs = (loading.measure(path, inputs) for path in (compiled, original))
    return {
        "load_ms": 1e3 * ours["seconds"],
        "onnxruntime_load_ms": 1e3 * theirs["seconds"],
        "peak_mb": ours["peak_mb"],
        "onnxruntime_peak_mb": theirs["peak_mb"],
    }


def measure_new_shape(case: Case, args: argparse.Namespace) -> Figures:
    """The worst of the two unseen shapes. A GPU builds its graph in the second call."""
    model = compile_model(case, args)
    extra = []
    for shape in case.shapes:
        inputs: dict[str, Any] = case.inputs(shape)
        if args.device == "cuda":
            import torch

            inputs = {name: torch.from_numpy(array).cuda() for name, array in inputs.items()}
            torch.cuda.synchronize()

        def call(inputs: dict[str, Any] = inputs) -> None:
            model.run(inputs)
            model.synchronize()

        first, second, *warm = (1e3 * seconds_of(call) for _ in range(7))
        extra.append((first - statistics.median(warm), second - statistics.median(warm)))
    firsts, seconds = zip(*extra[1:], strict=True)
    return {
        "very_first_call_extra_ms": extra[0][0],
        "first_call_extra_ms": max(firsts),
        "second_call_extra_ms": max(seconds),
    }


MEASURES = {"compile": measure_compile, "load": measure_load, "new-shape": measure_new_shape}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measures", nargs="+", choices=MEASURES)
    add_suite_arguments(parser)
    parser.set_defaults(models=IN_SUITE)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--target", help="with one, compiling needs no GPU")
    parser.add_argument("--precision", help="default: fp32; on cuda, fp16")
    parser.add_argument("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    if "load" in args.measures and args.device != "cpu":
        parser.error("load is measured on the CPU")
    args.precision = args.precision or ("fp32" if args.device == "cpu" else "fp16")
    return args


def main() -> int:
    args = parse_arguments()
    found: dict[str, Figures] = {}
    failures = {}
    for name in args.models:
        case, figures = CASES[name], found.setdefault(name, {})
        try:
            exported(args.suite, case)  # Before anything is timed.
            for measure in args.measures:
                figures |= MEASURES[measure](case, args)
        except Exception as error:  # It must not cost the other models' figures.
            failures[name] = f"{type(error).__name__}: {error}"
        spelled = "  ".join(f"{key} {value:.2f}" for key, value in figures.items())
        print(f"{name:<16} {spelled} {failures.get(name, '')}", flush=True)
        results.write_json(args, models=found, failures=failures)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
