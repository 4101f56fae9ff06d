import os
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_the_demo_works_without_the_hub(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, DEMO], env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr  # It compares with ONNX Runtime.
    for words in ("out of reach", "Compiled for", "similarities", "ONNX Runtime"):
        assert words in done.stdout
