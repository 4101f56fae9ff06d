"""The node tests and the random graphs through OpenCL, with buffers and with textures.

A driver takes long to compile, so only one in LISSOM_OPENCL_EVERY of them runs.
"""

import os

import pytest

import conformance
import test_random_graphs
from opencl import DEVICE, TARGETS, needs_opencl
from test_conformance import FAILURES, NODES

pytestmark = needs_opencl

EVERY = int(os.environ.get("LISSOM_OPENCL_EVERY", "250"))
# Textures need constant channels, so the cases with symbolic sizes would have none.
WAYS = [("fixed", "adreno"), ("symbolic", "opencl")]


@pytest.mark.parametrize(("mode", "target"), WAYS)
@pytest.mark.parametrize("name", list(NODES)[::EVERY])
def test_node(name, mode, target):
    if reason := FAILURES.get((name, "gpu")) or FAILURES.get((name, mode)):
        pytest.skip(reason)
    conformance.check(NODES[name], DEVICE, symbolic=mode == "symbolic", target=target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", test_random_graphs.SEEDS[::EVERY])
def test_random_graph(seed, target, tmp_path):
    test_random_graphs.check(seed, DEVICE, tmp_path, target=target)
