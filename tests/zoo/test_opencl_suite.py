"""Four models of the suite through OpenCL, at shapes that are small enough for PoCL."""

import numpy as np
import onnxruntime
import pytest

import accuracy
import lissom
import opencl
import small_decoders
from export import export
from suite import CASES
from test_stages import FOLDER

pytestmark = opencl.needs_opencl

SHAPES = {
    "resnet50": [(1, 3, 32, 32), (2, 3, 45, 67)],
    "mobilenetv3": [(1, 3, 32, 32), (2, 3, 45, 67)],
    "yolo11n-seg": [(1, 3, 32, 32), (2, 3, 64, 96)],
    "minilm": [(1, 8), (3, 21)],
}
# Each model has textures on both sides of it.
SMALL_LIMIT = "100"


def check(name, model, path):
    case, reference = CASES[name], onnxruntime.InferenceSession(path)
    for shape in SHAPES[name]:
        feed = case.inputs(shape)
        expected = dict(zip(case.outputs, reference.run(case.outputs, feed), strict=True))
        errors = accuracy.errors(case, model.run(feed), expected)
        print(f"\n  {name} for {model.target} at {shape}: {max(errors.values()):.1e}", end="")
        assert all(errors[key] <= limit for key, limit in accuracy.fp32_limits(case).items()), (
            errors
        )


@pytest.mark.parametrize("way", ["buffers", "textures", "small images"])
@pytest.mark.parametrize("name", SHAPES)
def test_model(name, way, tmp_path, monkeypatch):
    path, compiled = FOLDER / f"{name}.onnx", tmp_path / "model.lsm"
    export(CASES[name], "dynamo", path)
    if way == "small images":
        monkeypatch.setenv("LISSOM_IMAGE_LIMIT", SMALL_LIMIT)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent))  # The command then compiles nothing.
    monkeypatch.setenv("LISSOM_CACHE_MB", "256")
    target = "opencl" if way == "buffers" else "adreno"
    model = lissom.compile(path, device=opencl.DEVICE, target=target, cache=False)
    check(name, model, path)

    model.save(compiled)
    textures = [each for each in opencl.allocations(compiled) if each["scope"] == "texture"]
    assert bool(textures) == (way != "buffers")
    if textures:
        timing = opencl.timing(compiled, CASES[name].inputs(SHAPES[name][0]))
        images, spilled = timing["images"], timing["spilled_textures"]
        print(f"; {images} images and {spilled} spilled", end="")
        assert images + spilled == sum(not each["is_constant"] for each in textures)
        assert images > 0 and (spilled > 0) == (way == "small images")
    compiled.unlink()  # It is large, and pytest would keep it.


def test_a_decoder_keeps_its_caches_on_the_device():
    source = small_decoders.decoder("plain").SerializeToString()
    model = lissom.compile(source, device=opencl.DEVICE, target="adreno")
    ids = np.random.default_rng(0).integers(small_decoders.WORDS, size=(2, 12))
    expected = small_decoders.Reference("plain")(ids)
    state = model.new_state(capacity=3)
    for end in (5, 6, 7, 11, 12):
        new = np.s_[:, state.length : end]
        feed = small_decoders.feed_for("plain", ids[new], np.ones_like(ids[:, :end]))
        logits = model.run(feed, state=state)["logits"]
        np.testing.assert_allclose(logits, expected[new], atol=1e-4 * np.abs(expected).max())
