"""Branches, loops, sequences, and sizes and ranks that only a run knows."""

import subprocess
import time

import numpy as np
import onnx
import pytest

import lissom
from oracle import (
    WITH_ZEROS,
    Case,
    build,
    compare_with_onnx_runtime,
    feed_for,
    normal,
    reference_session,
)
from test_cli import COMMAND

X = "float[n,a,b] x"
SIZES = "sa = Shape<start=1, end=2>(x)  count = Squeeze(sa)"
ALWAYS = " one = Constant<value_int=1>()  always = Cast<to=9>(one)"
POSITIVE = "total = ReduceSum<keepdims=0>(x)  c = Greater(total, {0.0})"


def branch(results, condition, then, otherwise):
    """The branches call their results t and e, or t0, t1, ... and e0, e1, ..."""
    count = results.count(",") + 1
    names = [", ".join(f"{p}{i if count > 1 else ''}" for i in range(count)) for p in "te"]
    return (
        f" {results} = If({condition}) <then_branch = g () => ({names[0]}) {{ {then} }},"
        f" else_branch = g () => ({names[1]}) {{ {otherwise} }}> "
    )


def loop(results, inputs, signature, body):
    return f" {results} = Loop({inputs}) <body = g {signature} {{ {body} }}> "


def counted(results, initial, inputs, outputs, body, count="count"):
    """A loop that never stops early. Its index is i."""
    signature = f"(int64 i, bool go{inputs}) => (on, {outputs})"
    return loop(results, f"{count}, always{initial}", signature, f"on = Identity(go)  {body}")


