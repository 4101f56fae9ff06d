"""What is compared: each row is one model at one shape, in one or more builds."""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from suite import CASES, IN_SUITE, Case, Shape

OURS = "lissom"


@dataclass(frozen=True)
class Build:
    """One compiled file. Rows that have equal builds share it."""

    model: str
    precision: str
    hint: Shape
    quantized: str | None = None  # The form of the INT8 model that it is made from.
    tune: int = 0
    offload: str | None = None

    @property
    def name(self) -> str:
        hint = "x".join(map(str, self.hint))
        parts = (self.model, self.quantized or self.precision, hint, "tuned" if self.tune else "")
        return "-".join(filter(None, (*parts, self.offload)))


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    timed: tuple[Shape, ...]  # Several are run one after another, as a stream.
    checked: tuple[Shape, ...]
    builds: dict[str, Build]  # By the engine's name. The peers run the same model as OURS.

    @property
    def case(self) -> Case:
        return CASES[self.builds[OURS].model]


def _usual(model: str, args: Namespace) -> Build:
    return Build(model, args.precision[0], CASES[model].shapes[0])


def _at(group: str, build: Build, shape: Shape) -> Row:
    name = f"{build.model} {'x'.join(map(str, shape))}"
    return Row(group, name, (shape,), (shape,), {OURS: build})


def _at_batch_1(group: str, name: str, builds: dict[str, Build]) -> Row:
    shapes = CASES[builds[OURS].model].shapes
    return Row(group, name, shapes[:1], shapes, builds)


def _suite(args: Namespace) -> Iterator[Row]:
    for name in IN_SUITE:
        builds = {OURS: _usual(name, args)}
        if args.tune:
            builds[f"{OURS} tuned"] = replace(builds[OURS], tune=args.tune)
        for precision in args.precision[1:]:
            builds[f"{OURS} {precision}"] = replace(builds[OURS], precision=precision)
        yield _at_batch_1("suite", name, builds)


def _other_models(args: Namespace) -> Iterator[Row]:
    for name, case in CASES.items():
        if not case.in_suite and not case.published:
            yield _at_batch_1("other-models", name, {OURS: _usual(name, args)})


def _voice(args: Namespace) -> Iterator[Row]:
    yield _at_batch_1("voice", "piper", {OURS: _usual("piper", args)})


def _batch_32(args: Namespace) -> Iterator[Row]:
    for name in ("resnet50", "yolo11n-seg", "bert-base", "vit-b"):
        shape = (32, *CASES[name].shapes[0][1:])
        yield _at("batch-32", replace(_usual(name, args), hint=shape), shape)


def _other_shapes(args: Namespace) -> Iterator[Row]:
    """The files of the suite, at shapes that their hints did not name."""
    shapes: dict[str, list[Shape]] = {
        "mobilenetv3": [(8, 3, 224, 224)],
        "minilm": [(1, 77), (1, 200)],
        "resnet50": [(3, 3, 224, 224), (8, 3, 224, 224), (1, 3, 320, 416)],
        "yolo11n-seg": [(1, 3, 384, 640)],
        "bert-base": [(1, 77), (1, 200), (3, 128), (8, 128)],
        "vit-b": [(3, 3, 224, 224), (8, 3, 224, 224)],
    }
    for name, each in shapes.items():
        yield from (_at("other-shapes", _usual(name, args), shape) for shape in each)


def _short(args: Namespace) -> Iterator[Row]:
    build = _usual("minilm", args)
    yield from (_at("short", build, (1, tokens)) for tokens in (8, 16))
    lengths = np.random.default_rng(0).permutation(np.geomspace(4, 128, 24).round())
    stream = tuple((1, int(tokens)) for tokens in lengths)
    yield Row("short", "minilm mixed", stream, stream[:3], {OURS: build})


def _int8(args: Namespace) -> Iterator[Row]:
    models = {"qdq": ("resnet50", "minilm"), "dynamic": ("minilm", "bert-base")}
    for form, names in models.items():
        for name in names:
            full = replace(_usual(name, args), precision="fp32")
            builds = {OURS: replace(full, quantized=form), f"{OURS} fp32": full}
            yield _at_batch_1("int8", f"{name} {form}", builds)


def _cublas(args: Namespace) -> Iterator[Row]:
    for batch in (1, 32):
        shape = (batch, *CASES["bert-base"].shapes[0][1:])
        build = replace(_usual("bert-base", args), hint=shape)
        builds = {OURS: build, f"{OURS} cublas": replace(build, offload="cublas")}
        yield Row("cublas", f"bert-base {batch}x{shape[1]} cublas", (shape,), (shape,), builds)


# With the devices that each is for.
GROUPS: dict[str, tuple[Callable[[Namespace], Iterator[Row]], tuple[str, ...]]] = {
    "suite": (_suite, ("cpu", "cuda")),
    "batch-32": (_batch_32, ("cuda",)),
    "other-shapes": (_other_shapes, ("cuda",)),
    "cublas": (_cublas, ("cuda",)),
    "other-models": (_other_models, ("cpu", "cuda")),
    "voice": (_voice, ("cpu",)),
    "short": (_short, ("cpu",)),
    "int8": (_int8, ("cpu",)),
}


def choose(args: Namespace) -> list[Row]:
    makers = (
        make
        for group, (make, devices) in GROUPS.items()
        if args.device in devices and {group, "all"} & set(args.groups)
    )
    rows = itertools.chain.from_iterable(make(args) for make in makers)
    return [row for row in rows if row.case.name in args.models]
