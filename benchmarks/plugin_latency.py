"""The latency of a call through ONNX Runtime's plugin, beside that of Lissom's own API.

Both are called from Python, in turns, with the same options. Inputs and outputs are NumPy arrays,
and on a GPU also tensors that stay there. Each call is waited for.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import onnxruntime

import lissom
import onnxruntime_ep_lissom
import results
from accuracy import relative_error
from export import add_suite_arguments, exported
from suite import CASES, IN_SUITE, Arrays, Case, Run

Pair = tuple[Run, Run]  # Lissom's own call, and the plugin's.

ROUNDS = 15
# The plugin may be slower by either of these.
ALLOWED_SHARE = 0.05
ALLOWED_MICROSECONDS = 20


def open_session(path: Path, options: dict[str, str]) -> Any:
    name = onnxruntime_ep_lissom.get_ep_name()
    (device,) = (
        one
        for one in onnxruntime.get_ep_devices()
        if one.ep_name == name and one.ep_metadata["device"] == options["device"]
    )
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_provider_for_devices([device], options)
    return onnxruntime.InferenceSession(path, settings, enable_fallback=False)


def on_the_gpu(model: lissom.Model, session: Any, feed: Arrays) -> Pair:
    import torch

    inputs = {name: torch.from_numpy(array).cuda() for name, array in feed.items()}
    outputs = {name: torch.from_dlpack(x) for name, x in model.run(inputs).items()}
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_input(name, "cuda", 0, feed[name].dtype, list(x.shape), x.data_ptr())
    for name, y in outputs.items():
        binding.bind_output(name, "cuda", 0, y.cpu().numpy().dtype, list(y.shape), y.data_ptr())
    stream = torch.cuda.current_stream()

    def own() -> None:
        model.run(inputs, out=outputs)
        stream.synchronize()

    return own, lambda: session.run_with_iobinding(binding)


def prepare(case: Case, args: argparse.Namespace) -> dict[str, Pair]:
    path, feed = exported(args.suite, case), case.inputs(case.shapes[0])
    is_gpu = args.device == "cuda"
    options = {
        "device": "cuda:0" if is_gpu else "cpu",
        "precision": "fp16" if is_gpu else "fp32",
        "opt_shapes": case.spelled_shapes(case.shapes[0]),
        "threads": str(args.threads),
    }
    model, session = lissom.compile(path, **options), open_session(path, options)
    expected = model.run(feed)
    for name, array in zip(expected, session.run(list(expected), feed), strict=True):
        if not relative_error(array, expected[name]) <= (1e-2 if is_gpu else case.tolerance):
            raise RuntimeError(f"{case.name}: the plugin gives another {name}")
    pairs: dict[str, Pair] = {"host": (lambda: model.run(feed), lambda: session.run(None, feed))}
    return pairs | ({"gpu": on_the_gpu(model, session, feed)} if is_gpu else {})


def microseconds(pair: Pair, seconds: float) -> list[float]:
    """The median of each. The first call of a turn warms the caches, and does not count."""
    samples: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for call, times in zip(pair, samples, strict=True):
            call()
            end = time.perf_counter() + seconds / (2 * ROUNDS)
            while (start := time.perf_counter()) < end:
                call()
                times.append(time.perf_counter() - start)
    return [1e6 * statistics.median(times) for times in samples]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    parser.set_defaults(models=IN_SUITE)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=0, help="on a CPU; 0 for all")
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    parser.add_argument("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    onnxruntime.register_execution_provider_library(
        "lissom", onnxruntime_ep_lissom.get_library_path()
    )
    print(f"{'model':<17}{'tensors':<9}{'own, us':>10}{'plugin':>10}{'more':>8}")
    rows = []
    for name in args.models:
        for place, pair in prepare(CASES[name], args).items():
            own, plugin = microseconds(pair, args.seconds)
            is_close = plugin - own <= max(ALLOWED_SHARE * own, ALLOWED_MICROSECONDS)
            line = f"{name:<17}{place:<9}{own:10.1f}{plugin:10.1f}{plugin / own - 1:8.1%}"
            print(line + ("" if is_close else "  TOO SLOW"), flush=True)
            rows.append(
                {"model": name, "tensors": place, "own": own, "plugin": plugin, "ok": is_close}
            )
    results.write_json(args, microseconds=rows)
    return 0 if all(row["ok"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
