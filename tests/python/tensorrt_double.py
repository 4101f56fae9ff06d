"""Fixtures for tests of TensorRT, which is the stand-in of tests/tensorrt unless asked otherwise.

LISSOM_TEST_TENSORRT is "11" or "rtx" for the family that the stand-in poses as, or "installed" for
the real library. A process keeps the first one that it opens.
"""

import ctypes
import gc
import os
from pathlib import Path

import onnxruntime
import pytest

import lissom

FAMILY = os.environ.get("LISSOM_TEST_TENSORRT", "11")
IS_REAL = FAMILY == "installed"
FOLDER = Path(lissom.__file__).parents[2] / "tests" / "tensorrt" / "lib"
LIBRARY = FOLDER / "libtensorrt_double.so"


class Double:
    def __init__(self):
        (oracle,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
        # What makes Lissom use the stand-in. This process has it while the fixture lasts.
        self.environment = {
            "LISSOM_TENSORRT": str(LIBRARY),
            "LISSOM_TENSORRT_MODULES": str(FOLDER),
            "TENSORRT_DOUBLE_ONNXRUNTIME": str(oracle),
            "TENSORRT_DOUBLE_VERSION": "19900" if FAMILY == "rtx" else "119900",
        }
        self._library = ctypes.CDLL(str(LIBRARY))
        self._library.double_take_transcript.restype = ctypes.c_char_p
        self._lines = []

    def fail(self, name):
        """From now on, each call of that name fails; with "", none does."""
        self._library.double_fail(name.encode())

    def calls(self, name):
        """The arguments of each call of that name in this test."""
        self._lines += self._library.double_take_transcript().decode().splitlines()
        spelled = (line.partition(" ") for line in self._lines)
        return [arguments for called, _, arguments in spelled if called == name]

    def count(self, name):
        return len(self.calls(name))

    def live_objects(self):
        gc.collect()
        return self._library.double_live_objects()


@pytest.fixture
def double(monkeypatch):
    """Fails the test if any of TensorRT's rules was broken."""
    if IS_REAL:
        pytest.skip("this needs the stand-in for TensorRT")
    if not LIBRARY.exists():
        pytest.skip("the stand-in for TensorRT is built only with the tests")
    controls = Double()
    for name, value in controls.environment.items():
        monkeypatch.setenv(name, value)
    yield controls
    controls.fail("")
    gc.collect()
    assert controls.calls("BROKEN") == []


@pytest.fixture
def library(request, device):
    """For a test that holds for the real library and the stand-in alike."""
    if not IS_REAL:
        request.getfixturevalue("double")
    elif device == "cpu":
        pytest.skip("the real TensorRT needs a GPU")
