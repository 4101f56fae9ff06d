"""On the benchmark suite, the arena is little larger than the tensors that are alive at once."""

import pytest

from export import export
from suite import CASES
from test_cli import succeeds
from test_stages import FOLDER

MOST_WASTE = 1.15


@pytest.mark.parametrize(("target", "precision"), [("x86-64-v3", "fp32"), ("sm_90", "fp16")])
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.in_suite])
def test_the_arena_is_tight(name, target, precision, tmp_path):
    case, path, compiled = CASES[name], FOLDER / f"{name}.onnx", tmp_path / "model.lsm"
    export(case, "dynamo", path)
    succeeds("compile", path, "--target", target, "--precision", precision, "-o", compiled)
    for shape in case.shapes:
        arrays = case.inputs(shape).items()
        shapes = ",".join(f"{key}:{'x'.join(map(str, array.shape))}" for key, array in arrays)
        (program,) = succeeds("inspect", compiled, "--shapes", shapes, "--json")["programs"]
        assert 0 < program["live_bytes"] <= program["arena_bytes"], shapes
        assert program["arena_bytes"] <= MOST_WASTE * program["live_bytes"], shapes
    compiled.unlink()  # It is large, and pytest would keep it.
