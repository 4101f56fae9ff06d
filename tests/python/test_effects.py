"""Purity, external functions, and custom ONNX operators."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import lissom
from lissom import ir
from test_language import compiled, floats, parsed, refused


@pytest.fixture
def register():
    names = set()

    def add(name, function):
        lissom.register_function(name, function)
        names.add(name)

    yield add
    for name in names:
        lissom.register_function(name, None)


@pytest.mark.parametrize(
    ("statement", "column"),
    [
        ('print() message="hello"', 1),
        ("assert() that=n > 1", 1),
        ('external() function="log"', 1),
        ('invoke() graph="marked"', 1),
        ('loop() count=n index=[i] body=graph() { print() message=""\nreturn }', 41),
    ],
)
def test_an_effect_needs_a_mark(statement, column):
    text = f"graph main(%x: f32[n]) {{\n{statement}\nreturn }}\nimpure graph marked() {{ return }}"
    with pytest.raises(lissom.Error, match=rf"<text>:2:{column}: this \w+ is impure"):
        ir.parse(text)
    for mark in ("impure", "force_pure"):
        assert f"{mark} graph main" in ir.print(parsed(f"{mark} {text}"))


def test_a_pure_graph_may_invoke_one_that_is_forced(capfd):
    model = compiled("""
        graph main(%x: i64[n]) {
          invoke(%x) graph="trace"
          return %x
        }
        force_pure graph trace(%value: any) {
          print(%value) message="saw {}"
          return
        }""")
    model.run({"x": [1, 2]})
    assert capfd.readouterr().out == "saw i64[2] {1, 2}\n"


EFFECTS = """
impure graph main(%x: f32[n]) {
  %unused = external(%x) function="note" texts=["same"] results=[f32[n]]
  %again = external(%x) function="note" texts=["same"] results=[f32[n]]
  %dropped = external(%x) function="note" texts=["pure"] results=[f32[n]] pure=true
  %late = exp(%x)
  %ignored = if(%x, %x) when=[n > 1] then=graph(%a: f32[n]) {
    %r = external(%a) function="note" texts=["branch"] results=[f32[n]]
    return %r
  } else graph(%a: f32[n]) { return %a }
  loop(%x) count=2 index=[i] body=graph(%a: f32[n]) {
    invoke(%a) graph="step"
    return
  }
  assert() that=n < 5 message="{} are too many" values=[n]
  %y = external(%late) function="note" texts=["last"] results=[f32[n]]
  return %y
}
impure graph step(%a: f32[k]) {
  %r = external(%a) function="note" texts=["step"] results=[f32[k]]
  return
}
"""


@pytest.mark.parametrize("name", ir.passes())
def test_no_pass_drops_merges_or_reorders_effects(name, register, device):
    notes = []
    register("note", lambda x, text: notes.append(text) or x)
    module = ir.lower(parsed(EFFECTS), name, device=device)
    model = compiled(ir.print(module), device=device)
    x = floats(3)
    np.testing.assert_allclose(model.run({"x": x})["y"], np.exp(x), rtol=1e-6)
    assert notes == ["same", "same", "branch", "step", "step", "last"]
    notes.clear()
    with refused("5 are too many"):
        model.run({"x": floats(5)})
    assert notes == ["same", "same", "branch", "step", "step"]


def test_print(capfd, device):
    text = """impure graph(%x: f32[n], %other: any) {
      %y = neg(%x)
      print(%y, %other) message="{}: {} and {}" values=[2*n]
      return %y
    }"""
    model = compiled(text, device=device)
    for other in (None, np.array("{}"), [np.ones((1, 1), bool), np.uint8(3)], np.zeros(65, int)):
        model.run({"x": [0.5, 2], "other": other})
    long = f"i64[65] {{{'0, ' * 64}...}}"
    assert capfd.readouterr().out.splitlines() == [
        f"4: f32[2] {{-0.5, -2}} and {shown}"
        for shown in ("nothing", '"{}"', "[bool[1, 1] {true}, 3]", long)
    ]
    with refused("room for 3 values, and is given 2"):
        ir.parse(text.replace("(%y, %other)", "(%y)"))


SEVERAL = """graph(%x: f32[n], %words: string[?], %maybe: optional i32[]) {
  %doubled = add(%x, %x)
  %positive, %pieces, %joined, %absent = external(
    %doubled, %words, %maybe) function="several" sizes=[n + 1] texts=["-"] pure=true results=[
    f32[?], sequence f32[?], string[], optional i32[]]
  %known = match_cast(%positive) : f32[m]
  %y = neg(%known)
  return %y, %pieces, %joined, %absent
}"""


def test_a_python_function_with_several_results(register, device, tmp_path):
    kept = []

    def several(x, words, maybe, size, separator):
        kept.append(x)
        assert size == len(x) + 1
        return x[x > 0], [x[::-2], x[:0]], separator.join(words), maybe

    compiled(SEVERAL, device=device).save(tmp_path / "m.lsm")
    model = lissom.load(tmp_path / "m.lsm")
    feeds = [{"x": floats(n), "words": ["a", "ü"], "maybe": n or None} for n in (7, 0, 7)]
    with refused('"several" is not registered'):
        model.run(feeds[0])
    register("several", several)
    for feed in feeds:
        x = 2 * feed["x"]
        expected = [-x[x > 0], [x[::-2], x[:0]], "a-ü", feed["maybe"]]
        np.testing.assert_equal(list(model.run(feed).values()), expected)
    np.testing.assert_equal(kept, [2 * feed["x"] for feed in feeds])


PAIR = """graph(%x: f32[n]) {
  %a, %b = external(%x) function="pair" results=[f32[n], f32[?]] pure=true from "the call"
  %y = neg(%a)
  return %y, %b
}"""


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: x, "must return a tuple of 2 results, got ndarray"),
        (lambda x: (x, x, x), "must return 2 results, got 3"),
        (lambda x: (x[1:], x), 'result 0 of "pair": expected f32[n], got f32[2]: n is 3'),
        (lambda x: (x, x.astype(float)), 'result 1 of "pair": expected f32[?], got f64[3]'),
        (lambda x: (None, x), "expected f32[n], got nothing"),
        (lambda x: (x, object()), "is not supported"),
    ],
)
def test_a_function_that_misbehaves_fails_only_its_run(function, message, register):
    model, x = compiled(PAIR), floats(3)
    register("pair", function)
    with pytest.raises(lissom.Error, match=f"(?s)^the call: .*{re.escape(message)}"):
        model.run({"x": x})
    register("pair", lambda x: (x, x))
    np.testing.assert_array_equal(model.run({"x": x})["y"], -x)


def test_threads_call_a_function_that_runs_a_model(register):
    inner = compiled("graph(%x: f32[n]) {\n%y = neg(%x)\nreturn %y }")
    register("pair", lambda x: (inner.run({"x": x})["y"], x))
    model, inputs = compiled(PAIR), [floats(n) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(lambda x: model.run({"x": x})["y"], inputs)), inputs)


@pytest.mark.parametrize(
    ("function", "message"),
    [("rank", 'output "y": expected f16[...], got i64[]'), ("insert_item", "is not a sequence")],
)
def test_a_wrong_call_of_lissoms_own_function(function, message):
    call = f'%y = external(%x) function="{function}" results=[f16[]] pure=true'
    with refused(message):
        compiled(f"graph(%x: f32[n]) {{\n{call}\nreturn %y }}").run({"x": [1]})


def test_lissoms_own_functions_cannot_be_replaced():
    with refused("is Lissom's own"):
        lissom.register_function("print", print)
    with refused("is kept for Lissom's own functions"):
        lissom.register_function("lissom.later", print)


OPERATORS = """
kernel "my.Affine"[n, c](
  input x: f32[n, c], input scale: f32[c], input shift: f32[], output y: f32[n, c],
) {
  block i < n, j < c { y[i, j] = add(mul(x[i, j], scale[j]), shift[]) }
}
graph "my.Positive"(%x: f32[...], %floor: optional f32[], %order: string[]) {
  %values, %count = external(%x, %floor, %order) function="positive" pure=true results=[
    f32[?], i64[]]
  return %values, %count
}
"""


@pytest.fixture
def custom(tmp_path):
    (tmp_path / "ops.lir").write_text(OPERATORS)

    def load(body, outputs="y"):
        header = '<ir_version: 10, opset_import: ["": 21, "my": 1]>'
        text = f"{header} test (float[rows, 3] x) => ({outputs}) {{ {body} }}"
        onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
        return ir.load(tmp_path / "m.onnx", operators=tmp_path / "ops.lir")

    return load


def test_an_operator_that_is_a_block_fuses(custom, device):
    module = custom("a = Neg(x) b = my.Affine<scale = [1, 2, 3], shift = 0.5>(a) y = Abs(b)")
    assert ir.print(ir.lower(module, "fuse")).count("\nkernel ") == 1
    model = compiled(ir.print(module), device=device)
    for x in (floats(0, 3), floats(13, 3)):
        np.testing.assert_allclose(model.run({"x": x})["y"], abs(0.5 - x * [1, 2, 3]), atol=1e-6)


def test_an_operator_that_is_an_external_function(custom, register, device):
    def positive(x, floor, order):
        values = x[x > (floor or 0)]
        return np.sort(values) if order == "up" else values, np.int64(values.size)

    register("positive", positive)
    body = """a, count = my.Positive<order = "up">(x)
              b, other = my.Positive<order = "any", floor = 0.5>(a)
              y = Sqrt(b)"""
    x = floats(9, 3)
    outputs = compiled(ir.print(custom(body, "y, count")), device=device).run({"x": x})
    np.testing.assert_allclose(outputs["y"], np.sqrt(np.sort(x[x > 0.5])), rtol=1e-6)
    assert outputs["count"] == (x > 0).sum()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = my.Other(x)", "unsupported operators:\n  my.Other"),
        ("y = my.Affine<shift = 1.0>(x)", '(Affine): its definition needs "scale"'),
        ("y = my.Affine(x, x, x, x)", "its definition takes 3 inputs, got 4"),
        ("y = my.Affine<scale = [1, 2], shift = 1.0>(x)", "must be equal, got 3 and 2"),
        ('y = my.Positive<order = "up", cap = 1>(x)', 'has no input "cap" for the attribute'),
        ('y, a, b = my.Positive<order = "up">(x)', 'output 2 ("b") is not supported'),
    ],
)
def test_a_node_that_does_not_fit_its_definition(body, message, custom):
    with refused(message):
        custom(body)
