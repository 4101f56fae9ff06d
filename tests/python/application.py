"""Runs models in the C++ application of tests/ort, which has Lissom's plugin."""

import math
import os
import subprocess
import tempfile
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime

import onnxruntime_ep_lissom
import plugin

LIBRARY = Path(onnxruntime_ep_lissom.get_library_path())
PROGRAM = LIBRARY.parents[2] / "tests" / "ort_application"
(HOST,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")


class Application:
    def __init__(self, path, device, options=None):
        words = [str(word) for pair in (options or {}).items() for word in pair]
        command = [PROGRAM, HOST, LIBRARY, plugin.full_name(device), path, *words]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, self.process.communicate)

    def run(self, feed):
        self.process.stdin.write(b"%d\n" % len(feed))
        for name, array in feed.items():
            number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            line = " ".join(map(str, [number, array.ndim, *array.shape, name]))
            self.process.stdin.write(line.encode() + b"\n" + array.tobytes())
        self.process.stdin.flush()
        count = self.process.stdout.readline()
        assert count, f"the application ended with the status {self.process.wait()}"
        return dict(self.read_tensor() for _ in range(int(count)))

    def read_tensor(self):
        number, rank, rest = self.process.stdout.readline().decode()[:-1].split(" ", 2)
        *sizes, name = rest.split(" ", int(rank))
        shape = [int(size) for size in sizes]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(int(number))
        data = self.process.stdout.read(math.prod(shape) * dtype.itemsize)
        return name, np.frombuffer(data, dtype).reshape(shape)


class InBothLanguages:
    """A model that runs through the plugin from Python and from C++, with equal results."""

    def __init__(self, model, device):
        # They share a cache, so that it is compiled once.
        self.folder = tempfile.TemporaryDirectory()
        options = {"cache_dir": self.folder.name}
        path = Path(self.folder.name, "model.onnx") if isinstance(model, bytes) else model
        if isinstance(model, bytes):
            path.write_bytes(model)
        with mock.patch.dict(os.environ, LISSOM_CACHE_MB="4096"):
            self.session = plugin.session(path, device, options)
            self.application = Application(path, device, options)

    def run(self, feed):
        outputs = plugin.run(self.session, feed)
        np.testing.assert_equal(self.application.run(feed), outputs)
        return outputs
