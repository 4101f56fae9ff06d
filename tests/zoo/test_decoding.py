"""Real decoders with a state, step by step against transformers and ONNX Runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import lissom
import sources

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GENERATION = "text-generation-with-past"
PROMPT, STEPS = 13, 64
EXAMPLES = Path(__file__).parents[2] / "examples"
SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")

pytestmark = pytest.mark.skipif(sources.SEEDED, reason="these need the published weights")


def padded_tokens(padding):
    ids = np.random.default_rng(0).integers(1000, 30000, (len(padding), PROMPT + STEPS))
    mask = (np.arange(ids.shape[1]) >= np.array(padding)[:, None]).astype(np.int64)
    return {
        "input_ids": ids,
        "attention_mask": mask,
        "position_ids": np.maximum(mask.cumsum(1) - 1, 0),
    }


def steps_of(whole, names):
    """The feeds of the prompt, and then of each token."""
    for start, end in [(0, PROMPT), *((i, i + 1) for i in range(PROMPT, PROMPT + STEPS))]:
        yield {name: whole[name][:, 0 if "mask" in name else start : end] for name in names}


def stepwise(model, whole):
    state = model.new_state(capacity=32)
    names = [port.name for port in model.inputs if not port.is_cache]
    runs = [model.run(feed, state=state, logits="last") for feed in steps_of(whole, names)]
    return np.concatenate([outputs["logits"] for outputs in runs], axis=1)


def assert_each_step_within(tolerance, actual, expected):
    assert actual.shape == expected.shape
    errors = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    print(f"\n  batch {len(actual)}: {errors.max():.1e}")
    assert errors.max() <= tolerance


@pytest.mark.parametrize("name", [SMOLLM2, "openai-community/gpt2"])
def test_logits_are_those_of_transformers(name, device):
    import torch
    from transformers import AutoModelForCausalLM

    batches = [padded_tokens([0]), padded_tokens([0, 4, 9])]
    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    with torch.no_grad():
        feeds = [{key: torch.from_numpy(value) for key, value in one.items()} for one in batches]
        expected = [network(**feed, logits_to_keep=STEPS + 1).logits.numpy() for feed in feeds]
    del network
    model = lissom.compile(sources.exported(name, GENERATION) / "model.onnx", device=device)
    for whole, logits in zip(batches, expected, strict=True):
        assert_each_step_within(1e-4, stepwise(model, whole), logits)


def test_four_bit_logits_are_those_of_onnx_runtime(device):
    path = sources.in_four_bits(SMOLLM2) / "model.onnx"
    session = onnxruntime.InferenceSession(path)
    pasts = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    presents = [name.replace("past_key_values", "present") for name in pasts]
    whole = padded_tokens([0])
    caches = [np.zeros((1, 3, 0, 64), np.float32)] * len(pasts)
    expected = []
    for feed in steps_of(whole, ["input_ids", "attention_mask"]):
        logits, *caches = session.run(
            ["logits", *presents], feed | dict(zip(pasts, caches, strict=True))
        )
        expected.append(logits[:, -1])
    actual = stepwise(lissom.compile(path, device=device), whole)
    assert_each_step_within(1e-3, actual, np.stack(expected, axis=1))


def run_example(name, device, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments, "--device", device]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_chat(device):
    questions = ["What is the capital of France?", "And of Italy?"]
    folder = sources.exported(SMOLLM2, GENERATION)
    answers = run_example("chat.py", device, folder, *questions, "--max-tokens", "16")
    assert 0 <= answers.find("Paris") < answers.find("Rome")


def test_transcribe(device):
    sounds = list(SPEECH.glob("*-0880.wav"))
    if not sounds:
        pytest.skip("Debian's pocketsphinx-testdata is not installed")
    folder = sources.exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    text = run_example("transcribe.py", device, folder, sounds[0])
    assert "he was not an ill disposed young man" in text.lower().replace("-", " ")
