"""Models whose names are code, or that are far larger than their files."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
import opencl
from lissom import ir
from test_cli import fails_in_a_line, succeeds

# It ends a string, a comment and a line in each language that Lissom writes.
NAME = "HOSTILE\"'\\ */ {} %s }; <b>|\n#error é\\"
FEED = {NAME + "x": np.ones((3, 8), np.float32), NAME + "i": np.array([2, 0])}
HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'


@pytest.fixture
def named(tmp_path):
    """A file in which each name is NAME and a letter. Metadata need not even be UTF-8."""
    model = onnx.parser.parse_model(f"""{HEADER}
        g (float[n, 8] x, int64[k] i) => (float[k, 8] y) <float[8, 8] w = {{{"1, " * 63}1}}> {{
          [a] p = MatMul(x, w)  [b] s = Softmax(p)  [c] y = Gather(s, i)
        }}""")
    graph = model.graph
    for part in [graph, *graph.input, *graph.output, *graph.initializer, *graph.node]:
        part.name = NAME + part.name
    for node in graph.node:
        node.input[:] = [NAME + name for name in node.input]
        node.output[:] = [NAME + name for name in node.output]
    for value in graph.input:
        size = value.type.tensor_type.shape.dim[0]
        size.dim_param = NAME + size.dim_param
    model.metadata_props.add(key=NAME, value="bytes")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"bytes", b'\xff\0\xfe"\\'))
    np.savez(tmp_path / "in.npz", **FEED)
    return tmp_path / "m.onnx"


def test_names_are_only_names(named, device):
    (y,) = lissom.compile(named, device=device).run(FEED).items()
    assert y[0] == NAME + "y"
    np.testing.assert_allclose(y[1], np.full((2, 8), 1 / 8), rtol=1e-6)


@pytest.mark.parametrize("target", ["x86-64", "sm_80", *opencl.TARGETS])
def test_no_name_reaches_a_kernel(named, target):
    """The emitters are given these kernels and nothing else."""
    text = ir.print(ir.lower(ir.load(named), target=target))
    graph, kernels = text.split("\nkernel ", 1)
    assert "HOSTILE" in graph and "HOSTILE" not in kernels
    succeeds("compile", named, "--target", target, "-o", named.with_suffix(".lsm"))


@pytest.mark.parametrize("name", [NAME, "float", "max", "__syncthreads", "7"])
def test_a_written_kernel_may_have_any_names_after_fusion(name, device, tmp_path):
    word = '"' + "".join(f"\\x{byte:02x}" for byte in name.encode()) + '"'
    text = f"""graph main(%x: i32[n]) {{
          %y = alloc() type=i32 shape=[n]
          call(%y) kernel={word} sizes=[n]
          return %y
        }}
        kernel {word}[{word}](output y: i32[{word}]) {{
          grid i < {word}
          thread t < 1
          y[i] = size<i32>({word})
        }}"""
    ir.save(ir.parse(text), tmp_path / "m.lir")
    if device == "cpu":
        succeeds("compile", tmp_path / "m.lir", "--target", "sm_80", "-o", tmp_path / "m.lsm")
    else:
        outputs = lissom.compile(tmp_path / "m.lir", device=device).run({"x": [0, 0]})
        assert outputs["y"].tolist() == [2, 2]


def strings_in(value):
    if isinstance(value, dict):
        return strings_in([*value, *value.values()])
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize("command", ["inspect", "check", "profile"])
def test_json_holds_names_as_strings(named, command):
    inputs = [] if command == "inspect" else ["-i", named.with_name("in.npz")]
    brief = ["--repeats=1"] if command == "profile" else []
    report = succeeds(command, named, *inputs, *brief, "--json")
    assert any(NAME in text for text in strings_in(report))


def test_a_trace_holds_names_as_strings(named):
    trace = named.with_name("trace.json")
    succeeds("profile", named, "-i", named.with_name("in.npz"), "--repeats=1", "--trace", trace)
    assert any(NAME in text for text in strings_in(json.loads(trace.read_text())))


def test_graphviz_holds_names_as_strings(named):
    text = succeeds("inspect", named, "--dot", "-")
    outside = re.sub(r'"(?:[^"\\]|\\.)*"', "", text, flags=re.S)
    assert "HOSTILE" in text and not re.search(r'HOSTILE|error|["<]', outside)


def refusal(model, folder: Path):
    onnx.save(model, folder / "m.onnx")
    return fails_in_a_line("inspect", folder / "m.onnx")


def calls(depth, times):
    """Each function calls the next, so many times."""
    call = "local.f{}(x)".format
    bodies = [
        " ".join(f"{'y' if k == 0 else f't{k}'} = {call(i + 1)}" for k in range(times))
        for i in range(depth)
    ]
    functions = (
        f'<domain: "local", opset_import: ["": 21, "local": 1]> f{i} (x) => (y) {{ {body} }}'
        for i, body in enumerate([*bodies, "y = Neg(x)"])
    )
    main = f"g (float[2] x) => (float[2] y) {{ y = {call(0)} }}"
    return onnx.parser.parse_model("\n".join([HEADER, main, *functions]))


def test_functions_are_limited_in_depth_and_in_what_they_come_to(tmp_path):
    assert lissom.compile(calls(63, 1).SerializeToString()).run({"x": [1, 2]})["y"][1] == -2
    assert "nested more than 64 deep" in refusal(calls(64, 1), tmp_path)
    assert "nested more than 64 deep" in refusal(calls(5_000, 1), tmp_path)
    assert "more than 1000000 nodes" in refusal(calls(60, 2), tmp_path)


def test_a_sparse_tensor_is_limited_in_size(tmp_path):
    model = onnx.parser.parse_model(f"{HEADER} g (float[1] x) => (y) {{ y = Add(x, w) }}")
    values = onnx.numpy_helper.from_array(np.ones(1, np.float32), "w")
    places = onnx.numpy_helper.from_array(np.zeros(1, np.int64))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [1 << 36]))
    assert 'tensor "w": a sparse tensor may stand for at most' in refusal(model, tmp_path)


def test_a_list_of_sizes_is_limited_in_length(tmp_path):
    graph = "g (float[1] x, int64[257] sizes) => (y) { y = Expand(x, sizes) }"
    model = onnx.parser.parse_model(f"{HEADER} {graph}")
    assert "may have at most 256 elements, not 257" in refusal(model, tmp_path)


@pytest.mark.parametrize(
    "graph",
    [
        f"g (float[{'1, ' * 64}1] x) => (y) {{ y = Neg(x) }}",
        f"g (float[1] x) => (y) <float[{'1, ' * 64}1] w = {{1}}> {{ y = Shape(w) }}",
        "g (float[n] x, int64[64] axes) => (y) { y = Unsqueeze(x, axes) }",
        "g (float[n] x, int64[65] sizes) => (y) { y = Reshape(x, sizes) }",
    ],
    ids=["input", "initializer", "axes", "sizes"],
)
def test_a_rank_is_limited(graph, tmp_path):
    model = onnx.parser.parse_model(f"{HEADER} {graph}")
    assert "may have at most 64 axes, not 65" in refusal(model, tmp_path)


def test_the_formula_of_a_size_is_limited(tmp_path):
    steps = "".join(
        f"a{i} = Mod(s{i}, three)  b{i} = Div(s{i}, three)  s{i + 1} = Max(a{i}, b{i})  "
        for i in range(60)
    )
    graph = f"g (float[n] x) => (s60) <int64 three = {{3}}> {{ s0 = Shape(x)  {steps} }}"
    model = onnx.parser.parse_model(f"{HEADER} {graph}")
    assert "the formula of a size has grown past 10000" in refusal(model, tmp_path)
    fixed = lissom.compile(model.SerializeToString(), fix_shapes="x:5")
    assert fixed.run({"x": np.ones(5, np.float32)})["s60"] == 2


def test_an_unknown_rank_stays_simple_along_a_chain():
    steps = "".join(f"x{i + 1} = Concat<axis = 0>(x{i}, x0)  " for i in range(7))
    model = onnx.parser.parse_model(f"{HEADER} g (float[] x0) => (x7) {{ {steps} }}")
    compiled = lissom.compile(model.SerializeToString())
    for shape in [(3,), (2, 1, 5)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        np.testing.assert_array_equal(compiled.run({"x0": x})["x7"], np.concatenate([x] * 8))


def test_a_product_of_sizes_is_limited_in_terms():
    inputs = ", ".join(f"%x{i}: f32[a{i}, b{i}]" for i in range(15))
    product = " * ".join(f"(a{i} + b{i})" for i in range(15))
    with pytest.raises(lissom.Error, match="more than 16384 terms"):
        ir.parse(f"graph({inputs}) {{\n%y = reshape(%x0) shape=[{product}]\nreturn %y }}")
