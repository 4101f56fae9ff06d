"""Saved files outlast a failed save, and later versions of Lissom."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
import samples
from oracle import Case, build, normal
from test_cli import COMMAND, fails_in_a_line, succeeds

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("read", [lissom.load, lissom.compile], ids=["lsm", "lir"])
def test_files_of_the_first_formats_still_run(read):
    """If this fails, mend the reader. The fixtures stand for files that people have."""
    model = read(FIXTURES / ("model.lsm" if read is lissom.load else "model.lir"))
    x = np.arange(10, dtype=np.float32).reshape(5, 2)
    product = x @ [[1, 2, 3], [4, 5, 6]]
    np.testing.assert_array_equal(model.run({"x": x, "rows": [4, 1]})["y"], product[[1, 4]])
    np.testing.assert_array_equal(model.run({"x": x, "rows": [3]})["y"], 2 * product[[3]])


def test_a_decoder_of_the_first_format_still_runs():
    """It is tests/capi/decoder.lir with a sine of the totals, and has two plans."""
    model = lissom.load(FIXTURES / "decoder.lsm")
    state = model.new_state()
    seen = np.zeros((2, 1), np.float32)
    for tokens in (300, 1, 2):
        new = np.linspace(-1, 1.01, 2 * tokens, dtype=np.float32).reshape(tokens, 2).T
        seen += new.sum(axis=1, keepdims=True)
        totals = model.run({"new": new}, state=state)["totals"]
        np.testing.assert_allclose(totals, np.sin(seen + new), atol=1e-4)


def test_a_newer_file_is_refused_by_name(tmp_path):
    line = fails_in_a_line("inspect", FIXTURES / "newer.lsm")
    assert "newer.lsm: the file has format version 1000, and this Lissom reads version" in line
    (tmp_path / "newer.lir").write_text("lissom 1000\n")
    line = fails_in_a_line("inspect", tmp_path / "newer.lir")
    assert "newer.lir:1:8: the text has format version 1000" in line


def write_model(value, length):
    """Its text is long if its weights are short, so that either may be the first not to fit."""
    steps = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(40 if length < 100 else 1))
    last = steps.split()[-3]
    model = samples.from_text(f"g (float[1] x) => (y) {{ v0 = Add(x, w) {steps} y = Abs({last}) }}")
    weights = np.arange(length, dtype=np.float32) + value
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "model.onnx")


def contents():
    return {path.name: path.read_bytes() for path in Path().glob("saved*")}


def with_little_room(ending, *command):
    """A limit on the size of files kills the process in the middle of a write, or fails that."""

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if ending == "killed" else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))

    return subprocess.run(command, preexec_fn=limit_files, capture_output=True, timeout=60)


@pytest.mark.parametrize("ending", ["killed", "full"])
@pytest.mark.parametrize(
    ("words", "length"),
    [
        (["compile", "-o", "saved.lsm"], 1000),
        (["run", "--shapes", "x:1", "-o", "saved.npz"], 1000),
        (["opt", "--stop-after", "import", "-o", "saved.lir"], 1000),
        (["opt", "--stop-after", "import", "-o", "saved.lir"], 70),
    ],
    ids=["lsm", "npz", "weights", "text"],
)
def test_a_save_that_ends_early_leaves_the_old_file(words, length, ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(1, length)
    succeeds(*words, "model.onnx")
    old = contents()
    write_model(2, length)
    done = with_little_room(ending, COMMAND, *words, "model.onnx")
    if ending == "killed":
        assert done.returncode == -signal.SIGXFSZ
        assert old.items() <= contents().items()
        assert all(name.endswith((".part", ".weights")) for name in contents().keys() - old)
    else:
        assert done.returncode == 1 and b"cannot write: File too large" in done.stderr
        assert done.stderr.startswith(b"lissom: error: saved.")
        assert contents() == old
    succeeds(*words, "model.onnx")
    assert not old.items() <= contents().items()


@pytest.mark.parametrize("ending", ["killed", "full"])
def test_a_quantiser_that_ends_early_leaves_the_old_files(ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(build(Case("float[n, 64] x, float[64, 64] w", "y = MatMul(x, w)")), "model.onnx")
    words = ["quantize", "model.onnx", "--data", "x.npy", "-o", "saved.onnx"]
    words += ["--write-table", "saved.txt"]
    np.save("x.npy", normal(4, 64))
    succeeds(*words)
    old = contents()
    np.save("x.npy", 2 * normal(4, 64))
    done = with_little_room(ending, COMMAND, *words)
    assert done.returncode == (-signal.SIGXFSZ if ending == "killed" else 1)
    assert len(old) == 2 and old.items() <= contents().items()


@pytest.mark.parametrize("ending", ["killed", "full"])
def test_a_cache_with_no_room_holds_no_part_of_an_entry(ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LISSOM_CACHE_MB", "10")
    write_model(1, 1000)
    code = "import lissom; lissom.compile('model.onnx', cache=True, cache_dir='.')"
    if ending == "killed":  # Python starts by ignoring the signal.
        code = f"import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); {code}"
    done = with_little_room(ending, sys.executable, "-Bc", code)
    assert done.returncode == (-signal.SIGXFSZ if ending == "killed" else 0)
    left = [path.suffix for path in tmp_path.glob("lissom/*.lsm*")]
    assert left == ([".part"] if ending == "killed" else [])
    lissom.compile("model.onnx", cache=True, cache_dir=".")
    (entry,) = tmp_path.glob("lissom/*.lsm")
    assert lissom.load(entry).run({"x": [0]})["y"][-1] == 1000
