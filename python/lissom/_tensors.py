"""Arrays on their way into a model and out of it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

from lissom import _native
from lissom._native import Error, Value

if TYPE_CHECKING:
    from lissom._model import Port

# As DLPack numbers them.
NO_STREAM, DEFAULT_STREAM = 0, 1
_CUDA, _CUDA_MANAGED = 2, 13
_STRING = np.dtype(object)
_TYPES_BY_CODE: dict[int, dict[int, Any]] = {  # Then by bits.
    0: {2: ml_dtypes.int2, 4: ml_dtypes.int4, 8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64},
    1: {
        2: ml_dtypes.uint2,
        4: ml_dtypes.uint4,
        8: np.uint8,
        16: np.uint16,
        32: np.uint32,
        64: np.uint64,
    },
    2: {16: np.float16, 32: np.float32, 64: np.float64},
    3: {128: _STRING},
    4: {16: ml_dtypes.bfloat16},
    6: {8: np.bool_},
    10: {8: ml_dtypes.float8_e4m3fn},
    11: {8: ml_dtypes.float8_e4m3fnuz},
    12: {8: ml_dtypes.float8_e5m2},
    13: {8: ml_dtypes.float8_e5m2fnuz},
    14: {8: ml_dtypes.float8_e8m0fnu},
    15: {6: ml_dtypes.float6_e2m3fn},
    16: {6: ml_dtypes.float6_e3m2fn},
    17: {4: ml_dtypes.float4_e2m1fn},
}

DTYPES: dict[int, np.dtype[Any]] = {
    256 * code + bits: np.dtype(scalar)
    for code, scalars in _TYPES_BY_CODE.items()
    for bits, scalar in scalars.items()
}
_CODES = {dtype: code for code, dtype in DTYPES.items() if dtype != _STRING}


class DeviceTensor:
    """An output in a GPU's memory. `torch.from_dlpack` and its like take it without a copy."""

    __slots__ = ("_value", "dtype")

    def __init__(self, value: Value, dtype: np.dtype[Any]) -> None:
        self._value = value
        self.dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._value.gpu or 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceTensor can only be shared on its own GPU, not copied")
        consumer = NO_STREAM if stream == -1 else stream or DEFAULT_STREAM
        versioned = max_version is not None and max_version[0] >= 1
        return _native.to_capsule(self._value, consumer, versioned)

    def __repr__(self) -> str:
        return f"DeviceTensor(shape={self.shape}, dtype={self.dtype}, cuda:{self._value.gpu})"


def from_result(value: _native.Result, dtype: np.dtype[Any] | None) -> Any:
    if not isinstance(value, Value):
        return None if value is None else [from_result(item, dtype) for item in value]
    if dtype is None:
        dtype = DTYPES[value.element_type]
    if dtype.hasobject:
        return np.array(_native.to_strings(value), _STRING).reshape(value.shape)
    if value.gpu is None:
        buffer: Any = value  # Before Python 3.12, NumPy's types list the buffers by name.
        return np.ndarray(value.shape, dtype, buffer)
    return DeviceTensor(value, dtype)


def _encode(text: object) -> bytes:
    if isinstance(text, bytes):
        return text
    if not isinstance(text, str):
        raise Error(f"its element type, {type(text).__name__} in an object array, is not supported")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise Error(str(error)) from None


def _from_numpy(array: np.ndarray[Any, Any]) -> Value:
    code = _CODES.get(array.dtype)
    if code is not None:
        return _native.from_array(np.asarray(array, order="C"), code)
    if array.dtype.kind in "OUST":
        return _native.from_strings([_encode(text) for text in array.flat], list(array.shape))
    if array.dtype.isnative:
        raise Error(f"its element type, {array.dtype}, is not supported")
    return _from_numpy(array.astype(array.dtype.newbyteorder("=")))


def _current_stream(tensor: Any) -> int:
    """That of its framework. One that has DLPack's table of functions says so there."""
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(tensor, cupy.ndarray):
        return cupy.cuda.get_current_stream().ptr or DEFAULT_STREAM
    return DEFAULT_STREAM


