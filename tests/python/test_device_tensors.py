"""PyTorch's tensors in and out, through DLPack."""

import gc

import pytest

import lissom
import samples
from conftest import needs_gpu
from samples import check_scorer, scorer_inputs

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

LONG_ENOUGH_TO_BE_OVERTAKEN = 100_000_000  # Cycles.


@pytest.fixture(scope="module")
def model():
    return lissom.compile(samples.scorer(), device="cuda")


def on_gpu(arrays):
    return {name: torch.from_numpy(x).cuda() for name, x in arrays.items()}


def on_host(outputs):
    return {name: torch.from_dlpack(x).cpu().numpy() for name, x in outputs.items()}


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_host_tensors_give_numpy_arrays(device):
    inputs = scorer_inputs(4)
    tensors = {name: torch.from_numpy(x) for name, x in inputs.items()}
    tensors["x"] = tensors["x"].T.contiguous().T
    check_scorer(lissom.compile(samples.scorer(), device=device).run(tensors), inputs)


@needs_gpu
def test_outputs_are_shared_and_survive_later_runs(model):
    runs = [model.run(on_gpu(scorer_inputs(9, seed))) for seed in range(6)]
    scores = runs[0]["scores"]
    assert isinstance(scores, lissom.DeviceTensor) and scores.shape == (9, 7)
    assert torch.from_dlpack(scores).data_ptr() == torch.from_dlpack(scores.__dlpack__()).data_ptr()

    tensors = [{name: torch.from_dlpack(x) for name, x in run.items()} for run in runs]
    del runs, scores
    gc.collect()
    model.run(on_gpu(scorer_inputs(9, seed=99)))
    for seed, outputs in enumerate(tensors):
        check_scorer(on_host(outputs), scorer_inputs(9, seed))


@needs_gpu
def test_an_output_is_an_input_beside_a_host_array(model):
    inputs = scorer_inputs(5)
    first = model.run(on_gpu(inputs))
    second = model.run({"ids": inputs["ids"], "x": first["mixed"]})
    check_scorer(on_host(second), inputs | {"x": on_host(first)["mixed"]})


@needs_gpu
@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack], ids=["table", "method"])
@pytest.mark.parametrize("own_stream", [False, True])
def test_streams_wait_for_each_other(model, wrap, own_stream):
    inputs = scorer_inputs(33)
    tensors = on_gpu(inputs)
    late = torch.zeros_like(tensors["x"])
    producer, runner, consumer = (torch.cuda.Stream() for _ in range(3))
    stream = runner.cuda_stream if own_stream else None
    for _ in range(3):  # So that nothing below has to allocate or capture, and thereby wait.
        on_host(model.run(tensors | {"x": late}, stream=stream))
    torch.cuda.synchronize()

    with torch.cuda.stream(producer):
        torch.cuda._sleep(LONG_ENOUGH_TO_BE_OVERTAKEN)
        late.copy_(tensors["x"])
        outputs = model.run({"ids": wrap(tensors["ids"]), "x": wrap(late)}, stream=stream)
    with torch.cuda.stream(consumer):
        check_scorer(on_host(outputs), inputs)


@needs_gpu
def test_outputs_into_the_callers_tensors(model):
    for seed in range(4):
        out = {"scores": torch.empty(6, 7).cuda(), "mixed": torch.empty(31).cuda()[1:].view(6, 5)}
        model.run(on_gpu(scorer_inputs(6, seed)), out=out)
        check_scorer({name: x.cpu().numpy() for name, x in out.items()}, scorer_inputs(6, seed))


@needs_gpu
def test_a_queued_run_reports_a_bad_index_later(model):
    model.run(on_gpu(samples.BAD_INPUTS["index"][0]))
    with pytest.raises(lissom.Error, match="index"):
        model.synchronize()


@needs_gpu
def test_tensors_that_cannot_be_used_are_refused(model):
    tensors = on_gpu(scorer_inputs(4))
    with pytest.raises(lissom.Error, match=r'"x".*contiguous'):
        model.run(tensors | {"x": tensors["x"].T.contiguous().T})
    with pytest.raises(lissom.Error, match=r'"ids".*on cuda:0.*on cpu'):
        lissom.compile(samples.scorer()).run(tensors)


@needs_gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_the_callers_buffers_are_written_in_the_streams_order(model, own_stream):
    inputs = scorer_inputs(33)
    tensors = on_gpu(inputs)
    out = {"scores": torch.empty(33, 7).cuda(), "mixed": torch.empty(33, 5).cuda()}
    producer, runner = torch.cuda.Stream(), torch.cuda.Stream()
    stream = runner if own_stream else producer
    for _ in range(3):
        model.run(tensors, out=out, stream=stream.cuda_stream)
    torch.cuda.synchronize()

    with torch.cuda.stream(producer):
        torch.cuda._sleep(LONG_ENOUGH_TO_BE_OVERTAKEN)
        out["scores"].zero_()
        model.run(tensors, out=out, stream=runner.cuda_stream if own_stream else None)
    assert not stream.query(), "the call waited, or its work is on another stream"
    stream.synchronize()
    producer.synchronize()
    check_scorer({name: x.cpu().numpy() for name, x in out.items()}, inputs)