CASES = {
    "if_on_data": Case(X, POSITIVE + branch("y", "c", "t = Relu(x)", "e = Neg(x)"), WITH_ZEROS),
    "if_on_a_size": Case(
        X, f"{SIZES} c = Less(sa, {{5}})" + branch("y", "c", "t = Exp(x)", "e = Abs(x)")
    ),
    "if_with_weights_and_captures": Case(
        "float[n,a,6] x, float[6,6] w",
        f"{POSITIVE} p = Tanh(x)  wt = Transpose(w)"
        + branch(
            "r, y1", "c", "t0 = MatMul(p, w) t1 = Identity(p)", "e0 = MatMul(x, wt) e1 = Neg(x)"
        )
        + "y0 = Add(r, p)",
    ),
    "branches_differ_in_length": Case(
        X,
        POSITIVE
        + branch("r", "c", "t = Concat<axis=1>(x, x)", "e = Slice(x, {0}, {2}, {1})")
        + "y = Softmax<axis=1>(r)  y1 = Shape(r)",
        WITH_ZEROS,
    ),
    "branches_differ_in_rank": Case(
        X,
        f"{SIZES} c = Equal(sa, {{1}})"
        + branch("r", "c", "t = Squeeze(x, {1})", "e = Identity(x)")
        + "p = Relu(r)  y = Add(p, {1.0})  y1 = ReduceSum(p, {-1})"
        + "y2 = Shape(r)  y3 = Transpose(r)",
    ),
    "loop_with_a_fixed_state": Case(
        X,
        SIZES + ALWAYS + counted("y", ", x", ", h", "next", "p = Tanh(h)  next = Add(p, x)"),
        WITH_ZEROS,
    ),
    "loop_that_grows": Case(
        X,
        SIZES
        + ALWAYS
        + counted("y", ", x", ", h", "next", "p = Sin(x)  next = Concat<axis=2>(h, p)"),
        WITH_ZEROS,
    ),
    "loop_that_changes_rank": Case(
        X,
        f"{ALWAYS} count = Constant<value_int=2>()"
        + counted("y", ", x", ", h", "next", "next = Unsqueeze(h, {0})"),
    ),
    "carried_values_that_swap": Case(
        X,
        f"{SIZES} {ALWAYS} z = Neg(x)"
        + counted("y0, y1", ", x, z", ", p, q", "r, s", "r = Identity(q)  s = Add(p, q)"),
        tolerance=1e-3,
    ),
    "loop_that_only_collects": Case(
        X, SIZES + ALWAYS + counted("y0, y1", "", "", "r, j", "r = Gather<axis=1>(x, i) j = Neg(i)")
    ),
    "loop_that_stops_on_data": Case(
        X,
        f"{ALWAYS} p = Abs(x)"
        + loop(
            "y0, y1",
            ", always, p",
            "(int64 i, bool go, h) => (on, next, most)",
            "next = Mul(h, {0.5})  most = ReduceMax<keepdims=0>(next)"
            "  more = Greater(most, {0.01})  on = Squeeze(more)",
        ),
    ),
    "nested": Case(
        X,
        SIZES
        + ALWAYS
        + counted(
            "y",
            ", x",
            ", h",
            "next",
            "odd = Mod(i, {2})  c = Cast<to=9>(odd)"
            + branch(
                "next",
                "c",
                loop(
                    "t",
                    "i, always, h",
                    "(int64 j, bool g2, k) => (o2, m)",
                    "o2 = Identity(g2) m = Sin(k)",
                ),
                "e = Add(h, x)",
            ),
        ),
    ),
    "scan": Case(
        f"{X}, float[n,b] h0",
        "y0, y1 = Scan(h0, x, x) <num_scan_inputs=2, scan_input_axes=[1, -2],"
        " scan_input_directions=[0, 1], scan_output_axes=[2], scan_output_directions=[1],"
        " body = g (float[n,b] h, float[n,b] p, float[n,b] q) => (next, out) {"
        " s = Mul(p, q)  u = Add(h, s)  next = Tanh(u)  out = Sub(next, q) }>",
    ),
    "sequences": Case(
        X,
        "one = Constant<value_int=1>()  s = SplitToSequence<axis=1, keepdims=0>(x)"
        "  p = ReduceSum<keepdims=0>(x, {1})  longer = SequenceInsert(s, p, one)"
        "  shorter = SequenceErase(longer)  y0 = SequenceLength(longer)"
        "  y1 = ConcatFromSequence<axis=-1, new_axis=1>(shorter)  y2 = SequenceAt(longer, one)"
        "  two = Constant<value_int=2>()  parts = SplitToSequence<axis=2>(x, two)"
        "  y3 = ConcatFromSequence<axis=2>(parts)",
    ),
    "sequence_filled_in_a_loop": Case(
        X,
        f"{SIZES} {ALWAYS} none = SequenceEmpty()"
        + counted(
            "all",
            ", none",
            ", s",
            "next",
            "end = Add(i, {1})  p = Slice(x, {0}, end, {1})  next = SequenceInsert(s, p)",
        )
        + "joined = ConcatFromSequence<axis=1>(all)  y = Softmax(joined)",
    ),
    "a_sequence_is_unchanged_by_what_is_made_of_it": Case(
        X,
        f"{SIZES} {ALWAYS} first = SequenceConstruct(x)"
        + counted(
            "s0, s1, s2, y0",
            ", first, first, first",
            ", p, q, r",
            "longer, twin, kept, old",
            "z = Neg(x)  longer = SequenceInsert(p, z)  old = SequenceLength(p)"
            "  twin = SequenceInsert(p, x)  kept = Identity(r)",
        )
        + "y1 = ConcatFromSequence<axis=0>(s0)  y2 = ConcatFromSequence<axis=0>(s1)"
        + "y3 = ConcatFromSequence<axis=0>(s2)  y4 = SequenceLength(first)",
    ),
    "inner_names_that_come_again_outside": Case(
        X,
        f"{SIZES} {ALWAYS}"
        + counted("r", ", x", ", h", "next", "p = Sin(h)  next = Neg(p)")
        + "h = Exp(r)  p = Neg(h)  y = Abs(p)",
    ),
    "counters_declared_as_vectors": Case(
        X,
        f"{SIZES} c = Greater(sa, {{0}})"
        + loop(
            "y0, y1",
            "sa, c",
            "(int64[1] i, bool[1] go) => (on, r, j)",
            "on = Identity(go)  r = Gather<axis=1>(x, i)  j = Not(go)",
        ),
    ),
    "a_hash_of_the_index_wraps_around": Case(
        X,
        SIZES
        + ALWAYS
        + counted(
            "y0, y1",
            "",
            "",
            "r, low",
            "p = Mul(i, {6364136223846793005})  r = Mod(p, {1000})  low = Cast<to=6>(p)",
        ),
    ),
    "division_of_the_index_rounds_towards_zero": Case(
        X, SIZES + ALWAYS + counted("y", "", "", "r", "p = Sub(i, {1})  r = Div(p, {2})")
    ),
    "a_concat_across_a_read": Case(
        f"{X}, int64[1] k",
        "p = MatMul(x, t)  t = Transpose<perm=[0, 2, 1]>(x)  m = Abs(k)"
        "  q = Slice(x, {0}, m, {2})  y = Concat<axis=2>(p, q)",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


@pytest.mark.parametrize("name", ["nested", "branches_differ_in_rank", "sequence_filled_in_a_loop"])
@pytest.mark.parametrize("stage", ["import", "fuse", "schedule"])
def test_survives_text_and_saving(name, stage, tmp_path):
    model = build(CASES[name])
    onnx.save(model, tmp_path / "m.onnx")
    for source, text in [("m.onnx", "a.lir"), ("a.lir", "b.lir")]:
        command = [COMMAND, "opt", source, "--stop-after", "import" if text == "b.lir" else stage]
        subprocess.run([*command, "-o", text], check=True, cwd=tmp_path)
    assert (tmp_path / "a.lir").read_text() == (tmp_path / "b.lir").read_text()
    lissom.compile(tmp_path / "b.lir").save(tmp_path / "m.lsm")
    feed = feed_for(model, (2, 3, 5))
    actual = lissom.load(tmp_path / "m.lsm").run(feed)["y"]
    np.testing.assert_allclose(actual, reference_session(model).run(["y"], feed)[0], atol=1e-5)


def compiled(model, device="cpu"):
    return lissom.compile(model.SerializeToString(), device=device)


def test_a_loop_of_no_iterations_collects_nothing(device):
    model = build(CASES["loop_that_only_collects"])
    outputs = compiled(model, device).run(feed_for(model, (2, 0, 3)))
    assert [array.shape for array in outputs.values()] == [(0, 2, 3), (0,)]


def test_a_long_sequence_is_filled_and_read_in_linear_time():
    body = f"{ALWAYS} none = SequenceEmpty()"
    body += counted("all", ", none", ", s", "next", "next = SequenceInsert(s, x)")
    body += counted("y", "", "", "r", "r = SequenceAt(all, i)")
    model = compiled(build(Case("float[2] x, int64 count", body)))
    start = time.process_time()
    y = model.run({"x": np.float32([1, 2]), "count": np.array(10_000)})["y"]
    assert time.process_time() - start < 10  # Copying the sequence at each step takes a minute.
    np.testing.assert_array_equal(y, [[1, 2]] * 10_000)


def test_initializers_among_the_inputs_of_a_branch(device):
    model = build(Case("float[n] x, bool c", branch("y", "c", "t = Add(x, k)", "e = Neg(x)")))
    then = model.graph.node[0].attribute[0].g
    then.initializer.append(onnx.numpy_helper.from_array(np.float32(5), "k"))
    then.input.append(onnx.helper.make_tensor_value_info("k", onnx.TensorProto.FLOAT, []))
    outputs = compiled(model, device).run({"x": np.float32([1, 2]), "c": np.array(True)})
    np.testing.assert_array_equal(outputs["y"], [6, 7])


def test_a_concat_of_many_inputs_of_undeclared_rank(device):
    feed = {f"x{i}": np.full((i, 2), i, np.float32) for i in range(6)}
    case = Case(", ".join(f"float[] {x}" for x in feed), f"y = Concat<axis=-2>({', '.join(feed)})")
    y = compiled(build(case), device).run(feed)["y"]
    np.testing.assert_array_equal(y, np.concatenate(list(feed.values())))


@pytest.mark.parametrize(
    ("operator", "shapes"),
    [
        ("BatchNormalization", [(2, 3, 5), (3,), (3,), (3,), (3,)]),
        ("Gemm", [(2, 3), (3, 5), (5,)]),
        ("LayerNormalization", [(2, 3, 5), (5,), (5,)]),
    ],
)
def test_ranks_that_follow_from_the_operator(operator, shapes, device):
    feed = {f"x{i}": np.abs(normal(*shape)) + i for i, shape in enumerate(shapes)}
    inputs = ", ".join(f"float[] {name}" for name in feed)
    model = build(Case(inputs, f"y = {operator}({', '.join(feed)})"))
    (expected,) = reference_session(model).run(None, feed)
    np.testing.assert_allclose(compiled(model, device).run(feed)["y"], expected, atol=1e-4)


def test_a_failure_in_a_branch_fails_only_that_run(device):
    case = Case("float[n,3] x, bool c", branch("y", "c", "[bad] t = Squeeze(x, {1})", "e = Neg(x)"))
    model = compiled(build(case), device)
    x = np.ones((2, 3), np.float32)
    with pytest.raises(lissom.Error, match=r'"bad".*squeeze an axis of size 3'):
        model.run({"x": x, "c": np.array(True)})
    np.testing.assert_array_equal(model.run({"x": x, "c": np.array(False)})["y"], -x)


def test_a_bad_index_in_a_loop_names_its_node(device):
    body = counted("y", "", "", "r", "j = Gather(k, i)  [pick] r = Gather(x, j)")
    case = Case("float[n] x, int64[a] k", f"{ALWAYS} count = Size(k) {body}")
    model = compiled(build(case), device)
    x = np.float32([1, 2, 3])
    with pytest.raises(lissom.Error, match=r'"pick".*out of range'):
        model.run({"x": x, "k": np.array([0, 7, 1])})
    np.testing.assert_array_equal(model.run({"x": x, "k": np.array([2, 0])})["y"], [3, 1])


def test_inputs_of_undeclared_rank(device):
    case = Case(
        "float[] x, float[] z, float[4,3] w",
        "p = Add(x, z)  y0 = Relu(p)  y1 = MatMul(y0, w)  y2 = Softmax<axis=0>(p)  y3 = Shape(z)",
    )
    model = build(case)
    ours, theirs = compiled(model, device), reference_session(model)
    rng = np.random.default_rng(0)
    for shapes in [((4,), ()), ((1,), (3, 4)), ((2, 1, 4), (5, 1)), ((1, 2, 0, 1, 3, 4), (4,))]:
        feed = {n: rng.standard_normal(s, np.float32) for n, s in zip("xz", shapes, strict=True)}
        for actual, expected in zip(ours.run(feed).values(), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)
    with pytest.raises(lissom.Error, match="rank"):
        ours.run({"x": np.ones((2,) * 8 + (4,), np.float32), "z": np.float32([1])})


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_initializer_that_is_an_input(ir_version, device):
    model = build(Case("float[n,4] x, float[4,3] w", "y = MatMul(x, w)", opset=9))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [4, 3])
    )
    model.ir_version = ir_version
    x, other = np.eye(4, dtype=np.float32), np.ones((4, 3), np.float32)
    ours = compiled(model, device)
    default = onnx.numpy_helper.to_array(model.graph.initializer[0])
    np.testing.assert_allclose(ours.run({"x": x})["y"], default, atol=1e-6)
    if ir_version < 4:
        with pytest.raises(lissom.Error, match='no input "w"'):
            ours.run({"x": x, "w": other})
    else:
        np.testing.assert_array_equal(ours.run({"x": x, "w": other})["y"], other)


