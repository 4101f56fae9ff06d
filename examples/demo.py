"""Compiles MiniLM once, embeds sentences of several lengths, and times it beside ONNX Runtime."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import lissom
import small_encoder

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat sleeps.",
    "A kitten is taking a long nap.",
    "Stocks fell sharply after the central bank raised interest rates again.",
    "Share prices dropped on Tuesday, as investors worried that higher borrowing costs would slow "
    "the economy and eat into company profits for the rest of the year.",
]
TOLERANCE = 1e-4

Array = NDArray[Any]


def fetch_model() -> tuple[str | bytes, Callable[[str], list[int]]]:
    """An ONNX model, and what turns text into its tokens."""
    print(f"Fetching {REPOSITORY}...", flush=True)
    try:
        path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    except Exception as error:  # What the hub's client raises depends on its version.
        print(f"The Hugging Face hub is out of reach ({type(error).__name__}).")
        print("Using a small model with random weights: its similarities only count shared words.")
        return small_encoder.build(), small_encoder.tokenize
    tokenizer.no_padding()
    return path, lambda text: tokenizer.encode(text).ids


def make_feed(tokens: list[int]) -> dict[str, Array]:
    ids = np.array([tokens], dtype=np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def median_milliseconds(session: Any, feed: dict[str, Array]) -> float:
    time.sleep(0.2)  # Lets the other engine's threads stop spinning.
    times = []
    for _ in range(30):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def show_similarities(states: list[Array]) -> None:
    embeddings = np.stack([state[0].mean(axis=0) for state in states])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    print("\nCosine similarities:")
    for sentence, row in zip(SENTENCES, embeddings @ embeddings.T, strict=True):
        shortened = sentence if len(sentence) <= 60 else sentence[:57] + "..."
        print("  ", *(f"{similarity:5.2f}" for similarity in row), "", shortened)


def main() -> int:
    model, tokenize = fetch_model()
    threads = len(os.sched_getaffinity(0))
    start = time.perf_counter()
    ours = lissom.InferenceSession(model, threads=threads)
    seconds = time.perf_counter() - start
    print(f"Compiled for {ours.model.target} in {seconds:.1f} s, once for every length.")

    feeds = [make_feed(tokenize(sentence)) for sentence in SENTENCES]
    states = [ours.run(None, feed)[0] for feed in feeds]
    show_similarities(states)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    theirs = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    print(f"\nLatency on {threads} threads:")
    print(f"  {'tokens':>6} {'Lissom':>11} {'ONNX Runtime':>14} {'relative difference':>21}")
    agree = True
    for feed in [*feeds, make_feed(tokenize(" ".join(SENTENCES * 2)))]:
        got, expected = (session.run(None, feed)[0] for session in (ours, theirs))
        difference = np.linalg.norm(got - expected) / np.linalg.norm(expected)
        agree &= bool(difference <= TOLERANCE)
        our_time, their_time = (median_milliseconds(session, feed) for session in (ours, theirs))
        tokens = feed["input_ids"].size
        print(f"  {tokens:6} {our_time:8.2f} ms {their_time:11.2f} ms {difference:21.1e}")
    if not agree:
        print(f"The engines differ by more than {TOLERANCE}.", file=sys.stderr)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
