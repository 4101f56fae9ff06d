"""examples/ray_cluster.py on a local cluster, which can reach nothing but its own loopback."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
from oracle import reference_session

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))
import small_encoder  # noqa: E402

# With processes of its own too, so that none of Ray's outlives the test.
NAMESPACE = [
    "unshare",
    "--map-root-user",
    "--net",
    "--uts",
    "--pid",
    "--mount-proc",
    "--kill-child",
]
SET_UP = 'ip link set lo up && hostname localhost && "$@"'


@pytest.fixture
def isolated(tmp_path):
    """Runs Python with those arguments, and returns what it prints."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"]).returncode != 0:
        pytest.skip("this user cannot make a network namespace, and Ray must not run without one")
    # Even with its statistics off, Ray asks the clouds' metadata addresses unless it finds this.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")

    def run(*arguments):
        with tempfile.TemporaryDirectory() as short:  # The path of a socket has 107 bytes at most.
            environment = {
                "PATH": path,
                "HOME": str(tmp_path),
                "PYTHONPATH": f"{Path(lissom.__file__).parents[1]}:{EXAMPLES}",
                "LISSOM_CACHE_MB": "0",
                "RAY_TMPDIR": short,
                "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",  # A busy machine needs more than 5.
                "RAY_USAGE_STATS_ENABLED": "0",
                # Otherwise it learns its own address from the route to a public one.
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            }
            command = [*NAMESPACE, "sh", "-c", SET_UP, "sh", sys.executable, *arguments]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
            )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("-c", "import socket; print(socket.if_nameindex())") == "[(1, 'lo')]\n"
    return run


def expected_vectors(texts):
    """From ONNX Runtime, one text at a time."""
    session = reference_session(onnx.load_from_string(small_encoder.build()))
    vectors = {}
    for text in texts:
        ids = np.int64([small_encoder.tokenize(text)])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vectors[text] = session.run(None, feed)[0][0].mean(axis=0)
    return vectors


def test_the_example_runs(isolated):
    printed = isolated(EXAMPLES / "ray_cluster.py")
    assert "embedded 1000 rows" in printed and "answered 100 requests" in printed


def test_no_row_is_lost_or_repeated_when_a_worker_is_killed(isolated, tmp_path):
    isolated(Path(__file__).with_name("lose_workers.py"))
    results = json.loads((tmp_path / "results.json").read_text())
    expected = expected_vectors(results["texts"])
    for part in ("data", "serve"):
        assert (tmp_path / f"{part}.killed").exists()
        assert sorted(text for text, _ in results[part]) == sorted(results["texts"])
        for text, vector in results[part]:
            np.testing.assert_allclose(vector, expected[text], atol=1e-4, err_msg=text)
