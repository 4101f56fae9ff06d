"""The onnx package's own tests, at its own tolerances."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import conformance
import lissom

HERE = Path(__file__).parent
DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def read_failures():
    """Why each listed case fails, by its name and by whether its sizes are symbolic."""
    failures = {}
    for paragraph in (HERE / "node_test_failures.txt").read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line[2:] for line in lines if line.startswith("# "))
        for name, *modes in (line.split() for line in lines if not line.startswith("#")):
            failures |= {(name, mode): reason for mode in modes or MODES}
    return failures


MODES = ["fixed", "symbolic"]
FAILURES = read_failures()
NODES = {case.name[5:]: case for case in conformance.load("node") if conformance.is_standard(case)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", NODES)
def test_node(name, mode, device):
    if device != "cpu" and (reason := FAILURES.get((name, "gpu")) or FAILURES.get((name, mode))):
        pytest.skip(reason)
    if (name, mode) not in FAILURES:
        conformance.check(NODES[name], device, symbolic=mode == "symbolic")
        return
    with pytest.raises((AssertionError, lissom.Error)):
        conformance.check(NODES[name], device, symbolic=mode == "symbolic")


def test_the_list_of_failures_names_only_cases_that_exist():
    assert {name for name, _ in FAILURES} <= set(NODES)


SIMPLE = [path.name for path in sorted(DATA.glob("simple/*")) if "gradient" not in path.name]


@pytest.mark.parametrize("name", SIMPLE)
def test_simple_model(name, device):
    conformance.check(conformance.from_folder(DATA / "simple" / name), device)


@pytest.mark.parametrize("name", [path.stem for path in sorted(DATA.glob("light/*.onnx"))])
def test_light_model(name, device):
    model = lissom.compile(DATA / "light" / f"{name}.onnx", device=device)
    (port,) = model.inputs
    ramp = np.linspace(0, 1, np.prod(port.shape), endpoint=False, dtype=np.float32)
    (actual,) = model.run({port.name: ramp.reshape(port.shape)}).values()
    expected = conformance.as_value(onnx.load_tensor(DATA / "light" / f"{name}_output_0.pb"))
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-7, strict=True)
