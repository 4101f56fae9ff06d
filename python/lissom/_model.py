"""Compiling, loading and running models."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lissom import _native
from lissom._native import Error
from lissom._state import State
from lissom._tensors import DEFAULT_STREAM, DTYPES, NO_STREAM, Converter

FilePath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Option = FilePath | float | bool | Shapes | Sequence[str | Shapes] | None


@dataclass(frozen=True)
class Device:
    id: str  # As the `device` option spells it.
    name: str
    target: str
    processors: int
    memory_bytes: int


@dataclass(frozen=True)
class Port:
    """An input or an output.

    A symbolic size is a name or a formula, and one that may be anything is None. So is the shape if
    the rank is not known. A sequence has the type and shape of its items. Strings are objects.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    is_sequence: bool = False
    is_optional: bool = False  # It may be None.
    has_default: bool = False  # An input that the model has a value for, which may be left out.
    is_any: bool = False  # It may be any value, and the fields above say nothing.
    is_cache: bool = False  # A run with a state leaves it out.


@dataclass(frozen=True)
class Statistics:
    runs: int
    shapes_prepared: int  # Times that launches were worked out for new sizes.
    graph_replays: int  # Times that launches went to a GPU as one CUDA graph.
    library_calls: int  # Times that an offloaded region ran in its library.


def _ports(described: Iterable[_native.PortFields]) -> tuple[Port, ...]:
    return tuple(Port(fields[0], DTYPES[fields[1]], *fields[2:]) for fields in described)


def _as_dict(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not hasattr(inputs, "items"):
        raise Error(f"the inputs must be a dictionary by name, got {type(inputs).__name__}")
    return dict(inputs.items())


class Module:
    """Graphs and kernels in Lissom's IR, from `lissom.ir.parse` or `lissom.ir.load`."""

    def __init__(self, handle: _native.ModuleHandle) -> None:
        self._handle = handle

    def __str__(self) -> str:
        return _native.print_module(self._handle).decode(errors="surrogateescape")


class Model:
    """A compiled model, from `compile` or `load`. Many threads may run it at once.

    Its pickle holds what `save` writes, and is loaded with the same options.
    """

    def __init__(self, handle: _native.ModelHandle, options: dict[str, str]) -> None:
        self.device, self.target = _native.place(handle)
        self.inputs = _ports(_native.inputs(handle))
        self.outputs = _ports(_native.outputs(handle))
        self.metadata = dict(_native.metadata(handle))
        self._handle = handle
        self._options = options
        self._converter = Converter(self.inputs, self.outputs)
        self._state_converter = Converter(
            self.inputs, [port for port in self.outputs if not port.is_cache]
        )
        self._contexts: list[_native.ContextHandle] = []
        self._idle_contexts: list[_native.ContextHandle] = []

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        stream: int | None = None,
        state: State | None = None,
        last_token_only: bool = False,
        should_stop: Callable[[], object] | None = None,
    ) -> dict[str, Any]:
        """The outputs by name, in the model's order. They belong to the caller.

        Host arrays in give NumPy arrays out. If an input is on the GPU, they are DeviceTensors,
        and the run is queued on `stream`: by default the one that the inputs' framework is using.
        `out` has an array to write to for each output. Sequences are lists, and an absent optional
        value is None.

        With a `state`, the run appends its tokens to that, and the caches are neither inputs nor
        outputs. It can then compute the outputs of its last token alone.

        The run calls `should_stop` first and then about every 50 ms, and raises if that is true.
        """
        queue = NO_STREAM if stream is None else stream or DEFAULT_STREAM
        converter = self._converter if state is None else self._state_converter
        last = bool(last_token_only)
        if out is not None and out.keys() != converter.output_names:
            names = [name for name, _ in converter.outputs]
            raise Error(f"`out` must have a buffer for each of {names}, got {list(out)}")
        given = inputs if type(inputs) is dict else _as_dict(inputs)
        context = self._take_idle_context() or self._new_context()
        try:
            if state is None:
                return _native.run(context, converter, given, out, queue, None, last, should_stop)
            if not isinstance(state, State):
                raise Error(f"`state` must come from new_state(), got {type(state).__name__}")
            with state._lock:
                handle = state._handle
                return _native.run(context, converter, given, out, queue, handle, last, should_stop)
        finally:
            self._idle_contexts.append(context)

    def new_state(self, capacity: int = 0) -> State:
        """Empty caches for this decoder. They start with room for `capacity` tokens, if given."""
        return State(_native.create_state(self._handle, capacity))

    def statistics(self) -> Statistics:
        """Of all runs so far, in all threads."""
        counts = [(0, 0, 0, 0), *map(_native.statistics, self._contexts)]
        return Statistics(*map(sum, zip(*counts, strict=True)))

    def synchronize(self) -> None:
        """Waits for the runs queued on a GPU, and raises if one met an index out of range."""
        taken = []
        try:
            while (context := self._take_idle_context()) is not None:
                taken.append(context)
                _native.synchronize(context)
        finally:
            self._idle_contexts.extend(reversed(taken))

    def save(self, path: FilePath) -> None:
        _native.save(self._handle, os.fsencode(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_native.to_bytes(self._handle), self._options)

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<lissom.Model {inputs} -> {outputs} on {self.device} ({self.target})>"

    def _new_context(self) -> _native.ContextHandle:
        context = _native.create_context(self._handle)
        self._contexts.append(context)
        return context

    def _take_idle_context(self) -> _native.ContextHandle | None:
        try:
            return self._idle_contexts.pop()  # Atomic, as a test followed by a pop would not be.
        except IndexError:
            return None


def _unpickle(contents: bytes, options: dict[str, str]) -> Model:
    return Model(_native.from_bytes(contents, options), options)


def _spell(value: Option, separator: str = ",") -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}:{'x'.join(map(str, sizes))}" for name, sizes in value.items())
    if isinstance(value, list | tuple):
        return separator.join(map(_spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def spell_options(options: Mapping[str, Option]) -> dict[str, str]:
    return {
        key: _spell(value, ";" if key in ("min_shapes", "opt_shapes", "max_shapes") else ",")
        for key, value in options.items()
        if value is not None
    }


def compile(model: FilePath | bytes | Module, **options: Option) -> Model:
    """Compiles an .onnx or .lir file, an ONNX model's bytes or a module. An .lsm file is loaded.

    The options are the command line's: target, precision, opt_shapes, min_shapes, max_shapes,
    fix_shapes, size_names, output_names, keep_fp32, operators, entry, seed, tune, offload,
    workspace, save_regions, and those of `load`. Shapes are spelled "ids:1x128" or
    {"ids": (1, 128)}, and all but fix_shapes may be lists of those. Several names are spelled "a,b"
    or ["a", "b"].
    """
    spelled = spell_options(options)
    if isinstance(model, Module):
        return Model(_native.compile_module(model._handle, spelled), spelled)
    if isinstance(model, bytes):
        return Model(_native.compile_bytes(model, spelled), spelled)
    return Model(_native.compile(os.fsencode(model), spelled), spelled)


def load(model: FilePath | bytes, **options: Option) -> Model:
    """Loads an .lsm file or its contents, which are as trusted as a shared library.

    The options are device, threads, memory_limit, dependent_launch, check_weights, cache and
    cache_dir.
    """
    spelled = spell_options(options)
    if isinstance(model, bytes):
        return Model(_native.load_bytes(model, spelled), spelled)
    return Model(_native.load(os.fsencode(model), spelled), spelled)


def devices() -> list[Device]:
    """The CPU, then each CUDA and OpenCL device."""
    return [Device(*fields) for fields in _native.devices()]
