"""Times one decoding step of language models with seeded weights, and checks its logits.

python benchmarks/decode.py [--device cuda] [--models NAME ...] [--weights KIND ...]

On a CPU the peer is ONNX Runtime, on the same files. On a GPU it is torch.compile, for the first
model at the first sizes, which takes minutes to compile; all rows are also held against the
bandwidth of a copy.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

import cpu_engines
import decoders
import lissom
from decode_engines import Step, lissom_step, onnxruntime_step, tokens
from decoders import CONFIGS, Array, Config

OURS = "lissom"
FP32_TOLERANCE = 1e-4
HALF_ERROR_RATIO = 1.5  # To PyTorch's own.
INT8_TOLERANCE = 0.1  # Of a peer that rounds its activations to 8 bits.

# The type that the values fit, and each peer's accuracy_level if the file has 4 bits. At level 4
# ONNX Runtime is faster and less exact. Lissom always computes as at level 1.
CPU_WEIGHTS: dict[str, tuple[type, dict[str, int | None]]] = {
    "fp32": (np.float32, {"onnxruntime": None}),
    "fp32-from-bf16": (ml_dtypes.bfloat16, {"onnxruntime": None}),
    "4-bit": (np.float32, {"onnxruntime": 1, "with int8 activations": 4}),
}


@dataclass(frozen=True)
class GpuWeights:
    in_file: type
    activations: str  # By PyTorch's name.
    bits: int
    precision: str | None = None

    @property
    def are_codes(self) -> bool:
        return self.bits <= 8

    def bytes_read(self, weights: dict[str, Array], in_caches: int) -> float:
        """By a step, if scales take as many bytes as in the file."""
        each = 4 if self.activations == "float32" else 2
        per_weight = self.bits / 8 + self.are_codes * each / decoders.BLOCK
        return per_weight * sum(array.size for array in weights.values()) + each * in_caches


GPU_WEIGHTS = {
    "fp16": GpuWeights(np.float16, "float16", 16),
    "bf16": GpuWeights(np.float32, "bfloat16", 16, "bf16"),
    "fp32": GpuWeights(np.float32, "float32", 32),
    "8-bit": GpuWeights(np.float16, "float16", 8),
    "4-bit": GpuWeights(np.float16, "float16", 4),
    "4-bit-fp32": GpuWeights(np.float32, "float32", 4),
}


def error_of(logits: Array, expected: Array) -> float:
    return float(np.linalg.norm(logits.astype("f") - expected) / np.linalg.norm(expected))


def check(name: str, step: Step, expected: Array, limit: float) -> float:
    for _ in range(3):  # The third comes from a CUDA graph.
        step.run()
    error = error_of(step.logits(), expected)
    if not error <= limit:
        sys.exit(f"{name} has a relative error of {error:.2g}, and the limit is {limit:.2g}")
    return error


def race(
    steps: dict[str, Step], take_turn: Callable[[Callable[[], object]], float], rounds: int
) -> dict[str, float]:
    """The median seconds. Engines take turns, so that all meet the same machine."""
    turns = [{name: take_turn(step.run) for name, step in steps.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in steps}


def report(row: str, seconds: dict[str, float], remarks: str) -> None:
    ours = seconds.pop(OURS)
    peers = "".join(f"; {name} {s * 1e3:.3f} ms, {s / ours:.2f}x" for name, s in seconds.items())
    print(f"{row}: {ours * 1e3:.3f} ms{peers}; {remarks}", flush=True)


def compare_on_cpu(name: str, kind: str, args: argparse.Namespace, folder: Path) -> None:
    config = CONFIGS[name]
    values, levels = CPU_WEIGHTS[kind]
    weights = {k: w.astype("f") for k, w in decoders.make_weights(config, values).items()}
    paths = {
        peer: decoders.write_microsoft(folder / f"{name}-{level}.onnx", config, weights, level)
        for peer, level in levels.items()
    }
    model = lissom.compile(paths["onnxruntime"], threads=args.threads or None, cache=False)
    sessions = {
        peer: cpu_engines.onnxruntime_session(path, args.threads) for peer, path in paths.items()
    }
    for batch, cached in itertools.product(args.batches, args.cached):
        ids = tokens(config, batch, cached)
        steps = {peer: onnxruntime_step(each, config, ids) for peer, each in sessions.items()}
        expected = steps["onnxruntime"].logits().copy()
        for peer, step in steps.items():
            check(peer, step, expected, INT8_TOLERANCE)
        steps[OURS] = lissom_step(model, ids)
        error = check(OURS, steps[OURS], expected, FP32_TOLERANCE)
        seconds = race(steps, cpu_engines.take_turn, args.rounds)
        report(f"{name}, {kind}, batch {batch}, {cached} cached", seconds, f"error {error:.1e}")


def write_for_gpu(config: Config, kind: GpuWeights, path: Path) -> dict[str, Array]:
    weights = decoders.make_weights(config, kind.in_file)
    if kind.are_codes:
        weights = decoders.rounded(weights, kind.bits)
        decoders.write_microsoft(path, config, weights, 1, kind.bits)
    else:
        decoders.write_optimum(path, config, weights)
    return weights


def compare_on_gpu(name: str, label: str, args: argparse.Namespace, folder: Path) -> None:
    import decode_torch
    from torch_engines import take_turn

    config, kind, path = CONFIGS[name], GPU_WEIGHTS[label], folder / "model.onnx"
    weights = write_for_gpu(config, kind, path)
    model = lissom.compile(path, device=args.device, precision=kind.precision, cache=False)
    exact, alike = (
        decode_torch.Decoder(config, weights, "cuda", t) for t in ("float32", kind.activations)
    )
    bandwidth = decode_torch.copy_bandwidth()
    has_peer = (name, label) == (args.models[0], "fp16") and not args.no_torch_compile
    for number, (batch, cached) in enumerate(itertools.product(args.batches, args.cached)):
        ids = tokens(config, batch, cached)
        expected = exact.logits(ids)
        own_error = error_of(alike.logits(ids), expected)
        steps = {OURS: lissom_step(model, ids, decode_torch.on_gpu)}
        error = check(
            OURS, steps[OURS], expected, max(HALF_ERROR_RATIO * own_error, FP32_TOLERANCE)
        )
        if number == 0 and has_peer:
            steps["torch.compile"] = alike.compiled_step(ids)
            check("torch.compile", steps["torch.compile"], expected, 2 * own_error)
        seconds = race(steps, take_turn, args.rounds)
        in_caches = len(config.caches()) * ids.size * config.groups * config.depth
        read = kind.bytes_read(weights, in_caches)
        report(
            f"{name}, {label}, batch {batch}, {cached} cached",
            seconds,
            f"{read / 1e6:.0f} MB at {read / seconds[OURS] / bandwidth:.0%} of a copy's"
            f" {bandwidth / 1e12:.2f} TB/s; error {error:.1e}, PyTorch's {own_error:.1e}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--models", nargs="+", choices=CONFIGS)
    parser.add_argument("--weights", nargs="+", choices=[*(CPU_WEIGHTS | GPU_WEIGHTS)])
    parser.add_argument("--cached", nargs="+", type=int, default=[256, 2048])
    parser.add_argument("--batches", nargs="+", type=int, default=[1])
    parser.add_argument(
        "--threads", type=int, default=0, help="by default each engine's own choice"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-torch-compile", action="store_true")
    args = parser.parse_args()
    on_cpu = args.device == "cpu"
    args.models = args.models or list(CONFIGS)[: 1 if on_cpu else 2]
    kinds = args.weights or (list(CPU_WEIGHTS) if on_cpu else ["fp16"])
    for kind in set(kinds) - set(CPU_WEIGHTS if on_cpu else GPU_WEIGHTS):
        parser.error(f"{kind} weights are not timed with --device {args.device}")
    for name, kind in itertools.product(args.models, kinds):
        with tempfile.TemporaryDirectory() as folder:
            (compare_on_cpu if on_cpu else compare_on_gpu)(name, kind, args, Path(folder))


if __name__ == "__main__":
    main()
