"""ONNX Runtime's calling convention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from lissom._model import FilePath, Option, Port, compile
from lissom._native import Error

Provider = str | tuple[str, Mapping[str, Any]]

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ONNX_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float8_e8m0fnu": "float8e8m0",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float4_e2m1fn": "float4e2m1",
}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port) -> NodeArg:
    element = _ONNX_TYPE_NAMES.get(port.dtype.name, port.dtype.name.replace("_", ""))
    spelled = f"seq(tensor({element}))" if port.is_sequence else f"tensor({element})"
    shape = [] if port.is_sequence else list(port.shape or ())
    return NodeArg(port.name, f"optional({spelled})" if port.is_optional else spelled, shape)


def _is_set(flag: object) -> bool:
    return str(flag).lower() in ("1", "true")


def _sets_of_shapes(text: str) -> list[str]:
    """In the TensorRT provider's options, naming an input again begins another profile."""
    by_input: dict[str, list[str]] = {}
    for entry in text.split(","):
        by_input.setdefault(entry.rpartition(":")[0].strip(), []).append(entry)
    return [",".join(entries) for entries in zip_longest(*by_input.values(), fillvalue="")]


def _options_of(provider: Provider, settings: Mapping[str, Any]) -> dict[str, Option]:
    name, settings = (provider, settings) if isinstance(provider, str) else provider
    if name == _CPU:
        return {"device": "cpu"}
    if name not in (_CUDA, "TensorrtExecutionProvider"):
        raise Error(f'Lissom has no device for the provider "{name}"')
    options: dict[str, Option] = {
        "device": f"cuda:{settings.get('device_id', 0)}",
        "cache_dir": settings.get("trt_engine_cache_path"),
    }
    for precision in ("bf16", "fp16"):
        if _is_set(settings.get(f"trt_{precision}_enable")):
            options["precision"] = precision
    for part in ("min", "opt", "max"):
        if shapes := settings.get(f"trt_profile_{part}_shapes"):
            options[f"{part}_shapes"] = _sets_of_shapes(shapes)
    return options


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession.

    The first of `providers` picks the device, and `sess_options.intra_op_num_threads` the number
    of threads. Other keywords are those of `lissom.compile`.
    """

    def __init__(
        self,
        path_or_bytes: FilePath | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Option,
    ) -> None:
        if sess_options is not None:
            options.setdefault("threads", sess_options.intra_op_num_threads)
        if providers:
            settings = provider_options[0] if provider_options else {}
            options = _options_of(providers[0], settings) | options
        self.model = compile(path_or_bytes, **options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """The named outputs, or all. `run_options.terminate` only keeps a run from beginning."""
        if getattr(run_options, "terminate", False):
            raise Error("the run was not begun, since its options say to terminate")
        outputs = self.model.run(input_feed)
        for name in output_names or ():
            if name not in outputs:
                raise Error(f'the model has no output "{name}"; its outputs are {list(outputs)}')
        names = output_names or [port.name for port in self.model.outputs]
        return [outputs[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self.model.metadata))

    def get_providers(self) -> list[str]:
        kind = self.model.device.partition(":")[0]
        return [{"cpu": _CPU, "cuda": _CUDA, "opencl": "OpenCLExecutionProvider"}[kind]]
