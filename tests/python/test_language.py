"""The graph level of the .lir language: its text, types, calls and devices."""

import re

import numpy as np
import onnx
import pytest

import lissom
import samples
from lissom import ir

RANDOM = np.random.default_rng(7)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def parsed(text):
    """The module, once it has been seen to print and parse back."""
    module = ir.parse(text)
    ir.assert_structural_equal(ir.parse(ir.print(module)), module)
    return module


def compiled(text, **options):
    return lissom.compile(parsed(text), **options)


def refused(message):
    return pytest.raises(lissom.Error, match=re.escape(message))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("graph f() { return }\ngraph g() { return }", "2:21: expected a graph named main"),
        ('graph main() {\ninvoke() graph="f"\nreturn }', "2:1: there is no graph named f"),
        ('graph f() {\ninvoke() graph="f"\nreturn }', "2:1: f invokes itself"),
        (
            'graph f() { invoke() graph="g"\nreturn }\ngraph g() { invoke() graph="f"\nreturn }',
            "3:13: f invokes itself",
        ),
        (
            f"graph(%x: f32[a,b,c,d,e,f]) {{\ncheck() that={'(a+b+c+d+e+f)*' * 30}1\nreturn }}",
            "2:14: a product of sizes has more than",
        ),
        (
            "graph() {\n%a = alloc() type=f32 shape=[4]\n"
            "%v = view(%a) shape=[4] strides=[1] offset=1\nreturn %a }",
            "3:6: the view reaches element 4, and its alloc has 4",
        ),
        ("impure kernel k() {}", "1:8: expected 'graph'"),
        ("graph(%x: f32[n] on tpu) { return }", "1:21: expected cpu, cuda or opencl"),
        ("graph(%x: sequence f32[n]) { return }", "1:7: the size n of input"),
        ("graph(%x: any) {\n%y = neg(%x)\nreturn }", "2:6: expected tensors of known sizes"),
        ("graph(%x: any) {\n%y = match_cast(%x)\nreturn }", "2:20: expected ':' and the type"),
        (
            "graph(%x: f32[?]) {\n%y = match_cast(%x) : i32[m]\nreturn }",
            "2:6: a value of type f32[?] is never one of i32[m]",
        ),
        ("graph(%x: f32[3]) {\n%y = match_cast(%x) : f32[4]\nreturn }", "2:6: the sizes must be"),
        (
            "graph(%x: any) {\n%y = match_cast(%x) : sequence f32[m]\nreturn }",
            "2:6: only a tensor can give m a value",
        ),
        (
            "graph(%a: f32[2] on cpu, %b: f32[2] on cuda) {\n%y = add(%a, %b)\nreturn }",
            "2:6: the operands lie on different devices",
        ),
        (
            "graph(%x: f32[2]) {\n%y = match_cast(%x) : f32[2] on cpu\nreturn }",
            "2:21: the type is f32[2], not f32[2] on cpu",
        ),
    ],
)
def test_mistakes_are_placed(text, message):
    with refused(f"<text>:{message}"):
        ir.parse(text)


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ("%x", "operands"),
        ("%ids, %x", "input a of f: expected f32[k], got i64[n]"),
        ("%loose, %x", "input a of f: expected f32[k], got f32[?]"),
        ("%x, %matrix", "input b of f: expected f32[k], got f32[n, 2]"),
        ("%two, %three", "input b of f: the sizes must be equal, got 3 and 2"),
    ],
)
def test_a_call_is_held_against_its_graph(operands, message):
    with pytest.raises(lissom.Error, match=f"<text>:4:.*{re.escape(message)}"):
        ir.parse(f"""graph f(%a: f32[k], %b: f32[k]) {{ return %a }}
            graph main(%x: f32[n], %ids: i64[n], %loose: f32[?], %matrix: f32[n, 2],
                       %two: f32[2], %three: f32[3]) {{
              %y = invoke({operands}) graph="f"
              return %y
            }}""")


def test_calls_of_graphs_are_limited_in_depth():
    calls = (f'graph g{i}() {{ invoke() graph="g{i + 1}"\nreturn }}' for i in range(600))
    lines = ['graph main() { invoke() graph="g0"\nreturn }', *calls, "graph g600() { return }"]
    with refused("nested more than 500 deep"):
        ir.parse("\n".join(lines))
    with refused("nested more than 500 deep"):
        lissom.compile(ir.parse("\n".join(reversed(lines))))


