"""Models that go to other processes, by pickle or by fork."""

import gc
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lissom
import samples
from oracle import Case, build, normal
from samples import check_scorer, scorer_inputs

# Enough work for several threads.
WIDE = build(Case("float[n, 256] x, float[256, 256] w", "y = MatMul(x, w)")).SerializeToString()
FEED = {"x": normal(300, 256)}


def run_and_count_workers(model):
    before, outputs = thread_ids(), model.run(FEED)
    return outputs, len(thread_ids() - before)


def thread_ids():
    return set(Path("/proc/self/task").iterdir())


def test_a_pickle_needs_no_file_and_no_original(device, tmp_path):
    lissom.compile(samples.scorer(), device=device).save(tmp_path / "m.lsm")
    model = lissom.load(tmp_path / "m.lsm")
    described = (model.inputs, model.outputs, model.metadata, model.device, model.target)
    model.run(scorer_inputs(2))
    pickled = pickle.dumps(model)
    (tmp_path / "m.lsm").unlink()
    del model
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    gc.collect()
    assert (copy.inputs, copy.outputs, copy.metadata, copy.device, copy.target) == described
    check_scorer(copy.run(scorer_inputs(9)), scorer_inputs(9))


def test_a_session_pickles():
    session = lissom.InferenceSession(WIDE, precision="bf16", opt_shapes={"x": (300, 256)})
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(session)).run(None, FEED), session.run(None, FEED)
    )


def test_a_damaged_pickle_is_refused():
    pickled = bytearray(pickle.dumps(lissom.compile(WIDE)))
    pickled[len(pickled) // 2] ^= 1
    with pytest.raises(lissom.Error, match="checksum"):
        pickle.loads(pickled)


def test_a_new_process_gets_the_model_with_its_threads():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for threads in (1, 3):
            model = lissom.compile(WIDE, threads=threads)
            outputs, started = pool.submit(run_and_count_workers, model).result(60)
            np.testing.assert_equal(outputs, model.run(FEED))
            assert started == threads - 1


def in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    status = child.exitcode
    child.kill()
    assert status == 0


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_model_survives_forks_while_other_threads_use_it():
    model, stop = lissom.compile(WIDE, threads=3), threading.Event()
    expected = model.run(FEED)

    def keep_busy():
        while not stop.is_set():
            model.run({"x": FEED["x"][: np.random.randint(1, 300)]})

    def check():
        np.testing.assert_equal(run_and_count_workers(model), (expected, 2))

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(20):
            in_a_fork(check)
    finally:
        stop.set()
        thread.join()
    np.testing.assert_equal(model.run(FEED), expected)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_can_compile_and_make_a_first_run():
    model = lissom.compile(samples.scorer())

    def check():
        for each in (model, lissom.compile(samples.scorer())):
            check_scorer(each.run(scorer_inputs(5)), scorer_inputs(5))

    in_a_fork(check)
