"""Embeds sentences on a Ray cluster: a table of them with Ray Data, then singly with Ray Serve.

It joins the cluster that RAY_ADDRESS names, or starts one on this machine.
"""

from __future__ import annotations

import argparse
import json
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request

import lissom
import small_encoder

ADDRESS = "http://127.0.0.1:8000"  # Where Ray Serve listens by default.
BATCH = 32
ATTEMPTS = 5

Array = NDArray[Any]


class Encoder:
    """Each worker has one. The model arrives pickled, so no worker compiles anything."""

    def __init__(self, model: lissom.Model) -> None:
        self.model = model

    def embed(self, texts: Sequence[str]) -> Array:
        """A batch is padded only to its own longest text."""
        tokens = [small_encoder.tokenize(text) or [0] for text in texts]
        lengths = np.array([len(row) for row in tokens])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        feed = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
        }
        states = self.model.run(feed)["last_hidden_state"]
        return np.asarray(states.mean(axis=1, where=mask[..., None]))

    def __call__(self, rows: dict[str, Array]) -> dict[str, Array]:
        return rows | {"vector": self.embed(rows["text"].tolist())}


def embed_table(
    encoder: type[Encoder], model: lissom.Model, table: ray.data.Dataset, workers: int
) -> ray.data.Dataset:
    """Adds the column "vector". Ray restarts a worker that dies, and repeats its batches."""
    return table.map_batches(
        encoder,
        fn_constructor_args=(model,),
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
    )


class Service:
    def __init__(self, encoder: type[Encoder], model: lissom.Model) -> None:
        self.encoder = encoder(model)

    async def __call__(self, request: Request) -> Any:
        return await self.embed((await request.body()).decode())

    @serve.batch(max_batch_size=BATCH, batch_wait_timeout_s=0.002)  # type: ignore[untyped-decorator]
    async def embed(self, texts: list[str]) -> list[Any]:
        return list(self.encoder.embed(texts).tolist())


def start_service(encoder: type[Encoder], model: lissom.Model, workers: int) -> None:
    deployment = serve.deployment(num_replicas=workers, max_ongoing_requests=2 * BATCH)(Service)
    serve.run(deployment.bind(encoder, model))


def ask(text: str, attempts: int = ATTEMPTS) -> Any:
    """Ray Serve replaces a worker that dies, but fails the requests that it held."""
    try:
        with urllib.request.urlopen(ADDRESS, text.encode(), timeout=120) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        if error.code < 500 or attempts == 1:
            raise
    time.sleep(0.5)
    return ask(text, attempts - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="each takes one core")
    workers = parser.parse_args().workers

    # For any server, since the workers' CPUs may differ from this one.
    model = lissom.compile(small_encoder.build(), target="x86-64-v3", threads=1)
    ray.init(include_dashboard=False, runtime_env={"py_modules": [small_encoder.__file__]})

    texts = [f"sentence {number}" + " and more" * (number % 7) for number in range(1000)]
    table = ray.data.from_items([{"text": text} for text in texts], override_num_blocks=16)
    rows = embed_table(Encoder, model, table, workers).take_all()
    print(f"Ray Data embedded {len(rows)} rows.")

    start_service(Encoder, model, workers)
    asked = rows[:100]
    with ThreadPoolExecutor(8) as callers:
        replies = list(callers.map(ask, [row["text"] for row in asked]))
    np.testing.assert_allclose(replies, [row["vector"] for row in asked], atol=1e-4)
    print(f"Ray Serve answered {len(replies)} requests with the same vectors.")
    serve.shutdown()


if __name__ == "__main__":
    main()