def _from_dlpack(tensor: Any, stream: int) -> tuple[Value, int]:
    if tensor.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        return _native.from_capsule(tensor.__dlpack__()), stream
    stream = stream or _current_stream(tensor)
    return _native.from_capsule(tensor.__dlpack__(stream=stream)), stream


def to_input(given: Any, dtype: np.dtype[Any] | None, stream: int) -> tuple[Value, int]:
    """A value that is ready for work on the stream, which is chosen here if there is none yet.

    Python's own numbers and lists have no element type, so they take `dtype`.
    """
    if isinstance(given, np.ndarray):
        return _from_numpy(given), stream
    if hasattr(given, "__dlpack__"):
        return _from_dlpack(given, stream)
    try:
        if dtype is not None and dtype.hasobject:  # NumPy's own strings would drop final zeros.
            return _from_numpy(np.array(given, _STRING)), stream
        array = np.asarray(given)
        if dtype is not None and type(given) in (list, tuple, int, float, bool):
            exact = array.dtype.kind != "f" or array.size == 0 or dtype.kind in "fV"
            array = np.asarray(given, dtype) if exact and array.dtype in _CODES else array
    except (ValueError, OverflowError) as error:
        raise Error(str(error)) from None
    return _from_numpy(array), stream


def to_sequence(given: Any, dtype: np.dtype[Any] | None, stream: int) -> tuple[Value, int]:
    """The same for a list of tensors."""
    if not isinstance(given, list | tuple):
        raise Error(f"it is a sequence, so it must be a list, got {type(given).__name__}")
    items = []
    for tensor in given:
        item, stream = to_input(tensor, dtype, stream)
        items.append(item)
    return _native.from_sequence(items), stream


def to_any(given: Any, stream: int) -> tuple[Value, int]:
    """The same where no type is declared, so that a list is a sequence."""
    return (to_sequence if isinstance(given, list | tuple) else to_input)(given, None, stream)


def to_buffer(given: Any, stream: int) -> tuple[Value, int]:
    """The same for an array that an output is written to, where a copy would not do."""
    if isinstance(given, np.ndarray):
        if not (given.flags.c_contiguous and given.flags.writeable and given.dtype.isnative):
            raise Error("its buffer must be contiguous, writable and in native byte order")
        return _from_numpy(given), stream
    if hasattr(given, "__dlpack__"):
        return _from_dlpack(given, stream)
    raise Error(f"its buffer must be an array or a tensor, got {type(given).__name__}")


def _plain_type(port: Port) -> tuple[np.dtype[Any], int] | None:
    is_plain = port.dtype in _CODES and not (port.is_sequence or port.is_any)
    return (port.dtype, _CODES[port.dtype]) if is_plain else None


class Converter:
    """What native/run.cpp knows of a model's ports, and converts values that it cannot."""

    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self.ndarray = np.ndarray
        self.plain_inputs = {port.name: _plain_type(port) for port in inputs if _plain_type(port)}
        self.outputs = tuple((port.name, _plain_type(port)) for port in outputs)
        self.output_names = {port.name for port in outputs}
        self._inputs = {port.name: port for port in inputs}
        self._result_types = {port.name: None if port.is_any else port.dtype for port in outputs}

    def to_input(self, name: str, given: Any, stream: int) -> tuple[Value | None, int]:
        port = self._inputs.get(name)
        try:
            if given is None:
                return None, stream
            if port is None or port.is_any:
                return to_any(given, stream)
            return (to_sequence if port.is_sequence else to_input)(given, port.dtype, stream)
        except Error as error:
            raise Error(f'input "{name}": {error}') from None

    def to_buffer(self, name: str, given: Any, stream: int) -> tuple[Value, int]:
        try:
            return to_buffer(given, stream)
        except Error as error:
            raise Error(f'output "{name}": {error}') from None

    def from_result(self, name: str, value: _native.Result) -> Any:
        return from_result(value, self._result_types[name])