FUNCTIONS = """
<ir_version: 10, opset_import: ["": 20, "local": 1]>
test (float[n,a,b] x) => (y0, y1, y2) {
  y0 = local.Block<slope=0.5>(x)
  y1 = local.Block(y0, x)
  y2 = local.Twice<slope=0.25>(x)
}
<domain: "local", opset_import: ["": 20]>
Block <slope: float = 0.125> (p, low) => (q) {
  r = LeakyRelu<alpha: float = @slope>(p)
  least = ReduceMean<keepdims=0>(r)
  q = Clip(r, least)
}
<domain: "local", opset_import: ["": 20, "local": 1]>
Twice <slope> (p) => (q) {
  r = local.Block<slope: float = @slope>(p)
  q = local.Block<slope: float = @slope>(r)
}
"""


def test_functions(device):
    model = onnx.parser.parse_model(FUNCTIONS)
    feed = feed_for(model, (2, 3, 5))
    expected = reference_session(model).run(None, feed)
    for actual, wanted in zip(compiled(model, device).run(feed).values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-6)


def test_a_function_that_calls_itself_is_refused():
    model = onnx.parser.parse_model(FUNCTIONS.replace("q = local.Block", "q = local.Twice"))
    with pytest.raises(lissom.Error, match="nested more than"):
        compiled(model)


