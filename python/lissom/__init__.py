"""An inference compiler for ONNX models with dynamic shapes.

model = lissom.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

from lissom import ir, ort
from lissom._functions import register_function
from lissom._model import Device, Model, Port, Statistics, compile, devices, load
from lissom._native import Error
from lissom._native import version as __version__
from lissom._quantize import QuantizeReport, quantize
from lissom._state import State
from lissom._tensors import DeviceTensor
from lissom.ort import InferenceSession

__all__ = [
    "Device",
    "DeviceTensor",
    "Error",
    "InferenceSession",
    "Model",
    "Port",
    "QuantizeReport",
    "State",
    "Statistics",
    "__version__",
    "compile",
    "devices",
    "ir",
    "load",
    "ort",
    "quantize",
    "register_function",
]
