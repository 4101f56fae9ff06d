"""Talks with a language model, and prints its answers as they come.

    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct \
        --task text-generation-with-past smollm2
    python examples/chat.py smollm2
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import AutoTokenizer, TextStreamer

import lissom


class Conversation:
    """A state, and the tokens that it holds."""

    def __init__(self, model: lissom.Model, temperature: float) -> None:
        self.model = model
        self.temperature = temperature
        self.state = model.new_state()
        self.tokens: list[int] = []
        self.rng = np.random.default_rng()

    def continue_from(self, prompt: list[int]) -> Iterator[int]:
        """The tokens after the prompt, whose start need not be read again if it is unchanged."""
        pairs = enumerate(zip(self.tokens, prompt[:-1], strict=False))
        shared = min(len(self.tokens), len(prompt) - 1)
        shared = next((i for i, (old, new) in pairs if old != new), shared)
        self.state.truncate(shared)
        del self.tokens[shared:]
        fresh = prompt[shared:]
        while True:
            fresh = [self.sample(self.read(fresh))]
            yield fresh[0]

    def read(self, fresh: list[int]) -> NDArray[Any]:
        total = len(self.tokens) + len(fresh)
        feed = {"input_ids": np.array([fresh]), "attention_mask": np.ones((1, total), np.int64)}
        if any(port.name == "position_ids" for port in self.model.inputs):
            feed["position_ids"] = np.arange(len(self.tokens), total)[None]
        logits = self.model.run(feed, state=self.state, last_token_only=True)["logits"]
        self.tokens += fresh
        return np.asarray(logits[0, 0], np.float32)

    def sample(self, logits: NDArray[Any]) -> int:
        """Gumbel noise makes the largest logit a draw from their softmax."""
        if self.temperature > 0:
            logits = logits + self.temperature * self.rng.gumbel(size=logits.shape)
        return int(logits.argmax())


def questions() -> Iterator[str]:
    try:
        while True:
            yield input("> ")
    except (EOFError, KeyboardInterrupt):
        print()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="an export, with model.onnx and its tokenizer")
    parser.add_argument("questions", nargs="*", help="by default they are read from the terminal")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest tokens")
    parser.add_argument("--max-tokens", type=int, default=256, help="of an answer")
    args = parser.parse_intermixed_args()

    model = lissom.compile(args.folder / "model.onnx", device=args.device, precision=args.precision)
    tokenizer = AutoTokenizer.from_pretrained(args.folder)
    if tokenizer.chat_template is None:
        sys.exit(f"error: {args.folder}: the tokenizer has no chat template")
    conversation = Conversation(model, args.temperature)
    messages = []
    for question in args.questions or questions():
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
        streamer = TextStreamer(tokenizer)
        answer: list[int] = []
        start = time.perf_counter()
        for token in conversation.continue_from(prompt):
            if token == tokenizer.eos_token_id or len(answer) >= args.max_tokens:
                break
            answer.append(token)
            streamer.put(np.array([token]))
        streamer.end()
        print(f"({len(answer)} tokens in {time.perf_counter() - start:.2f} s)", file=sys.stderr)
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})


if __name__ == "__main__":
    try:
        main()
    except lissom.Error as error:
        sys.exit(f"error: {error}")
