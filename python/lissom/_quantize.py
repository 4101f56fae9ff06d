"""Making INT8 models."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lissom import _native
from lissom._model import FilePath, Option, spell_options
from lissom._native import Error, Value
from lissom._tensors import NO_STREAM, to_any

Progress = Callable[[str, int, int], object]


@dataclass(frozen=True)
class QuantizeReport:
    """What `quantize` did. Printing it gives the command's report."""

    @dataclass(frozen=True)
    class Layer:
        name: str
        op_type: str
        why_float: str | None  # None if it is in INT8.
        sensitivity: float | None  # The model's error with this layer alone in INT8, if measured.

    @dataclass(frozen=True)
    class Output:
        name: str
        error: float
        agreement: float | None  # Of a matrix: the share of rows whose peak has not moved.

    method: str
    samples: int
    batches: int
    bytes: int
    layers: tuple[Layer, ...]
    outputs: tuple[Output, ...]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def _from_host(tensor: Any) -> np.ndarray[Any, Any]:
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        raise Error(f"it must be a tensor that NumPy can read, on the host: {error}") from None


def _to_value(name: str, given: Any) -> Value | None:
    try:
        if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
            given = _from_host(given)
        if isinstance(given, np.ndarray):
            given = given.copy()  # A loader may fill the same array again for its next batch.
        return None if given is None else to_any(given, NO_STREAM)[0]
    except Error as error:
        raise Error(f'input "{name}": {error}' if name else str(error)) from None


def _to_batch(index: int, batch: Any) -> dict[str, Value | None]:
    if isinstance(batch, list | tuple):
        raise Error(f"batch {index}: it must be an array, or a dictionary of them by input")
    named = batch if isinstance(batch, Mapping) else {"": batch}
    try:
        return {name: _to_value(name, given) for name, given in named.items()}
    except Error as error:
        raise Error(f"batch {index}: {error}") from None


def _draw_bar(stage: str, done: int, total: int) -> None:
    print(_native.progress_bar(stage, done, total), end="", file=sys.stderr, flush=True)


def quantize(
    model: FilePath,
    data: Iterable[Any] | None,
    output: FilePath,
    *,
    progress: Progress | bool | None = None,
    **options: Option,
) -> QuantizeReport:
    """Writes the ONNX file `model` to `output` in INT8, with scales that suit `data`.

    `data` is a batch or gives batches. A batch is a dictionary of host arrays by input, or an array
    if there is only one input. It may be None with read_table.

    The options are the command line's: method, percentile, batch_size, max_error, keep_worst,
    keep_fp32, sensitivity, trial_samples, read_table, write_table, operators, seed, size_names and
    threads. `progress` says whether to draw a bar, which by default a terminal gets, or is a
    function of a stage's name, the steps that are done and their number.
    """
    if isinstance(data, str | os.PathLike):
        raise Error("data must hold arrays, not name a file; read that with numpy.load")
    if isinstance(data, Mapping) or hasattr(data, "__dlpack__"):
        data = [data]
    batches = [_to_batch(*each) for each in enumerate(() if data is None else data)]
    if not callable(progress):
        draws = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress
        progress = _draw_bar if draws else lambda *_: None
    method, samples, count, size, layers, outputs, text = _native.quantize(
        os.fsencode(model), batches, os.fsencode(output), spell_options(options), progress
    )
    return QuantizeReport(
        method,
        samples,
        count,
        size,
        tuple(QuantizeReport.Layer(*fields) for fields in layers),
        tuple(QuantizeReport.Output(*fields) for fields in outputs),
        text,
    )
