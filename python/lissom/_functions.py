"""Python functions that models call."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from lissom import _native
from lissom._native import Error, Value
from lissom._tensors import NO_STREAM, from_result, to_any

_functions: dict[str, Callable[..., Any]] = {}


def register_function(name: str, function: Callable[..., Any] | None) -> None:
    """Makes `function` what `external(...) function="name"` calls, in all the process's models.

    It gets copies of the operands, as NumPy arrays, lists of them or None, then the call's sizes
    and texts. It returns its one result, or a tuple of several. An exception fails the run.
    A later function of that name replaces it, and None removes it.
    """
    if function is None:
        _native.register_function(name, None)
        _functions.pop(name, None)
        return
    if not callable(function):
        raise TypeError(f"expected a function, got {type(function).__name__}")
    _native.register_function(name, _adapter(name))
    _functions[name] = function


def _own_copy(operand: Any) -> Any:
    if isinstance(operand, list):
        return [item.copy() for item in operand]
    return None if operand is None else operand.copy()


def _as_values(returned: Any, count: int) -> list[Value | None]:
    if count == 1:
        returned = (returned,)
    elif count == 0 and returned is None:
        returned = ()
    if not isinstance(returned, tuple):
        raise Error(f"it must return a tuple of {count} results, got {type(returned).__name__}")
    if len(returned) != count:
        raise Error(f"it must return {count} results, got {len(returned)}")
    return [None if result is None else to_any(result, NO_STREAM)[0] for result in returned]


@cache
def _adapter(name: str) -> _native.Adapter:
    def call(
        operands: tuple[_native.Result, ...],
        sizes: tuple[int, ...],
        texts: tuple[str, ...],
        count: int,
    ) -> list[Value | None] | str:
        try:
            arguments = [_own_copy(from_result(operand, None)) for operand in operands]
            return _as_values(_functions[name](*arguments, *sizes, *texts), count)
        except Error as error:
            return str(error)
        except BaseException as error:  # Nothing may unwind through the run.
            return f"it raised an exception\n{''.join(traceback.format_exception(error)).rstrip()}"

    return call
