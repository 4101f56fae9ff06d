"""Loading and running a model in a process that holds one engine alone.

Importing an engine takes tens of megabytes, which must not count against the other one.
"""

from __future__ import annotations

import importlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import cpu_engines
from suite import Arrays

ENGINES = {".lsm": "lissom", ".onnx": "onnxruntime"}


def measure(model: Path, inputs: Arrays) -> dict[str, Any]:
    """The `seconds` to load it, the process's `peak_mb` after some runs, and its `engines`."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as arrays:
        np.savez(arrays.name, allow_pickle=False, **inputs)
        command = [sys.executable, __file__, str(model), arrays.name]
        report = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return dict(json.loads(report))


def _measure_here(model: Path, inputs: Arrays) -> dict[str, Any]:
    library = importlib.import_module(ENGINES[model.suffix])
    is_ours = model.suffix == ".lsm"
    start = time.perf_counter()
    engine = library.load(model) if is_ours else cpu_engines.onnxruntime_session(model, 0)
    seconds = time.perf_counter() - start
    for _ in range(3):
        engine.run(inputs) if is_ours else engine.run(None, inputs)
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    engines = [name for name in ENGINES.values() if name in sys.modules]
    return {"seconds": seconds, "peak_mb": int(kilobytes) / 1024, "engines": engines}


if __name__ == "__main__":
    print(json.dumps(_measure_here(Path(sys.argv[1]), dict(np.load(sys.argv[2])))))