CALLS = """
graph main(%x: f32[m], %z: f32[n], %count: i64[]) {
  %sum = invoke(%x, %z) graph="sum" : f32[m]
  %first = invoke(%sum, %count) graph="head" : f32[?]
  %second = invoke(%z, %count) graph="head"
  return %first, %second
}
graph sum(%a: f32[n in [1, 50]], %b: f32[n]) {
  %r = add(%a, %b)
  %y = call_kernel(%r) kernel="twice"
  return %y
}
graph head(%a: f32[n], %count: i64[]) {
  read(%count) symbols=[m]
  %r = slice(%a) count=min(m, n)
  return %r
}
kernel twice[n](input x: f32[n], output y: f32[n]) { block i < n { y[i] = add(x[i], x[i]) } }
"""


def test_each_graph_has_symbols_of_its_own(device):
    model = compiled(CALLS, device=device)
    x, z = floats(7), floats(7)
    outputs = model.run({"x": x, "z": z, "count": 3})
    np.testing.assert_array_equal(outputs["first"], 2 * (x + z)[:3])
    np.testing.assert_array_equal(outputs["second"], z[:3])
    with refused("the sizes must be equal, got 5 and 7"):
        model.run({"x": x, "z": z[:5], "count": 3})
    with refused("the size 0 does not lie between 1 and 50"):
        model.run({"x": x[:0], "z": z[:0], "count": 3})


def test_inlining_drops_a_branch_that_is_impossible_at_the_callers_size():
    model = compiled("""
        graph main(%x: f32[12]) {
          %y = invoke(%x) graph="rows" : f32[?, ?]
          return %y
        }
        graph rows(%x: f32[n]) {
          %y = if(%x, %x) when=[n%16 == 0] then=graph(%a: f32[n]) {
            %r = reshape(%a) shape=[n//16, 16]
            return %r
          } else graph(%a: f32[n]) {
            %r = reshape(%a) shape=[n, 1]
            return %r
          }
          return %y
        }""")
    assert model.outputs[0].shape == (12, 1)


VALUES = {
    "matrix": floats(2, 3),
    "square": floats(2, 2),
    "scalar": np.float32(1),
    "integers": np.arange(3, dtype=np.int32),
    "strings": np.array(["a", "b"], object),
    "list": [floats(2), floats(3)],
    "mixed": [floats(2), np.arange(2)],
    "none": None,
}


@pytest.mark.parametrize(
    ("target", "accepted"),
    [
        ("any", set(VALUES)),
        ("f32[...]", {"matrix", "square", "scalar"}),
        ("f32[?, 3]", {"matrix"}),
        ("f32[k, k]", {"square"}),
        ("f32[2, k in [3, 9]]", {"matrix"}),
        ("f32[]", {"scalar"}),
        ("string[k]", {"strings"}),
        ("optional i32[3]", {"integers", "none"}),
        ("sequence f32[?]", {"list"}),
        ("optional sequence f32[2]", {"none"}),
    ],
)
def test_match_cast_checks_at_run_time(target, accepted, tmp_path):
    text = f"graph(%x: any) {{\n%y = match_cast(%x) : {target}\nreturn %y, %x }}"
    compiled(text).save(tmp_path / "m.lsm")
    model = lissom.load(tmp_path / "m.lsm")
    assert model.inputs[0].is_any and model.outputs[0].is_any == (target == "any")
    for name, value in VALUES.items():
        if name in accepted:
            for output in model.run({"x": value}).values():
                np.testing.assert_equal(output, value)
        else:
            with pytest.raises(lissom.Error, match=r"^<text>:2:6: expected .*, got "):
                model.run({"x": value})


def test_branches_of_different_types_give_any(device):
    text = """graph(%x: f32[n], %ids: i64[2]) {
      %y = if(%x, %ids) when=[n > 1] then=graph(%a: f32[n]) {
        %r = neg(%a)
        return %r
      } else graph(%b: i64[2]) { return %b } : any
      return %y
    }"""
    model, ids = compiled(text, device=device), np.array([4, 5])
    for x in (floats(3), floats(1)):
        y = model.run({"x": x, "ids": ids})["y"]
        np.testing.assert_array_equal(y, -x if len(x) > 1 else ids, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "i8", "u16", "i64", "f16", "f64"])
def test_a_scalar_of_any_type_is_a_kernels_argument(dtype, device):
    text = f"""graph(%x: {dtype}[n], %given: {dtype}[]) {{
      %count = sizes() type=i64 elements=[n]
      %own = cast(%count) to={dtype}
      %y = call_kernel(%own, %given) kernel="pair"
      return %y
    }}
    kernel pair(input a: {dtype}[], input b: {dtype}[], output y: {dtype}[2]) {{
      block i < 2 {{ y[i] = choose(i == 0; a[], b[]) }}
    }}"""
    model = compiled(text, device=device)
    own = model.inputs[0].dtype
    y = model.run({"x": np.zeros(5, own), "given": np.zeros((), own)})["y"]
    np.testing.assert_array_equal(y, np.array([5, 0]).astype(own), strict=True)


