"""What the random operators draw, and when they draw the same."""

import math

import numpy as np
import pytest

import lissom
from graphs import model_of, run, type_number

COUNT = 40_000
PAIR = "y0 = RandomUniform<shape=[5, 7]>()  y1 = RandomNormal<shape=[33]>()"


def runs(body, device, feed=None, **options):
    feed = feed or {}
    model = lissom.compile(model_of(body, feed).SerializeToString(), device=device, **options)
    return np.array([np.concatenate([*model.run(feed).values()], None) for _ in range(3)])


def assert_follows(samples, cumulative):
    """By Kolmogorov and Smirnov, and with no link between neighbours."""
    samples = samples.astype(np.float64).ravel()
    shares = np.vectorize(cumulative)(np.sort(samples))
    assert np.abs(shares - np.linspace(0, 1, samples.size)).max() < 2.5 / math.sqrt(samples.size)
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 5 / math.sqrt(samples.size)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_distributions(dtype, device):
    feed = {"x": np.zeros((COUNT // 8, 8), dtype)}
    body = f"""y0 = RandomUniformLike(x)  y1 = RandomNormalLike<mean=1.0, scale=3.0>(x)
        y2 = RandomUniform<shape=[{COUNT}], low=-2.0, high=6.0, dtype={type_number(dtype)}>()"""
    unit, normal, wide = run(model_of(body, feed, symbolic=True), feed, device, seed=1)
    assert unit.dtype == normal.dtype == wide.dtype == dtype
    assert unit.shape == normal.shape == feed["x"].shape
    assert unit.min() >= 0
    assert unit.max() < 1
    assert_follows(unit, lambda x: x)
    assert_follows(wide, lambda x: (x + 2) / 8)
    assert_follows(normal, lambda x: (1 + math.erf((x - 1) / 3 / math.sqrt(2))) / 2)


def test_a_seed_fixes_the_sequence_of_runs_on_every_device(device):
    first = runs(PAIR, "cpu", seed=7)
    assert len(np.unique(first)) == first.size
    np.testing.assert_allclose(runs(PAIR, device, seed=7), first, atol=1e-5)
    assert not np.isin(runs(PAIR, device, seed=8), first).any()


def test_without_a_seed_nothing_repeats(device):
    assert (runs(PAIR, device) != runs(PAIR, device)).mean() > 0.9


def test_a_seed_of_the_node_comes_first(device):
    body = "y = RandomUniform<shape=[9], seed=3.0>()"
    np.testing.assert_array_equal(runs(body, device, seed=1), runs(body, device))


def test_equal_nodes_and_iterations_draw_apart(device):
    body = """y0 = RandomUniform<shape=[4]>()  y1 = RandomUniform<shape=[4]>()
        y2 = Loop<body = step (int64 i, bool on) => (bool go, float[4] r) {
            go = Identity(on)  r = RandomUniform<shape=[4]>() }>(n, "")"""
    drawn = runs(body, device, {"n": np.array(5)}, seed=0)
    assert len(np.unique(drawn)) == 3 * 28


def test_choices_follow_their_probabilities(device):
    shares = np.float32([[0.5, 0, 0.1, 0.4], [0, 0, 1, 0]])
    with np.errstate(divide="ignore"):
        feed = {"logits": np.log(shares) + 200, "p": np.tile(shares[0], (COUNT, 1))}
    body = f"y0 = Multinomial<sample_size={COUNT}>(logits)  y1 = Bernoulli<dtype=9>(p)"
    classes, coins = run(model_of(body, feed, symbolic=True), feed, device, seed=2)
    assert (classes.dtype, coins.dtype) == (np.int32, bool)
    counted = np.array([np.bincount(row, minlength=4) for row in classes]) / COUNT
    np.testing.assert_allclose(counted, shares, rtol=0.06)
    np.testing.assert_allclose(coins.mean(0), shares[0], rtol=0.06)


def test_dropout_trains_when_the_run_says_so(device):
    x = np.linspace(1, 2, COUNT, dtype=np.float32)
    feed = {"x": x, "ratio": np.array(0.75, np.float32), "train": np.array(True)}
    source = model_of("y, y_mask = Dropout(x, ratio, train)", feed).SerializeToString()
    model = lissom.compile(source, device=device, seed=3)
    y, mask = model.run(feed).values()
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(y, x * mask * 4, rtol=1e-6)
    y, mask = model.run(feed | {"train": np.array(False)}).values()
    assert mask.all()
    np.testing.assert_array_equal(y, x)
    with pytest.raises(lissom.Error, match="the ratio must lie in"):
        model.run(feed | {"ratio": np.array(1, np.float32)})


def test_the_rank_need_not_be_known(device):
    feed = {"x": np.ones((2, 3, 5), np.float32)}
    model = model_of("y0 = RandomNormalLike(x)  y1, y2 = Dropout(x)", feed)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert [y.shape for y in run(model, feed, device)] == [(2, 3, 5)] * 3


def test_a_seed_is_a_whole_number():
    with pytest.raises(lissom.Error, match="is not a seed"):
        runs(PAIR, "cpu", seed="-1")
