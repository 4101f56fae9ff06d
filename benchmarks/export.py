"""Exports the models that are not there yet to ONNX files with symbolic sizes."""

from __future__ import annotations

import argparse
import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from suite import CASES, Case

EXPORTERS = ("dynamo", "legacy")


def _dynamo_options(case: Case, inputs: list[str]) -> dict[str, Any]:
    from torch.export import Dim

    sizes = {axis: Dim(name) for axis, name in case.axes.items()}
    if case.size_step > 1:
        sizes |= {axis: case.size_step * Dim(name[0]) for axis, name in case.axes.items() if axis}
    return {"dynamo": True, "external_data": False, "dynamic_shapes": tuple(sizes for _ in inputs)}


def _legacy_options(case: Case, inputs: list[str]) -> dict[str, Any]:
    return {"dynamo": False, "opset_version": 17, "dynamic_axes": dict.fromkeys(inputs, case.axes)}


def _trace(case: Case, exporter: str, path: Path) -> None:
    import torch

    # A network of its own, since tracing leaves fake tensors in whatever a network caches.
    network = case.build()
    # Not the timed shape: an exporter takes a batch of 1 for a constant.
    inputs = case.inputs(case.shapes[1])
    options = (_dynamo_options if exporter == "dynamo" else _legacy_options)(case, list(inputs))
    torch.onnx.export(
        network,
        tuple(torch.from_numpy(array) for array in inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=list(case.outputs),
        verbose=False,
        **options,
    )


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        draft.replace(path)


def export(case: Case, exporter: str, path: Path) -> None:
    """Does nothing if the file is there."""
    if path.exists():
        return
    with drafting(path) as draft:
        if case.published:
            from huggingface_hub import hf_hub_download

            shutil.copyfile(hf_hub_download(*case.published), draft)
        else:
            _trace(case, exporter, draft)


def model_path(folder: Path, exporter: str, case: Case) -> Path:
    return folder / exporter / f"{case.name}.onnx"


def exported(folder: Path, case: Case, exporter: str = "dynamo") -> Path:
    """The model's file, which is made if it is not there."""
    path = model_path(folder, exporter, case)
    export(case, exporter, path)
    return path


def add_suite_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--suite", type=Path, default=Path("build/suite"), help="folder of the exported models"
    )
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    parser.add_argument("--exporter", nargs="+", choices=EXPORTERS, default=["dynamo"])
    args = parser.parse_args()
    for name in args.models:
        for exporter in args.exporter:
            print(exported(args.suite, CASES[name], exporter), flush=True)


if __name__ == "__main__":
    main()
