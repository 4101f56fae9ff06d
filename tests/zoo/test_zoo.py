"""Real models, each compiled once and held against ONNX Runtime at several shapes.

With LISSOM_ZOO_PLUGIN set, Lissom runs them as a plugin of ONNX Runtime, from Python and from C++.
"""

import json
import os
import time

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
import sources
from application import InBothLanguages

IN_PLUGIN = bool(os.environ.get("LISSOM_ZOO_PLUGIN"))

MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def relative_error(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    difference = np.linalg.norm(np.float64(actual) - expected)
    return difference and difference / np.linalg.norm(np.float64(expected))


class Pair:
    """One model in both engines."""

    def __init__(self, model, device):
        start = time.perf_counter()
        if IN_PLUGIN:
            self.ours = InBothLanguages(model, device)
        else:
            self.ours = lissom.compile(model, device=device)
        print(f"\n  compiled in {time.perf_counter() - start:.1f} s")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self.theirs = onnxruntime.InferenceSession(model, options)
        self.inputs = {port.name: port for port in self.theirs.get_inputs()}

    def run(self, feed):
        names = [port.name for port in self.theirs.get_outputs()]
        return self.ours.run(feed), dict(zip(names, self.theirs.run(None, feed), strict=True))

    def check(self, feed, tolerance=1e-4):
        actual, expected = self.run(feed)
        errors = {name: relative_error(actual[name], array) for name, array in expected.items()}
        print(f"  {list(next(iter(feed.values())).shape)}: {np.max([*errors.values()]):.1e}")
        assert all(error <= tolerance for error in errors.values()), errors
        return actual

    def empty_cache(self, batch):
        ports = [port for name, port in self.inputs.items() if name.startswith("past_key_values")]
        return {p.name: np.zeros((batch, p.shape[1], 0, p.shape[3]), np.float32) for p in ports}


def tokens(rng, batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[1:, length - length // 4 :] = 0
    return {"input_ids": rng.integers(1000, 30000, (batch, length)), "attention_mask": mask}


def sentences(rng, batch, length):
    return tokens(rng, batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def test_minilm(device, rng):
    pair = Pair(sources.published(MINILM, "onnx/model.onnx"), device)
    for shape in [(1, 1), (1, 128), (3, 77)]:
        pair.check(sentences(rng, *shape))


def test_quantised_minilm(device, rng):
    """A last bit can move a rounding, so the engines are each held against the fp32 file."""
    exact = onnxruntime.InferenceSession(sources.published(MINILM, "onnx/model.onnx"))
    pair = Pair(sources.published(MINILM, "onnx/model_quantized.onnx"), device)
    errors = []
    for shape in [(1, 9), (1, 128), (3, 77), (2, 31), (4, 16), (1, 50)]:
        feed = sentences(rng, *shape)
        expected = exact.run(None, feed)[0]
        errors.append([relative_error(y["last_hidden_state"], expected) for y in pair.run(feed)])
    ours, theirs = np.mean(errors, axis=0)
    print(f"  error against fp32: {ours:.3f}, and ONNX Runtime's {theirs:.3f}")
    assert ours <= 1.15 * theirs


def test_piper(device):
    pair = Pair(sources.published(*VOICE), device)
    table = json.loads(sources.published(VOICE[0], VOICE[1] + ".json").read_bytes())
    for phonemes in ["ə", "həlˈoʊ wˈɜːld", "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps"]:  # noqa: RUF001
        ids = [table["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{phonemes}$")]
        feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)])}
        pair.check(feed | {"scales": np.float32([0, 1, 0])}, 3e-4)


def speech(rng, length):
    return {
        "input_ids": np.array([[0, *rng.integers(43, 69, length), 0]]),
        "style": 0.1 * rng.standard_normal((1, 256), np.float32),
        "speed": np.float32([1]),
    }


def test_kokoro(device, rng):
    """The phase of its STFT is ill-conditioned, so both engines are fed ONNX Runtime's."""
    spectrum = "/decoder/decoder/generator/Concat_3_output_0"
    model = onnx.load(sources.published(KOKORO, "onnx/model.onnx"))
    durations = next(node.output[0] for node in model.graph.node if node.op_type == "Round")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in [durations, spectrum])
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("pinned", onnx.TensorProto.FLOAT, [1, 22, "frames"])
    )
    original = onnxruntime.InferenceSession(model.SerializeToString())
    for node in model.graph.node:
        node.input[:] = ["pinned" if name == spectrum else name for name in node.input]
    pair = Pair(model.SerializeToString(), device)
    for length in [3, 11, 24]:
        feed = speech(rng, length)
        unused = {"pinned": np.zeros((1, 22, 0), np.float32)}
        actual, expected = pair.run(feed | {"pinned": original.run([spectrum], feed | unused)[0]})
        np.testing.assert_array_equal(actual[durations], expected[durations])
        assert actual[spectrum].shape == expected[spectrum].shape
        error = relative_error(actual["waveform"], expected["waveform"])
        print(f"  {length} phonemes: {error:.1e}")
        assert error <= 1e-4


