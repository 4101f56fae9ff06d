"""Times ResNet-50 in INT8 against fp16 on the GPU, at batch 32, having checked the outputs.

"int8" has all its layers quantised, and "mixed" leaves those in fp16 that the quantiser finds to be
the most sensitive, as in tests/zoo/test_int8.py.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

import classifier
import lissom
import torch_engines
from accuracy import HALF_ALLOWANCE, relative_error
from classifier import CASE, FLOAT_LAYERS
from cpu_engines import onnxruntime_session
from suite import Arrays

SHAPE = (32, 3, 224, 224)
ROUNDS = 9
FORMS = ("fp16", "mixed", "int8")


def calibration_images(seeded: bool) -> NDArray[Any]:
    return CASE.inputs((4, *SHAPE[1:]))["images"] if seeded else classifier.calibration_crops()


def timed_images(seeded: bool) -> NDArray[Any]:
    if seeded:
        return CASE.inputs(SHAPE)["images"]
    return classifier.held_out_crops()[::6][: SHAPE[0]].copy()


def make_models(network: nn.Module, args: argparse.Namespace) -> None:
    source = args.folder / "fp16.onnx"  # It is in fp32, and is compiled with the precision fp16.
    classifier.export(network, source)
    calibration = calibration_images(args.seeded)
    mixed = {"keep_fp32": args.keep_fp32} if args.keep_fp32 else {"keep_worst": FLOAT_LAYERS}
    for form, choice in (("mixed", mixed), ("int8", {})):
        output = args.folder / f"{form}.onnx"
        report = lissom.quantize(source, calibration, output, batch_size=4, **choice)
        floats = [layer.name for layer in report.layers if layer.why_float]
        print(f"{form} leaves {len(floats)} layers in floats: {','.join(floats)}", flush=True)


def peers_logits(network: nn.Module, inputs: Arrays, folder: Path) -> Arrays:
    """PyTorch's in fp16, and ONNX Runtime's in INT8 and in fp32."""

    def run(name: str) -> Any:
        return onnxruntime_session(folder / name, 2, exact=True).run(None, inputs)[0]

    half = torch_engines.Network(CASE, network, "cuda", "fp16").run(inputs)["logits"]
    return {
        "fp32": run("fp16.onnx"),
        "fp16": half,
        "mixed": run("mixed.onnx"),
        "int8": run("int8.onnx"),
    }


def compile_form(path: Path) -> lissom.Model:
    return lissom.compile(path, device="cuda", precision="fp16", opt_shapes={"images": SHAPE})


def prepare(args: argparse.Namespace, images: NDArray[Any]) -> None:
    """Saves each form once its error has proved to be at most a little more than its peer's."""
    for form in FORMS:
        (args.folder / f"{form}.lsm").unlink(missing_ok=True)
    network = CASE.build() if args.seeded else classifier.trained()
    make_models(network, args)
    inputs = {"images": images}
    with ThreadPoolExecutor() as pool:
        models = pool.map(compile_form, (args.folder / f"{form}.onnx" for form in FORMS))
        peers = peers_logits(network, inputs, args.folder)
    for form, model in zip(FORMS, models, strict=True):
        error = relative_error(torch_engines.run_lissom(model, inputs)["logits"], peers["fp32"])
        allowed = HALF_ALLOWANCE * relative_error(peers[form], peers["fp32"])
        print(f"{form:<6} error {error:.3g}, of at most {allowed:.3g}", flush=True)
        if not error <= allowed:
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
    images = timed_images(args.seeded)
    if args.only != "time":
        prepare(args, images)
    if args.only != "prepare":
        measure(args.folder, images)


if __name__ == "__main__":
    main()
