"""Times ResNet-50 in INT8 against fp16 on the GPU, at batch 32, having checked the outputs.

"int8" has all its layers quantised, and "mixed" leaves those in fp16 that the quantiser finds to be
the most sensitive, as in tests/zoo/test_int8.py.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

import classifier
import lissom
import torch_engines
from accuracy import HALF_ALLOWANCE, relative_error
from cpu_engines import onnxruntime_session

SHAPE = (32, 3, 224, 224)
ROUNDS = 9
FORMS = ("fp16", "mixed", "int8")


def samples(args: argparse.Namespace) -> tuple[NDArray[Any], NDArray[Any]]:
    """Those to calibrate with, and a batch of others."""
    if args.seeded:
        return classifier.CASE.inputs((54, *SHAPE[1:]))["images"], classifier.CASE.inputs(SHAPE)[
            "images"
        ]
    return classifier.calibration_crops(), classifier.held_out_crops()[::6][: SHAPE[0]].copy()


def make_models(network: nn.Module, calibration: NDArray[Any], args: argparse.Namespace) -> None:
    source = args.folder / "fp16.onnx"  # It is in fp32, and is compiled with the precision fp16.
    classifier.export(network, source)
    choices: dict[str, dict[str, Any]] = {
        "mixed": {"keep_fp32": args.keep_fp32}
        if args.keep_fp32
        else {"keep_worst": classifier.FLOAT_LAYERS},
        "int8": {},
    }
    for form, choice in choices.items():
        output = args.folder / f"{form}.onnx"
        report = lissom.quantize(source, calibration, output, batch_size=4, **choice)
        floats = [layer.name for layer in report.layers if layer.why_float]
        print(f"{form} leaves {len(floats)} layers in floats: {','.join(floats)}", flush=True)


def limits(
    network: nn.Module, images: NDArray[Any], folder: Path
) -> tuple[NDArray[Any], dict[str, float]]:
    """The logits in fp32, and the error that each form may have: a little more than its peer's."""
    inputs = {"images": images}
    peers = {
        form: onnxruntime_session(folder / f"{form}.onnx", 0, exact=True).run(None, inputs)[0]
        for form in FORMS
    }
    expected = peers["fp16"]
    peers["fp16"] = torch_engines.Network(classifier.CASE, network, "cuda", "fp16").run(inputs)[
        "logits"
    ]
    return expected, {
        form: HALF_ALLOWANCE * relative_error(peers[form], expected) for form in FORMS
    }


def prepare(args: argparse.Namespace, calibration: NDArray[Any], images: NDArray[Any]) -> None:
    network = classifier.CASE.build() if args.seeded else classifier.trained()
    make_models(network, calibration, args)
    expected, allowed = limits(network, images, args.folder)
    for form in FORMS:
        (args.folder / f"{form}.lsm").unlink(missing_ok=True)
        source = args.folder / f"{form}.onnx"
        model = lissom.compile(
            source, device="cuda", precision="fp16", opt_shapes={"images": SHAPE}
        )
        error = relative_error(
            torch_engines.run_lissom(model, {"images": images})["logits"], expected
        )
        print(f"{form:<6} error {error:.3g}, of at most {allowed[form]:.3g}", flush=True)
        if not error <= allowed[form]:
            sys.exit(f"{form} is too far from fp32")
        model.save(args.folder / f"{form}.lsm")


def measure(folder: Path, images: NDArray[Any]) -> None:
    models = {form: lissom.load(folder / f"{form}.lsm") for form in FORMS}
    runs = {form: torch_engines.bind(model, {"images": images}) for form, model in models.items()}
    rounds = [{form: torch_engines.take_turn(runs[form]) for form in FORMS} for _ in range(ROUNDS)]
    medians = {form: statistics.median(each[form] for each in rounds) for form in FORMS}
    print(f"{torch.cuda.get_device_name()}, ResNet-50, {'x'.join(map(str, SHAPE))}")
    for form, seconds in medians.items():
        print(f"{form:<6} {1e3 * seconds:6.3f} ms {medians['fp16'] / seconds:5.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/int8"), help="for the models")
    parser.add_argument(
        "--seeded", action="store_true", help="random weights and images, which need no download"
    )
    parser.add_argument("--keep-fp32", metavar="NODES", help="the layers that mixed leaves out")
    parser.add_argument("--only", choices=("prepare", "time"), help="do just one of the two")
    args = parser.parse_args()
    calibration, images = samples(args)
    if args.only != "time":
        prepare(args, calibration, images)
    if args.only != "prepare":
        measure(args.folder, images)


if __name__ == "__main__":
    main()
