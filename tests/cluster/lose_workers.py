"""The Ray example with workers that get killed in the middle of a batch. Run by test_ray.py.

It writes the texts and their vectors to results.json, and a file named *.killed for each death.
"""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray
from ray import serve

import lissom
import ray_cluster
import small_encoder

FOLDER = Path.cwd()
TEXTS = [f"row {number}" + " again" * (number % 11) for number in range(600)]


def dying_once(name, fatal_text):
    class Mortal(ray_cluster.Encoder):
        def embed(self, texts):
            vectors = super().embed(texts)
            grave = FOLDER / f"{name}.killed"
            if fatal_text in texts and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return vectors

    return Mortal


def main():
    model = lissom.compile(small_encoder.build(), threads=1)
    ray.init(num_cpus=2, include_dashboard=False)

    table = ray.data.from_items([{"text": text} for text in TEXTS], override_num_blocks=6)
    rows = ray_cluster.embed_table(dying_once("data", TEXTS[370]), model, table, 2).take_all()

    ray_cluster.start_service(dying_once("serve", TEXTS[90]), model, 2)
    with ThreadPoolExecutor(8) as callers:
        replies = list(callers.map(ray_cluster.ask, TEXTS))
    serve.shutdown()

    results = {
        "texts": TEXTS,
        "data": [(row["text"], row["vector"].tolist()) for row in rows],
        "serve": list(zip(TEXTS, replies, strict=True)),
    }
    (FOLDER / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
