"""Times the hand-written Hopper GEMMs of examples/kernels against cuBLAS, through torch.matmul."""

from __future__ import annotations

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path

import torch

import lissom
from suite import Run

EXAMPLES = Path(__file__).parent.parent / "examples" / "kernels"
ROUNDS = 15
CALLS = 20  # In a round.
TOLERANCE = 1e-3  # Rounding to f16 alone gives 2e-4.


def seconds_a_call(run: Run) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()  # So that the GPU is busy while the host queues what is timed.
    start.record()
    for _ in range(CALLS):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=4096, help="of the square matrices")
    size = parser.parse_args().size
    torch.manual_seed(0)
    a, b = (torch.randn(size, size, device="cuda", dtype=torch.float16) for _ in range(2))
    expected = a.double() @ b.double().T
    runs: dict[str, Run] = {"cuBLAS": partial(torch.matmul, a, b.T)}
    for name in ("hopper_gemm", "hopper_multicast"):
        model = lissom.compile(EXAMPLES / f"{name}.lir", device="cuda")
        runs[name] = partial(model.run, {"a": a, "b": b})
        c = torch.from_dlpack(model.run({"a": a, "b": b})["c"])
        error = float((c - expected).norm() / expected.norm())
        if not error < TOLERANCE:
            sys.exit(f"{name} has a relative error of {error:.2g}")

    # They take turns, so that all meet the same clock speeds.
    rounds = [{name: seconds_a_call(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in runs}
    print(f"{torch.cuda.get_device_name()}, f16, {size} x {size} x {size}")
    for name, seconds in medians.items():
        print(
            f"{name:<17} {seconds * 1e6:7.1f} us {2 * size**3 / seconds / 1e12:5.0f} TFLOPS"
            f" {seconds / medians['cuBLAS']:5.2f}x"
        )


if __name__ == "__main__":
    main()