def test_unsupported_operators_are_found_in_functions_and_branches():
    model = onnx.parser.parse_model(FUNCTIONS.replace("Clip", "Clop"))
    inner = build(Case("bool c", branch("y", "c", "t = Foo(c)", "e = Not(c)")))
    model.graph.node.extend(inner.graph.node)
    with pytest.raises(lissom.Error, match='Clop, in "q"\n  Foo, in "t"'):
        compiled(model)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    model = build(Case("float[2,3] x", "y = Add(x, s)"))
    values = onnx.numpy_helper.from_array(np.float32([7, 9]), "s")
    model.graph.sparse_initializer.append(
        onnx.helper.make_sparse_tensor(
            values, onnx.numpy_helper.from_array(np.array(indices)), [2, 3]
        )
    )
    y = compiled(model).run({"x": np.zeros((2, 3), np.float32)})["y"]
    np.testing.assert_array_equal(y, [[0, 7, 0], [0, 0, 9]])


def test_a_stand_in_for_what_only_the_other_branch_uses(device):
    """As the first step of a merged decoder has for its cache."""
    body = branch("y", "c", "t = MatMul(x, past)", "p = Sum(z)  e = Neg(x)")
    case = Case("float[n,a] past, float[n] x, float[a] z, bool c", body)
    model = compiled(build(case), device)
    feed = {"x": np.float32([1, 2]), "past": np.zeros((0, 0), np.float32), "z": np.float32([1])}
    np.testing.assert_array_equal(model.run(feed | {"c": np.array(False)})["y"], [-1, -2])
    with pytest.raises(lissom.Error, match="must be equal, got 0 and 2"):
        model.run(feed | {"c": np.array(True)})


def test_sizes_of_one_name_may_be_allowed_to_differ():
    model = build(Case("float[n] x, float[n] z", "y = Concat<axis=0>(x, z)")).SerializeToString()
    feed = {"x": np.float32([1, 2]), "z": np.float32([3])}
    with pytest.raises(lissom.Error, match="size_names=ignore"):
        lissom.compile(model).run(feed)
    np.testing.assert_array_equal(
        lissom.compile(model, size_names="ignore").run(feed)["y"], [1, 2, 3]
    )
