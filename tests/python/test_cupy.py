"""CuPy's arrays in and out, on streams that do not wait for the default one."""

import gc

import pytest

import lissom
import samples
from conftest import needs_gpu
from samples import check_scorer, scorer_inputs

cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
pytestmark = needs_gpu

SLEEP = """extern "C" __global__ void sleep() {
    for (long long start = clock64(); clock64() - start < 100000000;) {}
}"""


@pytest.mark.parametrize("way", ["current stream", "own stream", "buffers"])
def test_a_run_waits_for_a_slow_producer_and_its_consumer_for_it(way):
    model, inputs = lissom.compile(samples.scorer(), device="cuda"), scorer_inputs(33)
    ids, x = cupy.asarray(inputs["ids"]), cupy.asarray(inputs["x"])
    late, sleep = cupy.zeros_like(x), cupy.RawKernel(SLEEP, "sleep")
    producer, runner, consumer = (cupy.cuda.Stream(non_blocking=True) for _ in range(3))
    buffers = {"scores": cupy.zeros((33, 7), "f4"), "mixed": cupy.zeros((33, 5), "f4")}
    how = {"own stream": {"stream": runner.ptr}, "buffers": {"out": buffers}}.get(way, {})
    cupy.cuda.runtime.deviceSynchronize()
    with producer:  # So that nothing below has to compile or allocate, and thereby wait.
        sleep((1,), (1,), ())
        cupy.copyto(late, cupy.zeros_like(x))
        for _ in range(3):
            model.run({"ids": ids, "x": late}, **how)
    cupy.cuda.runtime.deviceSynchronize()

    with producer:
        sleep((1,), (1,), ())
        cupy.copyto(late, x)
        outputs = model.run({"ids": ids, "x": late}, **how)
    assert not producer.done, "the call waited"
    with producer if way == "buffers" else consumer:
        check_scorer({name: cupy.from_dlpack(y).get() for name, y in outputs.items()}, inputs)


def test_outputs_outlive_their_stream():
    model, inputs = lissom.compile(samples.scorer(), device="cuda"), scorer_inputs(5)
    with cupy.cuda.Stream(non_blocking=True):
        outputs = model.run({name: cupy.asarray(x) for name, x in inputs.items()})
    gc.collect()
    check_scorer({name: cupy.from_dlpack(y).get() for name, y in outputs.items()}, inputs)
