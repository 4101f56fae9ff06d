"""Writes down the speech in a sound file, 30 seconds at a time.

    optimum-cli export onnx -m openai/whisper-tiny \
        --task automatic-speech-recognition-with-past whisper
    python examples/transcribe.py whisper speech.wav
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from transformers import GenerationConfig, WhisperProcessor

import lissom


class Whisper:
    def __init__(self, folder: Path, **options: str) -> None:
        self.encoder = lissom.compile(folder / "encoder_model.onnx", **options)
        self.decoder = lissom.compile(folder / "decoder_model_merged.onnx", **options)
        self.state = self.decoder.new_state()
        self.processor = WhisperProcessor.from_pretrained(folder)
        self.config = GenerationConfig.from_pretrained(folder)
        self.rate: int = self.processor.feature_extractor.sampling_rate
        self.window: int = self.processor.feature_extractor.n_samples

    def transcribe(self, samples: NDArray[Any]) -> str:
        features = self.processor(samples, sampling_rate=self.rate, return_tensors="np")
        encoded = self.encoder.run({"input_features": features["input_features"]})
        config = self.config

        # The first run fills the cache of cross-attention, so later ones need only their tokens.
        self.state.reset()
        logits = self.read(
            [config.decoder_start_token_id], encoder_hidden_states=encoded["last_hidden_state"]
        )
        prompt = [config.no_timestamps_token_id]
        if config.is_multilingual:
            language = max(config.lang_to_id.values(), key=lambda token: logits[token])
            prompt = [language, config.task_to_id["transcribe"], *prompt]
        logits = self.read(prompt)

        tokens = []
        while self.state.length < config.max_length:
            logits[config.suppress_tokens] = -np.inf
            token = int(logits[: config.eos_token_id + 1].argmax())  # Those after it are no text.
            if token == config.eos_token_id:
                break
            tokens.append(token)
            logits = self.read([token])
        return str(self.processor.decode(tokens, clean_up_tokenization_spaces=False)).strip()

    def read(self, tokens: list[int], **others: NDArray[Any]) -> NDArray[Any]:
        feed = {"input_ids": np.array([tokens]), **others}
        return np.asarray(
            self.decoder.run(feed, state=self.state, last_token_only=True)["logits"][0, 0]
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="an export of Whisper")
    parser.add_argument("sound", type=Path, help="a WAV, FLAC, Ogg or MP3 file")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    args = parser.parse_args()

    with args.sound.open("rb") as file:
        try:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            sys.exit(f"error: {args.sound}: {error.error_string}")
    whisper = Whisper(args.folder, device=args.device, precision=args.precision)
    samples = soxr.resample(channels.mean(axis=1), rate, whisper.rate)
    for start in range(0, len(samples), whisper.window):
        print(whisper.transcribe(samples[start : start + whisper.window]), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (lissom.Error, OSError) as error:
        sys.exit(f"error: {error}")
