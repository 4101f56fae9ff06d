"""One decoding step after a prompt, again and again, in Lissom and in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import lissom
from decoders import Array, Config


@dataclass
class Step:
    run: Callable[[], object]
    logits: Callable[[], Array]  # Of the last run.


def tokens(config: Config, batch: int, cached: int) -> Array:
    """Those that are cached, and the step's."""
    return np.random.default_rng(0).integers(0, config.words, (batch, cached + 1))


def _feed(ids: Array, first: int, end: int, names: list[str]) -> dict[str, Array]:
    known = {
        "input_ids": ids[:, first:end].copy(),
        "attention_mask": np.ones((len(ids), end), np.int64),
        "position_ids": np.tile(np.arange(first, end), (len(ids), 1)),
    }
    return {name: array for name, array in known.items() if name in names}


def lissom_step(
    model: lissom.Model, ids: Array, place: Callable[[Array], Any] = np.asarray
) -> Step:
    """`place` puts an array on the device, where the step's inputs and logits stay."""
    cached, names = ids.shape[1] - 1, [port.name for port in model.inputs]
    state = model.new_state()
    last = model.run(_feed(ids, 0, cached, names), state=state, last_token_only=True)["logits"]
    feed = {name: place(x) for name, x in _feed(ids, cached, cached + 1, names).items()}
    logits = place(np.zeros_like(last))

    def run() -> None:
        state.truncate(cached)
        model.run(feed, state=state, out={"logits": logits})

    return Step(run, lambda: logits if isinstance(logits, np.ndarray) else logits.cpu().numpy())


def onnxruntime_step(session: Any, config: Config, ids: Array) -> Step:
    """Each past shares a buffer with its present, so nothing is copied, as in onnxruntime-genai."""
    from onnxruntime import OrtValue

    batch, cached = len(ids), ids.shape[1] - 1
    binding = session.io_binding()
    shape = (batch, config.groups, cached + 1, config.depth)
    caches = [OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32)) for _ in config.caches()]
    for name, cache in zip(config.caches(), caches, strict=True):
        binding.bind_ortvalue_input(f"past_key_values.{name}", cache)
        binding.bind_ortvalue_output(f"present.{name}", cache)
    for first, end in ((0, cached), (cached, cached + 1)):
        feed = _feed(ids, first, end, ["input_ids", "attention_mask"])
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        logits = OrtValue.ortvalue_from_numpy(np.empty((batch, end - first, config.words), "f"))
        binding.bind_ortvalue_output("logits", logits)
        session.run_with_iobinding(binding)

    def run(_alive: object = (feed, caches)) -> None:
        session.run_with_iobinding(binding)

    return Step(run, logits.numpy)
