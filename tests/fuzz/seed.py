"""Writes a fuzzer's first inputs and its dictionary, from the models of the tests and docs.

PYTHONPATH=build/python:tests/python:benchmarks python tests/fuzz/seed.py lir|lsm|onnx FOLDER
"""

import contextlib
import gc
import hashlib
import importlib
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import conformance
import lissom
import oracle

ROOT = Path(__file__).parents[2]
MOST_BYTES = {"lir": 8192, "lsm": 65536, "onnx": 4096}
MARKS = [
    "...",
    "//",
    "==",
    "!=",
    "<=",
    ">=",
    "%0",
    " = ",
    "{}",
    "[]",
    "()",
    "?",
    "0x",
    "-1",
    "1e38",
]
LIMITS = [2**31 - 1, 2**31, 2**32, 2**48, 2**62, 2**63 - 1, -(2**63)]


def texts() -> Iterator[str]:
    for path in [*ROOT.glob("tests/**/*.lir"), *ROOT.glob("examples/**/*.lir")]:
        yield from re.split(r"^#: .*\n", path.read_text(errors="replace"), flags=re.M)
    for path in ROOT.glob("docs/*.md"):
        yield from re.findall(r"^```\w*\n(.*?)^```", path.read_text(), flags=re.M | re.S)
    for path in [*ROOT.glob("tests/**/*.h"), *ROOT.glob("tests/**/*.cpp")]:
        yield from (text for _, text in re.findall(r'R"(\w*)\((.*?)\)\1"', path.read_text(), re.S))
    for path in ROOT.glob("tests/python/*.py"):
        yield from re.findall(r'"""(.*?)"""', path.read_text(), re.S)


def modules() -> Iterator[bytes]:
    return (text.encode() for text in texts() if re.search(r"\b(graph|kernel)\b.*[(\[]", text))


def programs() -> Iterator[bytes]:
    """Between them they use every part of the format."""
    convolutions = oracle.Case(
        "float[n, 4, a, b] x, float[4, 4, 1, 1] w", "t = Conv(x, w) y = Conv(t, w)"
    )
    product = oracle.Case("float[n, 8] x, float[8, 8] w", "y = MatMul(x, w)")
    loop = oracle.Case(
        "float[n] x",
        """count = Size(x)
        y = Loop<body = step (int64 i, bool go) => (bool more, float[?] t) {
          more = Identity(go)  t = Sin(x)
        }>(count, "")""",
    )
    unique = oracle.Case("float[n] x", "u = Unique(x)  y = NonZero(u)")
    sources: list[tuple[Path | bytes, dict[str, Any]]] = [
        (ROOT / "tests/fixtures/model.lir", {}),
        (ROOT / "tests/capi/model.lir", {"target": "x86-64,x86-64-v3"}),
        (ROOT / "tests/capi/functions.lir", {}),
        (ROOT / "tests/capi/decoder.lir", {}),
        (oracle.build(loop).SerializeToString(), {}),
        (oracle.build(unique).SerializeToString(), {}),
        (oracle.build(product).SerializeToString(), {"opt_shapes": ["x:1x8", "x:999x8"]}),
        (ROOT / "examples/kernels/hopper_gemm.lir", {"target": "sm_90"}),
        (oracle.build(convolutions).SerializeToString(), {"target": "adreno"}),
        (
            oracle.build(product).SerializeToString(),
            {"target": "sm_80", "offload": "cublas", "max_shapes": "x:1x8"},
        ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for source, options in sources:
            lissom.compile(source, **options).save(Path(folder, "model.lsm"))
            yield Path(folder, "model.lsm").read_bytes()


def with_constant_inputs(model: onnx.ModelProto, inputs: list[object]) -> onnx.ModelProto:
    """All inputs but the first, since operators read more of a constant than of a variable."""
    model = onnx.load_from_string(model.SerializeToString())
    for value, given in list(zip(model.graph.input, inputs, strict=False))[1:]:
        if isinstance(given, np.ndarray):
            model.graph.initializer.append(onnx.numpy_helper.from_array(given, value.name))
            model.graph.input.remove(value)
    return model


def onnx_models() -> Iterator[bytes]:
    for case in conformance.load("node"):
        if "_expanded" in case.name:
            continue
        yield conformance.with_symbolic_sizes(case.model).SerializeToString()
        yield with_constant_inputs(case.model, case.data_sets[0][0]).SerializeToString()
    for path in (ROOT / "tests/python").glob("test_*.py"):
        if "Case(" in path.read_text():
            importlib.import_module(path.stem)
    for case in [each for each in gc.get_objects() if type(each) is oracle.Case]:
        with contextlib.suppress(onnx.parser.ParseError):  # Some have blanks to be filled.
            yield oracle.build(case).SerializeToString()


def words(*layers: str) -> set[str]:
    """Whatever the layers spell as one word."""
    paths = (path for layer in layers for path in (ROOT / "src" / layer).rglob("*.*"))
    return {word for path in paths for word in re.findall(r'"([a-zA-Z]\w+)"', path.read_text())}


def main(kind: str, folder: Path) -> None:
    inputs, dictionary = {
        "lir": (modules, {*MARKS, *map(str, LIMITS), *words("base", "kernel", "graph", "text")}),
        "lsm": (programs, words("runtime/external")),
        "onnx": (onnx_models, words("onnx")),
    }[kind]
    corpus = folder / f"{kind}-corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for each in inputs():
        if len(each) <= MOST_BYTES[kind]:
            (corpus / hashlib.sha1(each).hexdigest()).write_bytes(each)
    (folder / f"{kind}-dictionary").write_text("".join(f'"{w}"\n' for w in sorted(dictionary)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