@pytest.mark.parametrize(("dtype", "value"), [("bool", 1), ("i8", -112), ("u8", 144), ("i16", 400)])
def test_a_size_takes_the_value_that_its_type_can_hold(dtype, value):
    model = compiled(f"""graph main(%x: f32[n]) {{
          %narrow = sizes() type={dtype} elements=[100*n]
          %wide = cast(%narrow) to=i64
          return %wide
        }}""")
    assert model.run({"x": floats(4)})["wide"] == value


def test_a_condition_picks_the_kernel():
    model = compiled("""
        graph(%x: f32[n]) {
          %y = if(%x, %x) when=[n%16 == 0] then=graph(%a: f32[n]) {
            %r = call_kernel(%a) kernel="vectors"
            return %r
          } else graph(%a: f32[n]) {
            %r = call_kernel(%a) kernel="plain"
            return %r
          }
          return %y
        }
        kernel vectors[n](input x: f32[n], output y: f32[n]) {
          grid tile < n//16
          y[16*tile] = neg(x[16*tile; lanes=16])
        }
        kernel plain[n](input x: f32[n], output y: f32[n]) { block i < n { y[i] = abs(x[i]) } }""")
    for n in (0, 1, 16, 17, 48):
        x = floats(n)
        np.testing.assert_array_equal(model.run({"x": x})["y"], abs(x) if n % 16 else -x)


def test_a_float_expression_is_a_condition(device):
    text = """impure graph(%x: f32[n]) {
      %count = sizes() type=i64 elements=[n]
      %real = cast(%count) to=f32
      %root = sqrt(%real)
      %low = f32[] {2.5}
      %high = f32[] {9.5}
      %fits = less(%root, %high)
      assert(%fits) message="{} is too many" values=[n]
      %small = less(%root, %low)
      read(%small) symbols=[is_small]
      %y = if(%x, %x) when=[is_small] then=graph(%a: f32[n]) { return %a } else graph(%a: f32[n]) {
        %r = neg(%a)
        return %r
      }
      return %y
    }"""
    model = compiled(text, device=device)
    assert [model.run({"x": np.ones(n, np.float32)})["y"][0] for n in (6, 7, 90)] == [1, -1, -1]
    with refused("91 is too many"):
        model.run({"x": floats(91)})


ACROSS = """
graph(%x: f32[n, 8], %w: f32[8, 8], %ids: i64[k] on cpu) {
  %h = matmul(%x, %w)
  %near = to_device(%h) device=cpu
  %positive = abs(%near)
  %sums = scan(%positive) reducer=sum axis=1 : f32[n, 8] on cpu
  %grown = loop(%sums) count=2 index=[i] carried=1 body=graph(%s: f32[n, 8] on cpu) {
    %r = call_kernel(%s) kernel="twice"
    return %r
  }
  %other = neg(%h)
  %mixed = matmul(%grown, %w) : f32[n, 8] on cpu
  %rows = gather(%mixed, %ids) axis=0
  %far = to_device(%mixed) device=DEVICE
  %y = add(%far, %other)
  return %y, %rows
}
kernel twice[n](input x: f32[n, 8], output y: f32[n, 8]) {
  grid row < n
  y[row, 0] = mul(x[row, 0; lanes=8], f32x8(2))
}
"""


def test_one_module_runs_across_devices(device, tmp_path):
    compiled(ACROSS.replace("DEVICE", device), device=device).save(tmp_path / "m.lsm")
    model = lissom.load(tmp_path / "m.lsm")
    for n in (5, 5, 5, 0, 1, 131):
        x, w, ids = floats(n, 8), floats(8, 8), RANDOM.permutation(n)[:3]
        mixed = 4 * np.cumsum(abs(x @ w), axis=1) @ w
        outputs = model.run({"x": x, "w": w, "ids": ids})
        np.testing.assert_allclose(outputs["y"], mixed - x @ w, atol=1e-3)
        np.testing.assert_allclose(outputs["rows"], mixed[ids], atol=1e-3)
    with refused("out of range"):
        model.run({"x": x, "w": w, "ids": [131]})


