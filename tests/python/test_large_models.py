"""A model beyond protobuf's 2 GB."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

ROWS, WIDTH = 600_000, 1024

# Not getrusage, whose peak a process inherits from its parent.
RUN = """
import sys, numpy as np, lissom
y = lissom.compile(sys.argv[1]).run({"ids": np.array([0, 5, -1])})["y"]
print(*y[:, -1], open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_weights_are_mapped_and_not_read(tmp_path):
    table = np.memmap(tmp_path / "weights", np.float32, "w+", shape=(ROWS, WIDTH))  # It is sparse.
    table[[0, 5, -1], -1] = [1, 2, 3]
    table.flush()
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20]> test (int64[n] ids) => (y)'
        f' <float[{ROWS},{WIDTH}] table = ["location": "weights"]> {{ y = Gather(table, ids) }}'
    )
    onnx.save(model, tmp_path / "model.onnx")
    command = [sys.executable, "-c", RUN, tmp_path / "model.onnx"]
    *elements, kilobytes = map(float, subprocess.check_output(command).split())
    assert table.nbytes > 2**31
    assert elements == pytest.approx([1, 2, 3])
    assert 1024 * kilobytes < table.nbytes / 2
