"""Partitions models by the command, and holds their regions against other engines."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

import lissom
from oracle import feed_for, reference_session
from test_cli import succeeds


def profile_of(model, case):
    """The options for the case's three sets of sizes. An input named `shape` gets its values."""
    feeds = (feed_for(model, sizes, case.given) for sizes in case.sizes)
    return {
        f"{part}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, array if name == 'shape' else array.shape))}"
            for name, array in feed.items()
        )
        for part, feed in zip(("min", "opt", "max"), feeds, strict=True)
    }


def as_flags(options):
    return [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]


def partition(model, folder, *flags, library="tensorrt"):
    """What `lissom inspect` says. Each region also gets the `path` of its ONNX file."""
    folder.mkdir(exist_ok=True)
    if not isinstance(model, Path):
        onnx.save(model, folder / "model.onnx")
        model = folder / "model.onnx"
    report = succeeds(
        "inspect", model, "--offload", library, "--save-regions", folder, "--json", *flags
    )
    for number, region in enumerate(report["regions"]):
        region["path"] = str(folder / f"region{number}.onnx")
    return report


def run_region(region, feed):
    """In ONNX Runtime, for a region whose inputs are all in the feed."""
    model = onnx.load(region["path"])
    onnx.checker.check_model(model, full_check=True)
    given = {value.name: feed[value.name] for value in model.graph.input}
    outputs = reference_session(model).run(None, given)
    return {port["name"]: array for port, array in zip(region["outputs"], outputs, strict=True)}


def assert_same_answer(got, model, feed, tolerance):
    expected = reference_session(model).run(None, feed)
    for value, wanted in zip(model.graph.output, expected, strict=True):
        limit = tolerance * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            got[value.name], wanted, rtol=0, atol=limit, strict=True, err_msg=value.name
        )


def assert_runs_offloaded(model, feed, calls, **options):
    """The whole model, with so many calls of the stand-in for TensorRT."""
    compiled = lissom.compile(model.SerializeToString(), offload="tensorrt", **options)
    assert_same_answer(compiled.run(feed), model, feed, 1e-5)
    assert compiled.statistics().library_calls == calls


def build_with_rtx(regions):
    """The errors of the regions that do not build, by their paths."""
    jobs = json.dumps([(region["path"], region) for region in regions])
    command = [sys.executable, Path(__file__).with_name("rtx_builder.py")]
    done = subprocess.run(command, input=jobs, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    results = zip(regions, json.loads(done.stdout), strict=True)
    return {region["path"]: result for region, result in results if not isinstance(result, int)}
