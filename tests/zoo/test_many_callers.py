"""What tests/stress does, with tensors that stay on the GPU and a stream for each thread."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lissom

MODEL = Path(__file__).parents[1] / "stress" / "model.lir"
THREADS, ROUNDS, CALLS = 8, 5, 10_000


def test_queued_calls_are_right_and_the_gpus_memory_stays_flat(device):
    if device == "cpu":
        pytest.skip("this machine has no NVIDIA GPU")
    torch = pytest.importorskip("torch", reason="PyTorch makes the arrays on the GPU")
    model = lissom.compile(MODEL, device="cuda")
    rng = np.random.default_rng(0)
    table = torch.tensor(rng.uniform(-1, 1, (50, 32)))
    cases = []
    for batch, cached, tokens in rng.integers([1, 0, 1], [5, 40, 40], (300, 3)):
        ids = torch.tensor(rng.integers(50, size=(batch, cached + tokens)))
        rows = table[ids]
        expected = (rows[:, cached:] @ rows.mT / 4).softmax(-1) @ rows
        feed = {"ids": ids[:, cached:], "table": table.float(), "past": rows[:, :cached].float()}
        cases.append(({name: x.cuda().contiguous() for name, x in feed.items()}, expected.numpy()))
    torch.cuda.synchronize()
    streams = [torch.cuda.Stream() for _ in range(THREADS)]

    def call(stream, picks):
        with torch.cuda.stream(stream):
            results = [torch.from_dlpack(model.run(cases[i][0])["y"]) for i in picks]
            for i, y in zip(picks, results, strict=True):
                assert np.abs(y.cpu().numpy() - cases[i][1]).max() < 2e-5

    free = []
    with ThreadPoolExecutor(THREADS) as pool:
        for picks in rng.integers(len(cases), size=(ROUNDS, THREADS, CALLS // ROUNDS // THREADS)):
            list(pool.map(call, streams, picks))
            free.append(torch.cuda.mem_get_info()[0] >> 20)
    print(f"free MiB after each round: {free}")
    assert model.statistics().runs == CALLS
    assert free[1] - free[-1] <= 64