def test_quantised_kokoro(device, rng):
    pair = Pair(sources.published(KOKORO, "onnx/model_quantized.onnx"), device)
    actual, expected = (outputs["waveform"] for outputs in pair.run(speech(rng, 6)))
    assert actual.size == pytest.approx(expected.size, rel=0.1)
    assert actual.std() == pytest.approx(expected.std(), rel=0.25)


def test_detr(device):
    folder = sources.exported("facebook/detr-resnet-50", "object-detection")
    pair = Pair(folder / "model.onnx", device)
    for batch, height, width in [(1, 320, 416), (2, 193, 257), (1, 64, 64)]:
        feed = {"pixel_values": sources.photographs(height, width)[:batch]}
        if "pixel_mask" in pair.inputs:
            feed["pixel_mask"] = np.ones((batch, 64, 64), np.int64)
        pair.check(feed)


def test_dinov2(device):
    folder = sources.exported("facebook/dinov2-small", "feature-extraction")
    pair = Pair(folder / "model.onnx", device)
    for batch, height, width in [(1, 224, 224), (2, 280, 336), (1, 98, 42)]:
        pair.check({"pixel_values": sources.photographs(height, width)[:batch]})


def test_wav2vec2(device, rng):
    folder = sources.exported("facebook/wav2vec2-base-960h", "automatic-speech-recognition")
    pair = Pair(folder / "model.onnx", device)
    for shape in [(1, 16000), (2, 5003), (1, 400)]:
        pair.check({"input_values": rng.standard_normal(shape, np.float32)}, 3e-4)


def next_cache(cache, outputs):
    """The cached branch of a merged decoder gives nothing for the encoder's part."""
    given = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
    return {name: array if array.size else cache[name] for name, array in given.items()}


def test_gpt2(device, rng):
    folder = sources.exported("openai-community/gpt2", "text-generation-with-past")
    pair = Pair(folder / "model.onnx", device)
    for batch in [1, 3]:
        cache, past = pair.empty_cache(batch), 0
        for length in [13, 1, 1, 4]:
            feed = {
                "input_ids": tokens(rng, batch, length)["input_ids"],
                "attention_mask": np.ones((batch, past + length), np.int64),
                "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
            }
            cache, past = next_cache(cache, pair.check(feed | cache)), past + length


def decode(pair, rng, encoded):
    batch = len(encoded["encoder_hidden_states"])
    cache, past = pair.empty_cache(batch), 0
    for length in [3, 1, 1]:
        feed = {"input_ids": tokens(rng, batch, length)["input_ids"]} | encoded | cache
        feed["use_cache_branch"] = np.array([past > 0])
        if "cache_position" in pair.inputs:
            feed["cache_position"] = np.arange(past, past + length)
        cache, past = next_cache(cache, pair.check(feed)), past + length


def encoder_and_decoder(model, task, device):
    folder = sources.exported(model, task)
    return (Pair(folder / f"{n}.onnx", device) for n in ["encoder_model", "decoder_model_merged"])


def test_whisper(device, rng):
    task = "automatic-speech-recognition-with-past"
    encoder, decoder = encoder_and_decoder("openai/whisper-tiny", task, device)
    for batch in [1, 2]:
        feed = {"input_features": 0.3 * rng.standard_normal((batch, 80, 3000), np.float32)}
        decode(decoder, rng, {"encoder_hidden_states": encoder.check(feed)["last_hidden_state"]})


def test_t5(device, rng):
    task = "text2text-generation-with-past"
    encoder, decoder = encoder_and_decoder("google-t5/t5-small", task, device)
    for shape in [(1, 5), (3, 41)]:
        feed = tokens(rng, *shape)
        encoded = {"encoder_hidden_states": encoder.check(feed)["last_hidden_state"]}
        decode(decoder, rng, encoded | {"encoder_attention_mask": feed["attention_mask"]})


def check_as_sets(actual, expected):
    """Each row is a box, its score and its class. Rows with nearly equal scores may swap."""
    assert len(actual) == len(expected) >= 10
    scale = np.float32([*[np.abs(expected[:, :4]).max()] * 4, 1, 1])
    distances = np.abs((actual[:, None] - expected) / scale).max(axis=2)
    print(f"  {len(actual)} boxes: {distances.min(axis=1).max():.1e}")
    assert sorted(distances.argmin(axis=1)) == list(range(len(expected)))
    assert distances.min(axis=1).max() <= 1e-3


def test_faster_rcnn(device):
    pair = Pair(sources.faster_rcnn(), device)
    for image, shape in enumerate([(320, 400), (301, 233)]):
        both = pair.run({"image": sources.photographs(*shape)[image]})
        check_as_sets(*(np.column_stack([y["boxes"], y["scores"], y["labels"]]) for y in both))


def test_yolo_with_nms(device):
    pair = Pair(sources.yolo_with_nms(), device)
    for height, width in [(640, 640), (576, 608)]:
        feed = {"images": sources.mirrored_pair(640, 640)[..., :height, :width].copy()}
        actual, expected = (y["output0"] for y in pair.run(feed))
        for ours, theirs in zip(actual, expected, strict=True):
            found = [rows[rows[:, 4] > 0] for rows in (ours, theirs)]
            assert len(found[1]) < len(theirs), "at the cap, near ties decide which boxes are kept"
            check_as_sets(*found)
