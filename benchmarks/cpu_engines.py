"""The peers on the CPU, and the clock there."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suite import Arrays, Run

if TYPE_CHECKING:
    import lissom

Call = Callable[[Arrays], object]

TURN_SECONDS = 0.5
_PAUSE_SECONDS = 0.25  # Lets the threads of the engine before stop spinning.


def onnxruntime_session(model: Path | bytes, threads: int, *, exact: bool = False) -> Any:
    """Unless it is `exact`, its INT8 sums may saturate on a CPU that lacks VNNI."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _openvino(path: Path, threads: int) -> Call:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # Else it drops to bf16 on some CPUs.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)


def peers(path: Path, threads: int, is_quantized: bool) -> dict[str, Call]:
    """An INT8 model is made by ONNX Runtime's tools, and held against ONNX Runtime alone."""
    session = onnxruntime_session(path, threads)
    found: dict[str, Call] = {"onnxruntime": lambda inputs: session.run(None, inputs)}
    if find_spec("openvino_telemetry"):
        print("Leaving out OpenVINO: uninstall openvino-telemetry first.", file=sys.stderr)
    elif find_spec("openvino") and not is_quantized:
        found["openvino"] = _openvino(path, threads)
    return found


def run_lissom(model: lissom.Model, inputs: Arrays) -> Arrays:
    return model.run(inputs)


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
