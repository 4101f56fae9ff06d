"""A caller may stop a run, and the model works afterwards."""

import signal
import threading
import time

import numpy as np
import onnxruntime
import pytest

import lissom
from samples import from_text

COUNTER = from_text("""
    counter (int64 turns, float x) => (float y) {
        y = Loop(turns, "", x) <body = step (int64 i, bool go, float a) => (bool on, float b) {
            on = Identity(go)
            one = Constant<value_float = 1.0>()
            b = Add(a, one)
        }>
    }""").SerializeToString()
FOR_EVER = {"turns": 2**62, "x": 0.0}


@pytest.mark.parametrize("module", [lissom.ort, onnxruntime])
def test_terminate_ends_a_loop(module, device):
    session, options = lissom.InferenceSession(COUNTER, device=device), module.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    for feed in (FOR_EVER, {"turns": 0, "x": 0.0}):
        with pytest.raises(lissom.Error, match="stopped the run"):
            session.run(None, feed, options)
    options.terminate = False
    assert session.run(None, {"turns": 7, "x": 1.0}, options) == [8]


def test_a_cpu_stops_between_kernels():
    products = "".join(f"x{i + 1} = MatMul(x{i}, x0)\n" for i in range(60))
    chain = from_text(f"chain (float[n, n] x0) => (float[n, n] x60) {{ {products} }}")
    model = lissom.compile(chain.SerializeToString(), threads=1)
    answers = iter([False, True])  # The first is asked for before any kernel.
    with pytest.raises(lissom.Error, match="stopped the run"):
        model.run({"x0": np.eye(2000, dtype=np.float32)}, should_stop=lambda: next(answers))
    x = np.roll(np.eye(7, dtype=np.float32), 1, 0)
    y = model.run({"x0": x}, should_stop=lambda: False)["x60"]
    np.testing.assert_array_equal(y, np.linalg.matrix_power(x, 61))


def test_an_exception_in_the_question_or_ctrl_c_is_the_runs():
    model = lissom.compile(COUNTER)
    with pytest.raises(ZeroDivisionError):
        model.run(FOR_EVER, should_stop=lambda: 1 / 0)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        deadline = time.monotonic() + 60
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            model.run(FOR_EVER, should_stop=lambda: time.monotonic() > deadline)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert model.run({"turns": 3, "x": 0.0})["y"] == 3
