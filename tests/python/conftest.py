import os

import pytest

import lissom
from tensorrt_double import double, library  # noqa: F401 (fixtures)

# Fills working memory and outputs with NaN before each run, so that what is never written shows.
os.environ.setdefault("LISSOM_POISON", "1")
os.environ.setdefault("LISSOM_VERIFY_PASSES", "1")
os.environ["LISSOM_CACHE_MB"] = "0"  # The user's cache is neither read nor filled.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

HAS_GPU = any(device.id.startswith("cuda") for device in lissom.devices())
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    """Each device in turn, as the `device` option spells it."""
    return request.param
