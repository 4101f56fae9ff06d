"""`bench` over shapes and callers, `inspect`'s kernels and pictures, and a compile's progress."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import lissom
import offload_cases as cases
import samples
from oracle import Case, build
from test_cli import COMMAND, fails_in_a_line, succeeds

ODD_NAME = 'a"]; b -> c \\N &lt; é\n\\'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scorer.onnx").write_bytes(samples.scorer())


def saved(case):
    onnx.save(build(case) if isinstance(case, Case) else case, "model.onnx")
    return "model.onnx"


@pytest.mark.parametrize("callers", [1, 3])
def test_bench_takes_shapes_in_turn_from_several_callers(callers, device):
    words = ["bench", "scorer.onnx", f"--device={device}", f"--callers={callers}", "--seconds=0"]
    words += ["--shapes=ids:3", "--shapes=ids:20000;ids:0"]
    report = succeeds(*words, "--json")
    assert [at["inputs"]["x"] for at in report["shapes"]] == [f"f32[{n}, 5]" for n in (3, 20000, 0)]
    assert [at["runs"] for at in report["shapes"]] == [5 * callers] * 3
    assert (report["runs"], report["callers"]) == (15 * callers, callers)
    assert report["min_ms"] == min(at["min_ms"] for at in report["shapes"])
    assert report["p99_ms"] == max(at["p99_ms"] for at in report["shapes"])
    assert 0 < report["runs_per_second"] < callers * 1e3 / report["min_ms"]
    assert ("enqueue_ms" in report) == ("with_copies_ms" in report) == (device != "cpu")
    text = succeeds(*words)
    assert text.count("median") == 4 and "runs/s" in text


def test_bench_refuses_a_bad_shape_in_a_list_and_no_callers():
    assert '"y"' in fails_in_a_line("bench", "scorer.onnx", "--shapes=ids:3", "--shapes=y:3")
    assert "--callers" in fails_in_a_line("bench", "scorer.onnx", "--shapes=ids:3", "--callers=0")


def test_inspect_lists_the_kernels_that_run():
    (program,) = succeeds("inspect", "scorer.onnx", "--shapes=ids:9", "--json")["programs"]
    ran = succeeds("profile", "scorer.onnx", "--shapes=ids:9", "--repeats=1", "--json")["launches"]
    listed = [(step["kernel"], step["nodes"]) for step in program["launches"]]
    assert listed == [(launch["kernel"], launch["nodes"]) for launch in ran]
    assert all(isinstance(count, int) for step in program["launches"] for count in step["grid"])
    assert re.search(
        r"launch +matmul\w+ .*product", succeeds("inspect", "scorer.onnx", "--kernels")
    )


@pytest.mark.usefixtures("double")
def test_inspect_tells_a_library_from_its_fallback():
    words = ["inspect", "scorer.onnx", "--offload=tensorrt", "--kernels", "--json"]
    first, *others = succeeds(*words)["programs"][0]["launches"]
    assert (first["kernel"], first["is_fallback"]) == ("tensorrt", False)
    assert others and all(step["is_fallback"] for step in others)


def picture(*words):
    """The text, and its arrows between the first lines of boxes, less the numbers of kernels."""
    text = succeeds("inspect", *words, "--dot=-")
    labels = re.findall(r'(n\d+) \[label=("(?:[^"\\]|\\.)*"), shape', text)
    boxes = {box: re.sub(r"_\d+$", "", json.loads(label).split("\n")[0]) for box, label in labels}
    return text, sorted((boxes[a], boxes[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", text))


def test_a_picture_follows_the_data():
    text, arrows = picture("scorer.onnx")
    assert arrows == [
        ("ids", "map"),
        ("map", "matmul"),
        ("map", "mixed"),
        ("matmul", "scores"),
        ("x", "map"),
    ]
    assert 'label="f32[n, 7]"' in text
    succeeds("inspect", "scorer.onnx", "--dot=graph.dot")
    assert Path("graph.dot").read_text() == text


def test_a_picture_frames_regions_and_bodies_with_no_library_or_device():
    text, arrows = picture(saved(cases.IN_A_LOOP), "--offload=tensorrt", "--device=cuda")
    assert re.search(r'label="loop";\s+subgraph cluster1 {\s+label="region 0: tensorrt"', text)
    assert {("x", "loop"), ("loop", "matmul"), ("matmul", "y")} <= set(arrows)


def test_a_compiled_file_has_no_picture():
    lissom.compile("scorer.onnx").save("scorer.lsm")
    assert "holds no IR" in fails_in_a_line("inspect", "scorer.lsm", "--dot=-")


def test_graphviz_shows_any_name_as_it_is():
    model = build(Case("float[n] x", "y = Relu(x)"))
    model.graph.input[0].name = model.graph.node[0].input[0] = ODD_NAME
    model.graph.node[0].name = "long" * 9000
    text = succeeds("inspect", saved(model), "--dot=-")
    done = subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    boxes = json.loads(done.stdout)["objects"]
    shown = [step["text"] for step in boxes[0]["_ldraw_"] if step["op"] == "T"]
    assert len(boxes) == 3 and shown == ODD_NAME.split("\n")


@contextlib.contextmanager
def on_a_terminal(*command):
    """The process, and the terminal that is its standard error."""
    ours, theirs = pty.openpty()
    with (
        os.fdopen(ours, "rb", buffering=0) as terminal,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, text=True) as process,
    ):
        os.close(theirs)
        try:
            yield process, terminal
        finally:
            process.kill()


def read_until(terminal, wanted=None):
    shown = ""
    with contextlib.suppress(OSError):  # The process has ended.
        while not (wanted and wanted in shown) and (more := terminal.read(4096)):
            shown += more.decode()
    return shown


def slow_to_compile():
    widths = range(200, 400)
    weights = ", ".join(f"float[8, {width}] w{width}" for width in widths)
    body = "  ".join(f"h{i} = Add(x, {{{i}.0}})  y{i} = MatMul(h{i}, w{i})" for i in widths)
    return saved(Case(f"float[n, 8] x, {weights}", body))


def test_a_terminal_is_shown_the_progress_and_left_clean():
    with on_a_terminal(COMMAND, "compile", "scorer.onnx", "-o", "m.lsm") as (process, terminal):
        *lines, wiped, rest = read_until(terminal).split("\r")
        assert process.wait() == 0
    assert lines[0] == "lissom: reading" and "lissom: compiling kernels 0/2" in lines
    assert wiped.isspace() and rest == ""


def test_ctrl_c_ends_the_command_and_leaves_no_file():
    with on_a_terminal(COMMAND, "compile", slow_to_compile(), "-o", "m.lsm") as (process, terminal):
        read_until(terminal, "compiling kernels")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "scorer.onnx"]


def test_ctrl_c_stops_a_compile_in_python_which_then_goes_on():
    script = f"""if True:
        import lissom
        try:
            lissom.compile({slow_to_compile()!r})
        except KeyboardInterrupt:
            print(len(lissom.compile("scorer.onnx").outputs))"""
    with on_a_terminal(sys.executable, "-c", script) as (process, terminal):
        shown = read_until(terminal, "compiling kernels")
        process.send_signal(signal.SIGINT)
        shown += read_until(terminal)
        assert (process.stdout.read(), process.wait()) == ("2\n", 0)
    counts = [(int(done), int(of)) for done, of in re.findall(r"kernels (\d+)/(\d\d+)", shown)]
    assert counts and all(done < of / 2 for done, of in counts)
