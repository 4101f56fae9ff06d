"""Real decoders with a state, step by step against transformers and ONNX Runtime."""

import subprocess
import sys
from inspect import signature
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import lissom
import sources

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GENERATION = "text-generation-with-past"
WHISPER, TRANSCRIPTION = "openai/whisper-tiny", "automatic-speech-recognition-with-past"
PROMPT, STEPS = 13, 64
EXAMPLES = Path(__file__).parents[2] / "examples"
SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")

language_models = pytest.mark.parametrize("name", [SMOLLM2, "openai-community/gpt2"])
needs_weights = pytest.mark.skipif(sources.SEEDED, reason="it needs the published weights")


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
    runs = [model.run(feed, state=state, last_token_only=True) for feed in steps_of(whole, names)]
    return np.concatenate([outputs["logits"] for outputs in runs], axis=1)


def errors_of(actual, expected):
    """Relative, for each row and step."""
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


def assert_each_step_within(tolerance, actual, expected):
    worst = errors_of(actual, expected).max()
    print(f"\n  batch {len(actual)}: {worst:.1e}")
    assert worst <= tolerance


def transformers_logits(name, batches, dtype="float32", device="cpu"):
    """In f32 from one call, and in a half type step by step, as a user would get them."""
    import torch
    from transformers import AutoModelForCausalLM

    source = sources.exported(name, GENERATION) if sources.SEEDED else name
    network = AutoModelForCausalLM.from_pretrained(source, dtype=dtype).eval().to(device)
    cache_name = "cache" if "cache" in signature(network.forward).parameters else "past_key_values"

    @torch.no_grad()
    def logits_of(feeds, kept):
        cache, logits = None, []
        for feed in feeds:
            tensors = {key: torch.tensor(value, device=device) for key, value in feed.items()}
            outputs = network(**tensors, **{cache_name: cache}, logits_to_keep=kept)
            cache = outputs[cache_name]
            logits.append(outputs.logits.float().cpu().numpy())
        return np.concatenate(logits, axis=1)

    if dtype == "float32":
        return [logits_of([whole], STEPS + 1) for whole in batches]
    return [logits_of(steps_of(whole, whole), 1) for whole in batches]


@language_models
def test_logits_are_those_of_transformers(name, device):
    batches = [padded_tokens([0]), padded_tokens([0, 4, 9])]
    expected = transformers_logits(name, batches)
    model = lissom.compile(sources.exported(name, GENERATION) / "model.onnx", device=device)
    for whole, logits in zip(batches, expected, strict=True):
        assert_each_step_within(1e-4, stepwise(model, whole), logits)


@language_models
def test_halves_are_as_exact_as_pytorchs(name, device):
    if device == "cpu":
        pytest.skip("this machine has no NVIDIA GPU")
    batches = [padded_tokens([0]), padded_tokens([0, 4, 9])]
    expected = transformers_logits(name, batches)
    theirs = transformers_logits(name, batches, "float16", device)
    path = sources.exported(name, GENERATION) / "model.onnx"
    model = lissom.compile(path, device=device, precision="fp16")
    for whole, exact, half in zip(batches, expected, theirs, strict=True):
        own, peer = errors_of(stepwise(model, whole), exact), errors_of(half, exact)
        print(f"\n  batch {len(own)}: {own.mean():.1e}, and PyTorch {peer.mean():.1e}")
        assert own.mean() <= 1.5 * peer.mean()
        assert own.max() <= 1.5 * peer.max()


@pytest.mark.parametrize("is_merged", [True, False])
@pytest.mark.parametrize(
    ("name", "task", "width"),
    [(WHISPER, TRANSCRIPTION, 384), ("google-t5/t5-small", "text2text-generation-with-past", 512)],
)
def test_an_encoders_decoder_gives_the_logits_of_onnx_runtime(name, task, width, is_merged, device):
    folder = sources.exported(name, task)
    session = onnxruntime.InferenceSession(folder / "decoder_model.onnx")
    ids = padded_tokens([0, 0])["input_ids"]
    given = {
        "encoder_hidden_states": np.random.default_rng(0).standard_normal((2, 37, width), "f"),
        "encoder_attention_mask": (np.arange(37) < [[37], [20]]).astype(np.int64),
    }
    feed = {port.name: given.get(port.name, ids) for port in session.get_inputs()}
    outputs = [port.name for port in session.get_outputs()]
    expected = dict(zip(outputs, session.run(None, feed), strict=True))

    file = "decoder_model_merged.onnx" if is_merged else "decoder_with_past_model.onnx"
    model = lissom.compile(folder / file, device=device)
    always = {port.name: given[port.name] for port in model.inputs if port.name in given}
    crossing = {
        output.replace("present", "past_key_values"): value
        for output, value in expected.items()
        if "encoder" in output and not is_merged
    }
    state = model.new_state(capacity=32)
    runs = [
        model.run({"input_ids": token} | always | (crossing if i == 0 else {}), state=state)
        for i, token in enumerate(ids.T[..., None])
    ]
    actual = np.concatenate([outputs["logits"] for outputs in runs], axis=1)
    assert_each_step_within(1e-4, actual, expected["logits"])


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


@needs_weights
def test_chat(device):
    questions = ["What is the capital of France?", "And of Italy?"]
    folder = sources.exported(SMOLLM2, GENERATION)
    answers = run_example("chat.py", device, folder, *questions, "--max-tokens", "16")
    assert 0 <= answers.find("Paris") < answers.find("Rome")


@needs_weights
def test_transcribe(device):
    sounds = list(SPEECH.glob("*-0880.wav"))
    if not sounds:
        pytest.skip("Debian's pocketsphinx-testdata is not installed")
    folder = sources.exported(WHISPER, TRANSCRIPTION)
    text = run_example("transcribe.py", device, folder, sounds[0])
    assert "he was not an ill disposed young man" in text.lower().replace("-", " ")