def test_each_kernel_is_scheduled_for_its_device():
    module = parsed(ACROSS.replace("DEVICE", "cuda"))
    scheduled = ir.lower(module, target="sm_90")
    text = ir.print(parsed(ir.print(scheduled)))
    has_threads = {
        name: "\n  thread " in body
        for name, body in re.findall(r"^kernel (\w+)(.*?)^}", text, re.M | re.S)
    }
    on_gpu = [has_threads[name] for name in re.findall(r'kernel="(\w+)"', text)]
    assert on_gpu[0] and on_gpu[-1] and on_gpu.count(False) >= 5
    assert lissom.compile(scheduled, target="sm_90").target == "sm_90"
    with refused("places a value on cuda"):
        lissom.compile(module)
    with refused("has no threads, so it is for a CPU"):
        lissom.compile(
            ir.parse(ACROSS.replace("cpu", "cuda").replace("DEVICE", "cuda")), target="sm_90"
        )


def test_odd_names_survive_every_stage(tmp_path):
    names = ["x:0", "a b", "größe", "0", "return", 'q"\\\n']
    sizes = ["min", "in", "n1", "1 + 1", "on", "批"]
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Concat", names, ["graph"], axis=0, name="kernel }")],
        "odd",
        [
            describe(name, onnx.TensorProto.FLOAT, [size])
            for name, size in zip(names, sizes, strict=True)
        ],
        [describe("graph", onnx.TensorProto.FLOAT, None)],
    )
    onnx.save(onnx.helper.make_model(graph), tmp_path / "m.onnx")
    feed = {name: floats(i) for i, name in enumerate(names)}
    for stage in ("import", "simplify", "fuse", "schedule"):
        model = compiled(ir.print(ir.lower(ir.load(tmp_path / "m.onnx"), stage)))
        assert [port.name for port in model.inputs] == names
        np.testing.assert_array_equal(model.run(feed)["graph"], np.concatenate([*feed.values()]))


def test_equality_ignores_names():
    renamed = CALLS
    for old, new in {
        "m": "p",
        "n": "m",
        "i": "j",
        "a": "first",
        "sum": "plus",
        "twice": "k",
    }.items():
        renamed = re.sub(rf"\b{old}\b", new.upper(), renamed)
    renamed = renamed.replace("input x", "input from").replace("x[J]", "from[J]")
    assert renamed.count("from") == 3
    ir.assert_structural_equal(ir.parse(CALLS), ir.parse(renamed))
    for stage in ("fuse", "schedule"):
        ir.assert_structural_equal(*(ir.lower(ir.parse(text), stage) for text in (CALLS, renamed)))


@pytest.mark.parametrize(
    ("text", "old", "new", "path"),
    [
        (CALLS, "%z", "%w", "the inputs: [x, z, count] against [x, w, count]"),
        (CALLS, "return %first,", "return one = %first,", "the outputs: [first, second] against"),
        (CALLS, "min(m, n)", "min(m, n)//2", "graph head: operation 3 (slice): count: min("),
        (CALLS, "[1, 50]", "[1, 51]", "(check): that: "),
        (CALLS, "add(x[i]", "sub(x[i]", "twice differs: statement 0 (block): the function: add"),
        (CALLS, "graph main", "impure graph main", "the purity differs"),
        (ACROSS, "f32x8(2)", "f32x8(3)", "(loop): region 0: operation 1 (call_kernel): the kernel"),
        (ACROSS, "=DEVICE", "=cuda", "(to_device): the devices differ"),
    ],
)
def test_a_difference_has_a_path(text, old, new, path):
    a, b = (ir.parse(t.replace("DEVICE", "cpu")) for t in (text, text.replace(old, new)))
    with pytest.raises(AssertionError, match=re.escape(path)):
        ir.assert_structural_equal(a, b)


def test_equality_keeps_symbols_apart():
    same, other = (f"graph(%a: f32[n], %b: f32[{size}]) {{ return }}" for size in "nm")
    assert ir.first_difference(ir.parse(same), ir.parse(other))
    assert ir.first_difference(ir.parse(other), ir.parse(same))


def test_passes_from_python(tmp_path):
    (tmp_path / "m.onnx").write_bytes(samples.scorer())
    module = stepped = ir.load(tmp_path / "m.onnx")
    before = ir.print(module)
    for name in ir.passes():
        stepped = ir.run_pass(stepped, name)
        ir.verify(stepped)
    assert ir.print(module) == before
    ir.save(stepped, tmp_path / "m.lir")
    ir.assert_structural_equal(ir.load(tmp_path / "m.lir"), stepped)
    feed = samples.scorer_inputs(3)
    samples.check_scorer(lissom.compile(stepped).run(feed), feed)
    assert "kernel" not in ir.print(ir.lower(module, skip=["fuse"]))
    with refused('unknown pass "polish"'):
        ir.run_pass(module, "polish")
    with refused("inline them first"):
        ir.run_pass(ir.parse(CALLS), "fuse")
    with refused("fix_shapes applies only to ONNX models"):
        lissom.compile(module, fix_shapes="x:1")
