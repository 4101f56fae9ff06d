"""The `onnx.backend` interface. It needs the onnx package, which the rest of Lissom does not.

outputs = lissom.backend.prepare(onnx.load("model.onnx"), "CUDA").run([x])
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from lissom._model import FilePath, Model, compile, devices
from lissom._native import Error

__all__ = ["Backend", "BackendRep", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, in a tuple that their names index too.

        `inputs` is a mapping from names, a list in the model's order, or the only input.
        """
        outputs = self.model.run(self._by_name(inputs), **kwargs)
        return self._outputs(*(outputs[port.name] for port in self.model.outputs))

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        ports: Sequence[Any] = self.model.inputs
        if len(values) != len(ports):
            ports = [port for port in ports if not port.has_default]
        if len(values) != len(ports):
            names = [port.name for port in ports]
            raise Error(f"the model takes the inputs {names}, but is given {len(values)}")
        return {port.name: value for port, value in zip(ports, values, strict=True)}


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        item = _type_of(value[0] if value else np.float32(0))
        item.tensor_type.ClearField("shape")
        return onnx.helper.make_sequence_type_proto(item)
    array = np.asarray(value)
    dtype = np.dtype(object) if array.dtype.kind in "SU" else array.dtype
    element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    return onnx.helper.make_tensor_type_proto(element, array.shape)


class Backend(base.Backend):
    """Devices are "CPU", "CUDA[:N]" and "OPENCL[:N]". Other keywords are `lissom.compile`'s."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = device.lower()
        return {"cuda": "cuda:0", "opencl": "opencl:0", "cpu:0": "cpu"}.get(name, name) in {
            one.id for one in devices()
        }

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | bytes | FilePath, device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        """A model of over 2 GB must be given by its path."""
        source = (
            model if isinstance(model, bytes | str | os.PathLike) else model.SerializeToString()
        )
        # onnx.backend.test passes a case's tolerances along with the options.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return BackendRep(compile(source, device=device.lower().replace("cpu:0", "cpu"), **options))

    @classmethod
    def run_model(
        cls,
        model: onnx.ModelProto | bytes | FilePath,
        inputs: Any,
        device: str = "CPU",
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """At the opset `opset_version`, by default the newest. `outputs_info` is not needed."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise Error(f"the node takes the inputs {names}, but is given {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [onnx.helper.make_value_info(name, _type_of(value)) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        return cls.run_model(model, inputs, device, **kwargs)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
