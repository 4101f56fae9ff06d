"""Compiling, loading and running models."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lissom import _native
from lissom._native import Error
from lissom._tensors import (
    DEFAULT_STREAM,
    DTYPES,
    NO_STREAM,
    from_result,
    to_any,
    to_buffer,
    to_input,
    to_sequence,
)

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


def _ports(described: Iterable[_native.PortFields]) -> tuple[Port, ...]:
    return tuple(Port(fields[0], DTYPES[fields[1]], *fields[2:]) for fields in described)


class Module:
    """Graphs and kernels in Lissom's IR, from `lissom.ir.parse` or `lissom.ir.load`."""

    def __init__(self, handle: _native.ModuleHandle) -> None:
        self._handle = handle

    def __str__(self) -> str:
        return _native.print_module(self._handle).decode(errors="surrogateescape")


class Model:
    """A compiled model, from `compile` or `load`. Many threads may run it at once."""

    def __init__(self, handle: _native.ModelHandle) -> None:
        gpu, target = _native.place(handle)
        self.device = "cpu" if gpu is None else f"cuda:{gpu}"
        self.target = target
        self.inputs = _ports(_native.inputs(handle))
        self.outputs = _ports(_native.outputs(handle))
        self.metadata = dict(_native.metadata(handle))
        self._handle = handle
        self._input_types = {port.name: port.dtype for port in self.inputs}
        self._sequences = {port.name for port in self.inputs if port.is_sequence}
        self._untyped = {port.name for port in self.inputs if port.is_any}
        self._idle_contexts: list[_native.ContextHandle] = []

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        stream: int | None = None,
    ) -> dict[str, Any]:
        """The outputs by name, in the model's order. They belong to the caller.

        Host arrays in give NumPy arrays out. If an input is on the GPU, they are DeviceTensors,
        and the run is queued on `stream`: by default the one that the inputs' framework is using.
        `out` has an array to write to for each output. Sequences are lists, and an absent optional
        value is None.
        """
        queue = NO_STREAM if stream is None else stream or DEFAULT_STREAM
        values: list[_native.Value | None] = []
        for name, given in inputs.items():
            try:
                if given is None:
                    value = None
                elif name in self._untyped:
                    value, queue = to_any(given, queue)
                elif name in self._sequences:
                    value, queue = to_sequence(given, self._input_types[name], queue)
                else:
                    value, queue = to_input(given, self._input_types.get(name), queue)
            except Error as error:
                raise Error(f'input "{name}": {error}') from None
            values.append(value)
        buffers, queue = ([], queue) if out is None else self._buffers(out, queue)

        context = self._take_idle_context() or _native.create_context(self._handle)
        try:
            results = _native.run(self._handle, context, list(inputs), values, buffers, queue)
        finally:
            self._idle_contexts.append(context)

        if out is not None:
            return {port.name: out[port.name] for port in self.outputs}
        return {
            port.name: from_result(results[index], None if port.is_any else port.dtype)
            for index, port in enumerate(self.outputs)
        }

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

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<lissom.Model {inputs} -> {outputs} on {self.device} ({self.target})>"

    def _take_idle_context(self) -> _native.ContextHandle | None:
        try:
            return self._idle_contexts.pop()  # Atomic, as a test followed by a pop would not be.
        except IndexError:
            return None

    def _buffers(self, out: Mapping[str, Any], queue: int) -> tuple[list[_native.Value], int]:
        names = [port.name for port in self.outputs]
        if out.keys() != set(names):
            raise Error(f"`out` must have a buffer for each of {names}, got {list(out)}")
        buffers = []
        for name in names:
            try:
                buffer, queue = to_buffer(out[name], queue)
            except Error as error:
                raise Error(f'output "{name}": {error}') from None
            buffers.append(buffer)
        return buffers, queue


def _spell(value: Option, separator: str = ",") -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}:{'x'.join(map(str, sizes))}" for name, sizes in value.items())
    if isinstance(value, list | tuple):
        return separator.join(map(_spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def spell_options(options: Mapping[str, Option]) -> dict[str, str]:
    return {
        key: _spell(value, ";" if key == "opt_shapes" else ",")
        for key, value in options.items()
        if value is not None
    }


def compile(model: FilePath | bytes | Module, **options: Option) -> Model:
    """Compiles an .onnx or .lir file, an ONNX model's bytes or a module. An .lsm file is loaded.

    The options are the command line's: device, target, precision, opt_shapes, min_shapes,
    max_shapes, fix_shapes, size_names, keep_fp32, operators, seed, cache, tune and threads. Shapes
    are spelled "ids:1x128" or {"ids": (1, 128)}, and opt_shapes may be a list of those. Targets and
    nodes are spelled "a,b" or ["a", "b"].
    """
    if isinstance(model, Module):
        return Model(_native.compile_module(model._handle, spell_options(options)))
    if isinstance(model, bytes):
        return Model(_native.compile_bytes(model, spell_options(options)))
    return Model(_native.compile(os.fsencode(model), spell_options(options)))


def load(path: FilePath, **options: Option) -> Model:
    """Loads an .lsm file, which is as trusted as a shared library.

    The options are device, threads and check_weights.
    """
    return Model(_native.load(os.fsencode(path), spell_options(options)))


def devices() -> list[Device]:
    """The CPU, then each GPU."""
    return [Device(*fields) for fields in _native.devices()]
