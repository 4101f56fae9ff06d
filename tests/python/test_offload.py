"""Partitioned models as a whole, with their regions in the stand-in for TensorRT."""

import os

import numpy as np
import pytest

import lissom
import offload_cases as cases
from lissom import ir
from offload_support import assert_same_answer, profile_of
from oracle import build, feed_for
from random_graphs import RandomGraph


def offloaded(case, device, **options):
    model = build(case)
    options = profile_of(model, case) | options
    return model, lissom.compile(
        model.SerializeToString(), device=device, offload="tensorrt", **options
    )


@pytest.mark.parametrize(
    ("case", "calls"),
    [
        (cases.WHOLE["operand order"], 1),
        (cases.WHOLE["result order"], 1),
        (cases.DIAMOND, 2),
        (cases.COPIED, 1),
        (cases.NO_INPUTS, 1),
        (cases.EXPANDED, 1),
        (cases.AFTER_NONZERO, 2),
        (cases.IN_A_LOOP, 3),
    ],
    ids=["operands", "results", "diamond", "copied", "no inputs", "values", "nonzero", "loop"],
)
def test_regions_and_our_own_kernels_give_the_answer_together(case, calls, device, double, capfd):
    model, compiled = offloaded(case, device)
    for sizes in case.sizes:
        feed = feed_for(model, sizes, case.given)
        assert_same_answer(compiled.run(feed), model, feed, case.tolerance)
    assert compiled.statistics().library_calls == calls * len(case.sizes)
    replayed = case is cases.IN_A_LOOP and device == "cuda"  # The third iteration is a CUDA graph.
    assert double.count("enqueueV3") == (calls - replayed) * len(case.sizes)
    assert capfd.readouterr().err == ""


def test_shapes_outside_the_profiles_run_on_our_own_kernels(device, double, capfd):
    model, compiled = offloaded(cases.DIAMOND, device)
    for sizes in [(4, 8, 1), (2, 8, 1), (2, 6, 1), (0, 9, 1)]:
        feed = feed_for(model, sizes)
        assert_same_answer(compiled.run(feed), model, feed, 1e-5)
    assert double.count("enqueueV3") == 2
    (warning,) = capfd.readouterr().err.splitlines()
    assert '"x" is 4x8, and not from 1x7 to 3x17' in warning


def test_more_shapes_than_are_remembered(device, double):
    model, compiled = offloaded(cases.WHOLE["result order"], device, max_shapes="x:200x9")
    for rows in range(1, 140):
        x = feed_for(model, (rows, 1, 1))["x"]
        np.testing.assert_array_equal(compiled.run({"x": x})["y1"], -x[:, :2])
    assert double.count("enqueueV3") == 139


def test_a_partitioned_module_is_text_that_compiles(device, double, tmp_path):
    model = build(cases.DIAMOND)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    options = profile_of(model, cases.DIAMOND) | {"device": device, "offload": "tensorrt"}
    lowered = ir.lower(ir.load(tmp_path / "model.onnx"), "simplify", **options)
    ir.save(lowered, tmp_path / "parts.lir")
    ir.assert_structural_equal(ir.load(tmp_path / "parts.lir"), lowered)
    feed = feed_for(model, cases.SIZES[1])
    compiled = lissom.compile(tmp_path / "parts.lir", device=device)
    assert_same_answer(compiled.run(feed), model, feed, 1e-5)
    assert double.count("enqueueV3") == 2


@pytest.mark.parametrize("seed", range(int(os.environ.get("LISSOM_RANDOM_GRAPHS", "8"))))
def test_random_graphs(seed, device, double):
    graph = RandomGraph(seed)
    model, feeds = graph.model(), list(graph.feeds())
    shapes = [{"x": feed["x"].shape} for feed in feeds]
    precision, tolerance = ("fp16", 2e-2) if seed % 3 == 2 else ("fp32", 1e-4)
    options = {"device": device, "precision": precision, "opt_shapes": shapes}
    compiled = lissom.compile(model.SerializeToString(), offload="tensorrt", **options)
    for feed in feeds:
        assert_same_answer(compiled.run(feed), model, feed, tolerance)
    counts, enqueued = compiled.statistics(), double.count("enqueueV3")
    assert counts.library_calls >= enqueued >= len(feeds)
    assert counts.library_calls == enqueued or counts.graph_replays  # A replay enqueues nothing.


def test_logarithms_and_exponentials_keep_the_digits_of_small_numbers(library, device):
    sizes = np.geomspace(1e-12, 0.9, 200, dtype=np.float32)
    x = np.concatenate([sizes, -sizes, np.float32([0, 30, np.inf])])
    source = ir.parse(f"""graph main(%x: f32[{x.size}]) {{
        %l = log1p(%x)
        %e = expm1(%x)
        return l = %l, e = %e
    }}""")
    model = lissom.compile(source, device=device, offload="tensorrt")
    got = model.run({"x": x})
    assert model.statistics().library_calls == 1
    np.testing.assert_allclose(got["l"], np.log1p(x), rtol=5e-5)
    np.testing.assert_allclose(got["e"], np.expm1(x), rtol=5e-5)
