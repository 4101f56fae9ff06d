"""Lissom as a plugin execution provider for ONNX Runtime 1.24 and newer.

onnxruntime.register_execution_provider_library("lissom", get_library_path())
onnxruntime.InferenceSession("model.onnx", providers=[get_ep_name()])
"""

from pathlib import Path

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """The shared library to register."""
    return str(Path(__file__).with_name("libonnxruntime_ep_lissom.so"))


def get_ep_name() -> str:
    """The name of the provider, which its devices have as `ep_name`."""
    return "LissomExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all providers in the library."""
    return [get_ep_name()]
