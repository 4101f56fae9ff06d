"""The CPU's templates at sizes that make many tasks, which share what a thread has prepared."""

import functools

import numpy as np
import pytest

import lissom
from graphs import model_of
from lissom import ir


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["x86-64-v3", "x86-64-v4"])
def compile_with(request, tmp_path):
    """Tiles are chosen for each target, and become code for this processor."""
    return functools.partial(OnAnyThreads, tmp_path, request.param)


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


class OnAnyThreads:
    """A model that one template computes, with results that do not depend on the threads."""

    def __init__(self, folder, target, template, body, likely, weights=None):
        source, compiled = folder / "model.onnx", folder / "model.lsm"
        source.write_bytes(model_of(body, likely, weights, 23, symbolic=True).SerializeToString())
        shapes = {name: array.shape for name, array in likely.items()}
        module = ir.lower(ir.load(source), target=target, opt_shapes=shapes)
        assert f'kernel="{template}' in str(module)
        lissom.compile(module).save(compiled)
        self.models = [lissom.load(compiled, threads=threads) for threads in (1, 2, 5)]

    def check(self, feed, expected, tolerance=1e-5):
        first, *others = (model.run(feed)["y"] for model in self.models)
        largest = np.abs(expected).max(initial=0)
        np.testing.assert_allclose(first, expected, rtol=0, atol=tolerance * largest)
        for other in others:
            np.testing.assert_array_equal(other, first)


def convolve(x, w, padding, stride=1):
    """With one group, or with one for each channel."""
    x = np.pad(np.float64(x), [(0, 0), (0, 0), *((size, size) for size in padding)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    if w.shape[1] == 1:
        return np.einsum("bchwij,cij->bchw", windows, w[:, 0])
    return np.einsum("bchwij,fcij->bfhw", windows, np.float64(w), optimize=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-3)])
@pytest.mark.parametrize("likely", [8, 128, 3000])
def test_rows_in_bands_meet_groups_of_weights(compile_with, rng, likely, dtype, tolerance):
    w = normal(rng, 203, 601, dtype=dtype)
    example = {"x": np.empty((likely, 203), dtype)}
    model = compile_with("matmul", "y = MatMul(x, w)", example, {"w": w})
    for rows in [*range(18), 255, 257, 769]:
        x = normal(rng, rows, 203, dtype=dtype)
        model.check({"x": x}, np.float64(x) @ w, tolerance)


def test_a_panel_of_an_input_is_packed_again_for_each_batch(compile_with, rng):
    def feed(batch, rows):
        return {"a": normal(rng, batch, rows, 67), "b": normal(rng, batch, 67, 53)}

    model = compile_with("matmul", "y = MatMul(a, b)", feed(2, 300))
    for inputs in (feed(1, 1), feed(3, 301), feed(3, 301), feed(1, 1000)):
        model.check(inputs, np.float64(inputs["a"]) @ inputs["b"])


def test_attention_with_keys_that_are_kept_and_with_too_many(compile_with, rng):
    def feed(queries, keys):
        sizes = {"q": (queries, 60), "k": (keys, 60), "v": (keys, 70), "mask": (queries, keys)}
        return {name: normal(rng, 1, 2, *size) for name, size in sizes.items()}

    model = compile_with("attention", "y = Attention(q, k, v, mask)", feed(100, 100))
    for queries, keys in [(1, 1), (101, 95), (101, 97), (49, 193), (301, 2203)]:
        inputs = feed(queries, keys)
        q, k, v, mask = map(np.float64, inputs.values())
        weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(60) + mask)
        model.check(inputs, weights / weights.sum(3, keepdims=True) @ v)


def test_winograd_keeps_inputs_only_within_a_block(compile_with, rng):
    w = normal(rng, 136, 32, 3, 3)
    example = {"x": np.empty((1, 32, 56, 56), np.float32)}
    body = "y = Conv<pads = [1, 1, 1, 1]>(x, w)"
    model = compile_with("winograd", body, example, {"w": w})
    for batch, height, width in [(1, 3, 2), (1, 3, 2), (2, 37, 41)]:
        x = normal(rng, batch, 32, height, width)
        model.check({"x": x}, convolve(x, w, (1, 1)))


@pytest.mark.parametrize(
    ("window", "stride", "source"),
    [((3, 3), 1, "x"), ((3, 3), 1, "r"), ((5, 5), 2, "r"), ((1, 31), 1, "r")],
)
def test_depthwise_runs_overlap_at_the_end_of_a_line(compile_with, rng, window, stride, source):
    """The input has its channels first, and a computed value has them last."""
    w = normal(rng, 133, 1, *window)
    padding = [size // 2 for size in window]
    example = {"x": np.empty((1, 133, 14, 28), np.float32)}
    how = f"pads = {padding * 2}, strides = {[stride] * 2}, group = 133"
    body = f"r = Abs(x)  y = Conv<{how}>({source}, w)"
    model = compile_with("depthwise", body, example, {"w": w})
    for width in [*range(1, 19), 599]:
        x = abs(normal(rng, 2, 133, 3, width))
        model.check({"x": x}, convolve(x, w, padding, stride))


def test_a_window_over_halves_is_converted_in_vectors(compile_with, rng):
    w = normal(rng, 70, 19, 3, 5, dtype=np.float16)
    example = {"x": np.empty((1, 19, 50, 50), np.float16)}
    model = compile_with("conv", "y = Conv<pads = [1, 2, 1, 2]>(x, w)", example, {"w": w})
    for height, width in [(1, 1), (5, 43)]:
        x = normal(rng, 2, 19, height, width, dtype=np.float16)
        model.check({"x": x}, convolve(x, w, (1, 2)), 1e-3)


def test_a_map_transposes_by_squares(compile_with, rng):
    body = "t = Transpose<perm = [0, 2, 1]>(x)  y = Neg(t)"
    model = compile_with("map", body, {"x": np.empty((1, 200, 80), np.float32)})
    for rows, columns in [(0, 3), (1, 1), (65, 129), (211, 7)]:
        x = normal(rng, 2, rows, columns)
        model.check({"x": x}, -x.swapaxes(1, 2), 0)
