"""Modules of the .lir language, which docs/language.md teaches.

A module is immutable, and `lissom.compile` takes one. Options are those of `lissom.compile`.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from lissom import _native
from lissom._model import FilePath, Module, Option, spell_options

__all__ = [
    "Module",
    "assert_structural_equal",
    "first_difference",
    "load",
    "lower",
    "parse",
    "passes",
    "print",
    "run_pass",
    "save",
    "verify",
]


def parse(text: str) -> Module:
    """The module that the text spells. An error names the line and the column."""
    return Module(_native.parse_module(text.encode(errors="surrogateescape")))


def load(path: FilePath, **options: Option) -> Module:
    """Reads a .lir file with its weights, or imports an .onnx file."""
    return Module(_native.load_module(os.fsencode(path), spell_options(options)))


def print(module: Module) -> str:
    """The module's text. Only `save` keeps the elements of constants that have more than 64."""
    return str(module)


def save(module: Module, path: FilePath) -> None:
    """Writes the text, and large constants to a file beside it."""
    _native.save_module(module._handle, os.fsencode(path))


def verify(module: Module) -> None:
    """Raises `lissom.Error` if the module breaks a rule of the language."""
    _native.verify_module(module._handle)


def passes() -> list[str]:
    """The names of the passes, in the order in which a compile first runs them."""
    return list(_native.pass_names())


def run_pass(module: Module, name: str, **options: Option) -> Module:
    """What one pass makes of the module."""
    return Module(_native.run_passes(module._handle, spell_options(options), [name], "", []))


def lower(
    module: Module, stop_after: str = "schedule", *, skip: Sequence[str] = (), **options: Option
) -> Module:
    """Runs the pipeline up to and including a stage or a pass."""
    skipped = [skip] if isinstance(skip, str) else list(skip)
    return Module(
        _native.run_passes(module._handle, spell_options(options), [], stop_after, skipped)
    )


def first_difference(a: Module, b: Module) -> str | None:
    """Where the modules first differ, apart from names that callers do not see; None if nowhere."""
    return _native.first_difference(a._handle, b._handle)


def assert_structural_equal(a: Module, b: Module) -> None:
    """Raises AssertionError, with the path of the first difference, if there is one."""
    if (difference := first_difference(a, b)) is not None:
        raise AssertionError(f"the modules differ: {difference}")
