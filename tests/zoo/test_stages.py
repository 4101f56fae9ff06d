"""Each stage of each model of the benchmark suite is text that compiles.

LISSOM_SUITE may name a folder of the exported models.
"""

import os
from pathlib import Path

import numpy as np
import pytest

import lissom
from export import export
from lissom import ir
from suite import CASES

FOLDER = Path(os.environ.get("LISSOM_SUITE", "build/suite/dynamo"))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.in_suite])
def test_every_stage_parses_back_and_compiles(name, device, tmp_path):
    case, path = CASES[name], FOLDER / f"{name}.onnx"
    export(case, "dynamo", path)
    options = {"device": device, "precision": "fp32" if device == "cpu" else "fp16"}
    feed = case.inputs(case.shapes[0])
    expected = lissom.compile(path, **options).run(feed)

    module = ir.load(path)
    for stage in ("import", "simplify", "fuse", "schedule"):
        lowered = ir.lower(module, stage, **options)
        ir.save(lowered, tmp_path / "stage.lir")
        loaded = ir.load(tmp_path / "stage.lir")
        ir.assert_structural_equal(loaded, lowered)
        np.testing.assert_equal(lissom.compile(loaded, **options).run(feed), expected, stage)
    for file in tmp_path.iterdir():
        file.unlink()  # The weights are large, and pytest would keep them.
