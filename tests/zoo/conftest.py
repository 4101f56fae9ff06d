import os

import pytest

import lissom

os.environ["LISSOM_CACHE_MB"] = "0"  # The user's cache is neither read nor filled.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("YOLO_OFFLINE", "true")


@pytest.fixture
def device():
    """The NVIDIA GPU, if there is one."""
    return next((one.id for one in lissom.devices() if one.id.startswith("cuda")), "cpu")
