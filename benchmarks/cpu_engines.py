"""The peers on the CPU, and the clock there."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from suite import Arrays

Run = Callable[[], object]

TURN_SECONDS = 0.5
_PAUSE_SECONDS = 0.25  # Lets the threads of the engine before stop spinning.


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _openvino(path: Path, inputs: Arrays, threads: int) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # Else it drops to bf16 on some CPUs.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def peers(path: Path, inputs: Arrays, threads: int) -> dict[str, Run]:
    session = onnxruntime_session(path, threads)
    found: dict[str, Run] = {"onnxruntime": lambda: session.run(None, inputs)}
    if find_spec("openvino_telemetry"):
        print("Leaving out OpenVINO: uninstall openvino-telemetry first.", file=sys.stderr)
    elif find_spec("openvino"):
        found["openvino"] = _openvino(path, inputs, threads)
    return found


def take_turn(run: Run) -> float:
    """The median seconds of a call."""
    time.sleep(_PAUSE_SECONDS)
    run()
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
