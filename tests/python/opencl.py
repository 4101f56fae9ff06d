"""The OpenCL device of the tests: the first with $LISSOM_TEST_OPENCL in its name."""

import os

import numpy as np
import pytest

import lissom
from test_cli import succeeds

# PoCL would otherwise compile each kernel again, for the sizes of its first launch.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

FOUND = [
    device
    for device in lissom.devices()
    if device.id.startswith("opencl") and os.environ.get("LISSOM_TEST_OPENCL", "") in device.name
]
DEVICE = FOUND[0].id if FOUND else "opencl"
TARGETS = ["opencl", "adreno"]

needs_opencl = pytest.mark.skipif(not FOUND, reason="this machine has no OpenCL device")


def allocations(compiled, *words):
    (program,) = succeeds("inspect", compiled, *words, "--json")["programs"]
    return program["allocations"]


def timing(compiled, feed):
    """What `lissom bench` reports of runs of an .lsm file, among it the images that they used."""
    inputs = compiled.with_suffix(".npz")
    np.savez(inputs, **feed)
    return succeeds(
        "bench", compiled, "--device", DEVICE, "-i", inputs, "--seconds", "0.001", "--json"
    )
