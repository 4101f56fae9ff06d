"""Results are the same, bit for bit, however the kernels are started."""

import numpy as np
import pytest

import lissom
from conftest import needs_gpu
from graphs import model_of

# Windows, long sums, attention and norms: all whose work is split, and whose buffers are reused.
NETWORK = """
    a = Conv<pads=[1, 1, 1, 1]>(x, stem)
    b = Relu(a)
    c = Conv<pads=[1, 1, 1, 1], group=64>(b, depthwise)
    d = Conv<pads=[1, 1, 1, 1]>(c, square)
    e = Add(d, b)
    f = Reshape(e, flat)
    tokens = Transpose<perm=[0, 2, 1]>(f)
    q = MatMul(tokens, query)
    scores = MatMul(q, f)
    weights = Softmax(scores)
    mixed = MatMul(weights, tokens)
    normed = LayerNormalization(mixed, scale)
    wide = MatMul(normed, up)
    bent = Tanh(wide)
    narrow = MatMul(bent, down)
    y0 = Add(narrow, tokens)
    y1 = ReduceSum(y0)
"""
WEIGHTS = {
    "stem": (64, 8, 3, 3),
    "depthwise": (64, 1, 3, 3),
    "square": (64, 64, 3, 3),
    "query": (64, 64),
    "scale": (64,),
    "up": (64, 2048),
    "down": (2048, 64),
}
SHAPES = [(1, 8, 5, 7), (3, 8, 29, 31)]


def save(path, **options):
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, shape).astype("f4") for name, shape in WEIGHTS.items()}
    weights["flat"] = np.array([0, 64, -1])
    model = model_of(NETWORK, {"x": np.zeros(SHAPES[0], "f4")}, weights, symbolic=True)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 8
    lissom.compile(model.SerializeToString(), **options).save(path)
    return path


def check_all_agree(models, runs):
    for shape in SHAPES:
        random = np.random.default_rng(shape)
        feed, other = ({"x": random.standard_normal(shape, np.float32)} for _ in range(2))
        first = models[0].run(feed)
        assert all(np.isfinite(y).all() and y.any() for y in first.values())
        for model in models * runs:
            model.run(other)  # A kernel that reads too early must not find the right values.
            for name, y in model.run(feed).items():
                assert y.tobytes() == first[name].tobytes(), (name, shape)


@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
def test_with_dependent_launch_on_and_off(tmp_path, precision):
    path = save(tmp_path / "m.lsm", device="cuda", precision=precision)
    check_all_agree([lissom.load(path, dependent_launch=on) for on in (False, True)], runs=30)


def test_with_any_number_of_threads(tmp_path):
    path = save(tmp_path / "m.lsm")
    check_all_agree([lissom.load(path, threads=count) for count in (1, 2, 7)], runs=2)
    with pytest.raises(lissom.Error, match="dependent_launch must be true or false"):
        lissom.load(path, dependent_launch="perhaps")
