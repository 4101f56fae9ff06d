import json

import numpy as np
import onnx
import pytest

from graphs import model_of
from test_cli import fails_in_a_line, succeeds

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture
def profile(tmp_path, device):
    def run(body, feed, weights, *words):
        onnx.save(model_of(body, feed, weights, symbolic=True), tmp_path / "m.onnx")
        np.savez(tmp_path / "in.npz", **feed)
        succeeds("compile", tmp_path / "m.onnx", "--device", device, "-o", tmp_path / "m.lsm")
        return succeeds("profile", tmp_path / "m.lsm", "-i", tmp_path / "in.npz", *words)

    return run


def launch_of(report, node):
    (launch,) = (launch for launch in report["launches"] if node in launch["nodes"])
    return launch


def test_each_kernel_is_held_against_its_work_at_the_sizes_of_the_run(profile):
    body = """y0 = MatMul(a, w)
              y1 = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(image, filters)
              y2 = Gather(table, ids)"""
    feed = {"a": floats(37, 24), "image": floats(2, 8, 9, 13), "ids": np.arange(3)}
    weights = {"w": floats(24, 40), "filters": floats(16, 8, 3, 3), "table": floats(1000, 20)}
    report = profile(body, feed, weights, "--json")

    product, rows = launch_of(report, "y0"), launch_of(report, "y2")
    assert product["flops"] == 2 * 37 * 24 * 40
    assert product["bytes"] == 4 * (37 * 24 + 24 * 40 + 37 * 40)
    assert (rows["flops"], rows["bytes"]) == (0, 3 * 8 + 2 * 4 * 3 * 20)  # Not the whole table.
    assert report["flops"] - product["flops"] == 2 * (2 * 16 * 5 * 7) * (8 * 3 * 3)

    peaks = report["peaks"]
    for launch in (launch for launch in report["launches"] if launch["ms"] > 0):
        computing = launch["flops"] / peaks["flops_per_second"]["f32"]
        moving = launch["bytes"] / peaks["bytes_per_second"]
        assert launch["roofline_share"] == pytest.approx(
            1e3 * max(computing, moving) / launch["ms"]
        )
        assert launch["limit"] == ("compute" if computing > moving else "memory")
    assert report["ms"] == pytest.approx(sum(launch["ms"] for launch in report["launches"]))


def test_a_kernel_in_a_loop_is_listed_once_and_traced_each_time(profile, tmp_path):
    body = """y = Loop<body = step (int64 i, bool go, float[?, 6] s) => (bool more, float[?, 6] t) {
                  more = Identity(go)
                  t = MatMul(s, w)
              }>(count, "", x)"""
    given = body, {"count": np.array(5), "x": floats(3, 6)}, {"w": floats(6, 6)}
    product = launch_of(profile(*given, "--json", "--trace", tmp_path / "trace.json"), "t")
    assert (product["calls"], product["flops"]) == (5, 5 * 2 * 3 * 6 * 6)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    calls = [event for event in events if event["name"] == "t"]
    assert len(calls) == 5 and calls == sorted(calls, key=lambda event: event["ts"])
    assert sum(event["dur"] for event in calls) == pytest.approx(1e3 * product["ms"])
    assert 'node "t" (MatMul)' in profile(*given)


def test_mistakes_are_named(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(model_of("y = Relu(x)", {"x": floats(2)}, symbolic=True), path)
    assert "--shapes x:" in fails_in_a_line("profile", path)
    assert "--repeats" in fails_in_a_line("profile", path, "--shapes", "x:2", "--repeats", "0")
    assert "replace the model" in fails_in_a_line("profile", path, "--trace", path)
    lost = tmp_path / "absent" / "trace.json"
    assert str(lost) in fails_in_a_line("profile", path, "--shapes", "x:2", "--trace", lost)
