"""The models of the benchmark suite. LISSOM_SUITE may name a folder of their exports."""

import os
from pathlib import Path

import pytest

from export import export
from suite import CASES

FOLDER = Path(os.environ.get("LISSOM_SUITE", "build/suite/dynamo"))

each_model = pytest.mark.parametrize(
    "case", [pytest.param(case, id=name) for name, case in CASES.items() if case.in_suite]
)


def file_of(case):
    export(case, "dynamo", FOLDER / f"{case.name}.onnx")
    return FOLDER / f"{case.name}.onnx"


def bounds_of(case):
    """Each input's min, opt and max shape, which hold all of the case's."""
    shapes = [case.input_shapes(shape) for shape in case.shapes]
    bounds = {}
    for name, likely in shapes[0].items():
        axes = list(zip(*(each[name] for each in shapes), strict=True))
        bounds[name] = [list(map(min, axes)), list(likely), list(map(max, axes))]
    return bounds


def options_for(bounds):
    return {
        f"{part}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, three[i]))}" for name, three in bounds.items()
        )
        for i, part in enumerate(("min", "opt", "max"))
    }
