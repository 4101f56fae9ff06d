import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import lissom
import samples
from conftest import HAS_GPU
from samples import check_scorer, scorer_inputs

TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@pytest.fixture(scope="module")
def scorer():
    return lissom.compile(samples.scorer())


def test_one_compile_runs_at_any_size(device):
    model = lissom.compile(samples.scorer(), device=device)
    for n in (3, 1, 0, 131, 3):
        outputs = model.run(scorer_inputs(n))
        assert list(outputs) == ["scores", "mixed"]
        check_scorer(outputs, scorer_inputs(n))


def test_a_model_describes_itself(scorer):
    assert scorer.inputs == (
        lissom.Port("ids", np.dtype(np.int64), ("n",)),
        lissom.Port("x", np.dtype(np.float32), ("n", 5)),
    )
    assert [port.shape for port in scorer.outputs] == [("n", 7), ("n", 5)]
    assert scorer.metadata["labels"] == "cat, dög"
    assert (scorer.device, scorer.target) == ("cpu", lissom.devices()[0].target)


def test_outputs_outlive_the_next_run_and_the_model(device):
    model = lissom.compile(samples.scorer(), device=device)
    first = model.run(scorer_inputs(4))
    model.run(scorer_inputs(4, seed=1))
    del model
    gc.collect()
    check_scorer(first, scorer_inputs(4))
    assert first["scores"].flags.writeable


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def misaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(x.dtype.newbyteorder(">")),
        read_only,
        misaligned,
        np.ndarray.tolist,
        OnlyDLPack,
        lambda x: OnlyDLPack(np.asfortranarray(x)),
        lambda x: OnlyDLPack(x[::-1].copy()[::-1]),
    ],
)
def test_inputs_in_any_layout(scorer, disguise):
    inputs = scorer_inputs(6)
    check_scorer(scorer.run({name: disguise(x) for name, x in inputs.items()}), inputs)


@pytest.mark.parametrize("dtype", [*TYPES, ml_dtypes.bfloat16])
def test_every_element_type_goes_in_and_out(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    y = lissom.compile(samples.transposer(dtype)).run({"x": x})["y"]
    assert y.dtype == x.dtype and y.tolist() == x.T.tolist()


def test_inputs_go_by_name(scorer):
    with pytest.raises(lissom.Error, match="a dictionary by name, got list"):
        scorer.run(list(scorer_inputs(3).values()))


def test_scalars():
    model = lissom.compile(samples.doubler_of_a_scalar())
    for x in (np.array(1.5, np.float32), np.float32(1.5), 1.5):
        y = model.run({"x": x})["y"]
        assert y.shape == () and y == 3


def test_outputs_into_the_callers_arrays(device):
    model = lissom.compile(samples.scorer(), device=device)
    out = {"mixed": np.empty((3, 5), np.float32), "scores": np.empty((3, 7), np.float32)}
    assert model.run(scorer_inputs(3), out=out)["mixed"] is out["mixed"]
    check_scorer(out, scorer_inputs(3))


@pytest.mark.parametrize(
    "mixed",
    [
        np.empty((2, 5), np.float32),
        np.empty((3, 5), np.float16),
        np.empty((5, 3), np.float32).T,
        read_only(np.empty((3, 5), np.float32)),
        OnlyDLPack(np.empty((5, 3), np.float32).T),
        None,
    ],
)
def test_a_bad_output_array_is_refused(scorer, mixed):
    with pytest.raises(lissom.Error, match='output "mixed"'):
        scorer.run(scorer_inputs(3), out={"scores": np.empty((3, 7), np.float32), "mixed": mixed})


def test_a_run_lets_go_of_its_inputs(scorer):
    inputs = scorer_inputs(3)
    before = sys.getrefcount(inputs["x"])
    scorer.run(inputs)
    scorer.run(inputs | {"x": OnlyDLPack(inputs["x"])})
    after = sys.getrefcount(inputs["x"])
    assert after == before


def test_save_and_load(device, tmp_path):
    source, saved = tmp_path / "mödel one.onnx", tmp_path / "mödel one.lsm"
    source.write_bytes(samples.scorer())
    model = lissom.compile(source, device=device)
    model.save(saved)
    source.unlink()
    contents = saved.read_bytes()
    for loaded in (
        lissom.load(saved, threads=1),
        lissom.compile(str(saved)),
        lissom.load(contents),
        lissom.compile(contents),
    ):
        assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)
        assert (loaded.metadata, loaded.device) == (model.metadata, model.device)
        loaded.save(saved)  # Over the file that it has mapped.
        check_scorer(loaded.run(scorer_inputs(9)), scorer_inputs(9))


