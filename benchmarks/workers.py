"""Processes that keep their state from call to call, and whose crashes cost only their own work."""

from __future__ import annotations

import asyncio
import contextlib
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Self, TypeVar

T = TypeVar("T")


def _quietly(function: Callable[..., T], *arguments: Any) -> T:
    warnings.simplefilter("ignore")  # The exporters have much to say.
    with contextlib.redirect_stdout(sys.stderr):
        return function(*arguments)


class Worker:
    """Its process starts with the first call."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pid: int | None = None

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        loop = asyncio.get_running_loop()
        self._pid = self._pid or await loop.run_in_executor(self._pool, os.getpid)
        try:
            return await loop.run_in_executor(self._pool, _quietly, function, *arguments)
        except asyncio.CancelledError:
            os.kill(self._pid, signal.SIGKILL)
            raise

    def close(self) -> None:
        """Waits until the process has ended, which leaving a `with` does not."""
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False)


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with contextlib.closing(Worker()) as worker:
        return asyncio.run(worker.call(function, *arguments))
