"""ONNX Runtime's calling convention. docs/migrating.md says what it leaves out.

import lissom.ort as onnxruntime
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import zip_longest
from typing import Any, NoReturn

from lissom._model import FilePath, Option, Port, compile, devices
from lissom._native import Error
from lissom._native import version as __version__

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

Provider = str | tuple[str, Mapping[str, Any]]

_PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
    "opencl": "OpenCLExecutionProvider",
}
_DEVICES = {name: kind for kind, name in _PROVIDERS.items()} | {"TensorrtExecutionProvider": "cuda"}
_NO_BINDING = (
    "Lissom has no I/O binding and no OrtValue: session.model.run takes DLPack tensors, such as "
    "PyTorch's or CuPy's, and writes into those of out=. The plugin onnxruntime_ep_lissom has both"
)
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


class GraphOptimizationLevel(Enum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(Enum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Only `intra_op_num_threads` has an effect. Any other attribute may be set."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.log_severity_level = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect, since every size runs. See the options opt_shapes and fix_shapes."""


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that have these options."""

    def __init__(self) -> None:
        self.terminate = False


def get_available_providers() -> list[str]:
    """Those of this machine's devices. The first is CUDA's if there is a GPU, else the CPU's."""
    kinds = {device.id.partition(":")[0] for device in devices()}
    return [name for kind, name in _PROVIDERS.items() if kind in kinds]


def get_device() -> str:
    return "GPU" if _PROVIDERS["cuda"] in get_available_providers() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, since Lissom keeps no log."""


def __getattr__(name: str) -> NoReturn:
    hint = f". {_NO_BINDING}" if name in ("IOBinding", "OrtValue") else ""
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")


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
    if name not in _DEVICES:
        raise Error(f'Lissom has no device for the provider "{name}"; it has {list(_DEVICES)}')
    if _DEVICES[name] == "cpu":
        return {"device": "cpu"}
    options: dict[str, Option] = {
        "device": f"{_DEVICES[name]}:{settings.get('device_id', 0)}",
        "cache_dir": settings.get("trt_engine_cache_path"),
    }
    for precision in ("bf16", "fp16"):
        if _is_set(settings.get(f"trt_{precision}_enable")):
            options["precision"] = precision
    for part in ("min", "opt", "max"):
        if shapes := settings.get(f"trt_profile_{part}_shapes"):
            options[f"{part}_shapes"] = _sets_of_shapes(shapes)
    return options


def _refuse_files(sess_options: object) -> None:
    """Their users would wait for files that never come."""
    if getattr(sess_options, "enable_profiling", False):
        raise Error("enable_profiling is not supported; the command lissom profile writes a trace")
    if getattr(sess_options, "optimized_model_filepath", ""):
        raise Error("optimized_model_filepath is not supported; use session.model.save")


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession.

    The first of `providers` picks the device, and `sess_options.intra_op_num_threads` the number
    of threads. ONNX Runtime's own option objects will do. Other keywords are those of
    `lissom.compile`.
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
            _refuse_files(sess_options)
            options.setdefault("threads", sess_options.intra_op_num_threads)
        if providers:
            settings = provider_options[0] if provider_options else {}
            options = _options_of(providers[0], settings) | options
        self.model = compile(path_or_bytes, **options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs, or all. The others are computed too."""
        should_stop = None if run_options is None else lambda: run_options.terminate
        outputs = self.model.run(input_feed, should_stop=should_stop)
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
        return [_PROVIDERS[self.model.device.partition(":")[0]]]

    def io_binding(self) -> NoReturn:
        raise Error(_NO_BINDING)