def test_shape_hints_restrict_nothing_and_fixed_shapes_do():
    hinted = lissom.compile(samples.scorer(), opt_shapes={"ids": [4], "x": (4, 5)})
    check_scorer(hinted.run(scorer_inputs(7)), scorer_inputs(7))
    fixed = lissom.compile(samples.scorer(), fix_shapes="ids:4,x:4x5")
    assert fixed.outputs[0].shape == (4, 7)
    with pytest.raises(lissom.Error, match="must have the shape"):
        fixed.run(scorer_inputs(7))


def test_threads_share_a_model(device):
    model = lissom.compile(samples.scorer(), device=device)

    def work(seed):
        inputs = scorer_inputs(1 + seed % 5 * 300, seed)
        check_scorer(model.run(inputs), inputs)

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(work, range(200)))) == 200


def test_other_threads_run_meanwhile(scorer):
    inputs, ticks, done = scorer_inputs(50_000), [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(None)
            time.sleep(0)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that lets go of the lock gives the other a turn.
    thread = threading.Thread(target=tick)
    thread.start()
    try:
        before = len(ticks)
        assert any(scorer.run(inputs) and len(ticks) > before for _ in range(1000))
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("case", samples.BAD_INPUTS)
def test_a_bad_input_is_refused_and_the_model_still_runs(device, case):
    model = lissom.compile(samples.scorer(), device=device)
    inputs, message = samples.BAD_INPUTS[case]
    with pytest.raises(lissom.Error, match=message):
        model.run(inputs)
    check_scorer(model.run(scorer_inputs(3)), scorer_inputs(3))


@pytest.mark.parametrize("ids", [[0.5, 1, 2], [[0], [1, 2]], "abc", None, [2**70, 0, 0]])
def test_python_values_are_not_bent_to_fit(scorer, ids):
    with pytest.raises(lissom.Error, match='input "ids"'):
        scorer.run(scorer_inputs(3) | {"ids": ids})


@pytest.mark.parametrize("case", samples.BAD_MODELS)
def test_bad_bytes_are_refused(case):
    contents, message = samples.BAD_MODELS[case]
    with pytest.raises(lissom.Error, match=message):
        lissom.compile(contents)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precison": "fp16"}, "precison"),
        ({"precision": "fp17"}, "fp17"),
        ({"device": "tpu"}, "tpu"),
        ({"device": "cuda:-1"}, "cuda:-1"),
        ({"device": "cuda:99"}, "(?i)cuda|gpu"),
        ({"target": "z80"}, "z80"),
        ({"device": "cpu", "target": "sm_90"}, "sm_90"),
        ({"threads": -1}, "threads"),
        ({"opt_shapes": {"nobody": [1]}}, "nobody"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(lissom.Error, match=message):
        lissom.compile(samples.scorer(), **options)


@pytest.mark.skipif(HAS_GPU, reason="it needs a machine without a GPU")
def test_no_gpu_is_needed_to_compile_for_one_but_it_is_to_run(tmp_path):
    model = lissom.compile(samples.scorer(), target="sm_90")
    model.save(tmp_path / "gpu.lsm")
    assert model.device == "cuda:0"
    for attempt in (
        lambda: model.run(scorer_inputs(1)),
        lambda: lissom.load(tmp_path / "gpu.lsm"),
        lambda: lissom.InferenceSession(samples.scorer(), providers=["CUDAExecutionProvider"]),
    ):
        with pytest.raises(lissom.Error, match=r"(?i)cuda|gpu"):
            attempt()
