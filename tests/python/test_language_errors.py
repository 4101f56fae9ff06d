"""What a module can get wrong only at some sizes, or for some target: each names its place."""

import re

import numpy as np
import pytest

import lissom
import opencl
from lissom import ir
from test_cli import fails_in_a_line
from test_language import compiled, floats, parsed, refused

STAGES = ["import", "simplify", "fuse", "schedule"]


def graph(inputs, *statements):
    """The statements start on line 2, in column 1."""
    return "\n".join([f"graph main({inputs}) {{", *statements, "}"])


def from_stage(text, stage, **options):
    return compiled(ir.print(ir.lower(ir.parse(text), stage, **options)), **options)


def fails_at(place, message):
    """A launch names each of its statements that it can be the fault of."""
    pattern = rf"^(<text>:\S+ with )*<text>:{place}( \w+ <text>:\S+)*: .*{re.escape(message)}"
    return pytest.raises(lissom.Error, match=pattern)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("%y = reshape(%x) shape=[n//2, 2]", "the numbers of elements must be equal, got 3 and 2"),
        ("%y = slice(%x) start=1 count=3", "elements 1 to 3 lie outside an axis of size 3"),
        ("%y = broadcast(%x) shape=[4]", "the size 3 does not broadcast to 4"),
        ("%y = add(%x, %four)", "must be equal, got 3 and 4"),
        ("%y = iota() count=n - 4", "a size cannot be negative, got -1"),
        ("%y = gather(%x, %at)", "an index is out of range"),
        ("%y = sizes() type=i32 elements=[2147483651 - n]", "2147483648 does not fit an i32"),
        ("%y = iota() count=8//(n - 3)", "a size is divided by zero"),
        ("%y = sizes() elements=[8%(n - 3)]", "a size is divided by zero"),
    ],
)
def test_a_statement_that_fails_a_run_is_named(statement, message, device):
    text = graph("%x: f32[n], %four: f32[4], %at: i64[4]", statement, "%z = neg(%y)", "return %z")
    at = np.arange(4)
    for stage in ("import", "schedule"):
        model = from_stage(text, stage, device=device)
        model.run({"x": floats(4), "four": floats(4), "at": at})
        with fails_at("2:6", message):
            model.run({"x": floats(3), "four": floats(4), "at": at})


def test_a_check_in_another_graph_names_the_call_too():
    model = lissom.compile(
        ir.parse(
            graph("%x: f32[n]", 'invoke(%x) graph="even"', "return %x")
            + '\ngraph even(%a: f32[k]) {\ncheck() that=k%2 == 0 message="{} is odd" values=[k]'
            + "\nreturn }"
        )
    )
    with refused("<text>:6:1 in <text>:2:1: 3 is odd"):
        model.run({"x": floats(3)})


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("%y = iota() count=n//0", "2:22: a size is divided by zero"),
        ("%y = iota() count=n%(n - n)", "2:21: a size is divided by zero"),
        ("%y = sizes() type=i32 elements=[2147483648]", "2:6: the size 2147483648 does not fit"),
    ],
)
def test_a_size_that_is_always_wrong_is_refused(statement, message):
    with refused(f"<text>:{message}"):
        ir.parse(graph("%x: f32[n]", statement, "return %y"))


def test_a_remainder_by_zero_picks_nothing_from_an_empty_axis():
    text = graph("%x: f32[n], %k: f32[m]", "%y = slice(%x) start=m%n count=1", "return %y")
    for stage in STAGES:
        model = from_stage(text, stage)
        assert model.run({"x": [1, 2, 3], "k": floats(5)})["y"].tolist() == [3]
        with fails_at("2:6", "a size is divided by zero"):
            model.run({"x": floats(0), "k": floats(5)})


def test_divisions_that_are_not_checked():
    """The first says so, and the second is of integers, which the compiler turns into sizes."""
    text = graph(
        "%x: f32[n]",
        "%a = sizes() elements=[(n > 0)*(12//n)] unchecked",
        "%n = sizes() elements=[n]",
        "%twelve = i64[] {12}",
        "%b = div(%twelve, %n)",
        "return %a, %b",
    )
    for stage in STAGES:
        model = from_stage(text, stage)
        assert [model.run({"x": floats(n)}) for n in (0, 4)] == [{"a": 0, "b": 0}, {"a": 3, "b": 3}]


def test_a_kernels_signature_does_not_divide_by_zero():
    model = compiled(
        graph("%x: f32[n], %k: f32[m]", '%y = call_kernel(%x) kernel="k" sizes=[m]', "return %y")
        + "\nkernel k[n, step](input x: f32[n], output y: f32[n//step]) {"
        + "\nblock i < n//step { y[i] = x[i*step] } }"
    )
    assert model.run({"x": [1, 2, 3, 4, 5], "k": floats(2)})["y"].tolist() == [1, 3]
    with refused("a size is divided by zero"):
        model.run({"x": floats(5), "k": floats(0)})


BRANCH = """impure graph main(%x: f32[12], %flag: i64[]) {
  %y = invoke(%x, %flag) graph="f"
  return %y
}
impure graph f(%x: f32[n], %flag: i64[]) {
  read(%flag) symbols=[odd]
  %y = REGION
  return %y
}"""
IMPOSSIBLE = """graph(%a: f32[n]) {
    print() message="before"
    STATEMENTS
    print() message="after"
    %sum = reduce(%b) reducer=sum axes=[0]
    %wide = broadcast(%sum) shape=[n]
    return %wide
  }"""


@pytest.mark.parametrize(
    "region",
    [
        f"if(%x, %x) when=[odd] then={IMPOSSIBLE} else graph(%a: f32[n]) {{ return %a }}",
        f"loop(%x) count=odd index=[i] carried=1 body={IMPOSSIBLE}",
    ],
    ids=["if", "loop"],
)
@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("%b = match_cast(%a) : f32[16]", "the sizes must be equal, got 12 and 16"),
        ("%b = slice(%a) start=0 count=n - 16", "a size cannot be negative, got -4"),
        ("%c = match_cast(%a) : any\n%b = match_cast(%c) : f32[16]", "got 12 and 16"),
        ("%c = i64[1] {12}\n%b = gather(%a, %c)", "an index is out of range"),
        ("%c = i64[2] {5, 2}\n%d = f32[2] {1, 2}\n%b = gather(%d, %c)", "an index is out of range"),
    ],
    ids=["cast", "slice", "through any", "gather", "folded gather"],
)
def test_an_impossible_region_fails_only_the_runs_that_reach_it(region, statements, message, capfd):
    text = BRANCH.replace("REGION", region.replace("STATEMENTS", statements))
    x = floats(12)
    for stage in ("import", "simplify"):
        model = from_stage(text, stage)
        np.testing.assert_array_equal(model.run({"x": x, "flag": 0})["y"], x)
        with pytest.raises(lissom.Error, match=rf"<text>:(9|10|11):.*{re.escape(message)}"):
            model.run({"x": x, "flag": 1})
        assert capfd.readouterr().out.startswith("before\n")


def test_what_is_impossible_outside_any_region_fails_the_compile():
    with refused("<text>:7:8 in <text>:2:8: the sizes must be equal, got 12 and 16"):
        lissom.compile(ir.parse(BRANCH.replace("REGION", "match_cast(%x) : f32[16]")))


FUSED = """graph main(%x: f32[n], %room: f32[m]) {
%y = alloc() type=f32 shape=[m]
%part = view(%y) shape=[n] strides=[1] offset=4
call(%x, %part) kernel="k" sizes=[n]
return %y
}
kernel k[n in [2, 8]](input x: f32[n], output y: f32[n] align=16) {
BODY
}"""


@pytest.mark.parametrize("body", ["block i < n { y[i] = x[i] }", "for i < n { y[i] = x[i] }"])
def test_a_call_after_fusion_is_checked_at_run_time(body):
    model = lissom.compile(ir.parse(FUSED.replace("BODY", body)))
    x = floats(8)
    np.testing.assert_array_equal(model.run({"x": x, "room": floats(12)})["y"][4:], x)
    for n, m, place, message in [
        (1, 20, "4:1", "the size n must be at least 2, got 1"),
        (9, 20, "4:1", "the size n must be at most 8, got 9"),
        (8, 11, "3:9", "the view reaches from element 4 to 11, and its alloc has 11"),
    ]:
        with fails_at(place, message):
            model.run({"x": floats(n), "room": floats(m)})


def test_a_view_is_held_to_its_alignment_and_its_direction():
    text = FUSED.replace("BODY", "block i < n { y[i] = x[i] }")
    model = lissom.compile(ir.parse(text.replace("offset=4", "offset=m - n")))
    model.run({"x": floats(4), "room": floats(12)})
    with fails_at("3:9", "the parameter y has align=16, and the view starts at byte 28"):
        model.run({"x": floats(4), "room": floats(11)})

    backwards = text.replace("strides=[1]", "strides=[-1]").replace("align=16", "strides=[-1]")
    model = lissom.compile(ir.parse(backwards))
    assert model.run({"x": [1, 2, 3], "room": floats(5)})["y"][2:].tolist() == [3, 2, 1]
    with fails_at("3:9", "the view reaches from element -1 to 4"):
        model.run({"x": floats(6), "room": floats(5)})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%x: f32[n]", "%x: f32[n in [9, 20]]", "4:1: the size n must be at most 8, got n"),
        ("align=16", "align=64", "4:1: parameter y of k: it asks for align=64"),
    ],
)
def test_a_call_after_fusion_that_is_always_wrong_is_refused(old, new, message):
    with refused(f"<text>:{message}"):
        ir.parse(FUSED.replace("BODY", "").replace(old, new))


def test_the_interpreter_checks_a_call_after_fusion(tmp_path):
    (tmp_path / "m.lir").write_text(FUSED.replace("BODY", "block i < n { y[i] = x[i] }"))
    for n, m, message in [(9, 20, "m.lir:4:1: the size n"), (8, 11, "m.lir:3:9: the view")]:
        np.savez(tmp_path / "in.npz", x=floats(n), room=floats(m))
        words = ["run", tmp_path / "m.lir", "--interpret", "-i", tmp_path / "in.npz"]
        assert message in fails_in_a_line(*words)


def test_a_value_for_an_absent_device_is_named():
    text = graph("%x: f32[n]", "%a = neg(%x)", "%y = to_device(%a) device=cuda", "return %y")
    with fails_at("3:6", "places a value on cuda"):
        lissom.compile(ir.parse(text))


@pytest.mark.parametrize(
    ("body", "target", "message"),
    [
        ("thread t < 1", "x86-64-v3", "the kernel has threads, so it is for a GPU"),
        ("y[] = f32(0)", "sm_90", "the kernel has no threads, so it is for a CPU"),
        ('thread t < 1\n@ptx("polish.b32 [%0];", &y[])', "sm_90", "polish"),
    ],
)
def test_a_kernel_that_the_target_cannot_compile_is_named(body, target, message):
    text = graph("", '%y = call_kernel() kernel="k"', "return %y")
    with pytest.raises(lissom.Error, match=f"(?s)^<text>:5:8: .*{message}"):
        lissom.compile(ir.parse(f"{text}\nkernel k(output y: f32[]) {{\n{body}\n}}"), target=target)


def block(body, result="f32[n]", scope="output"):
    """A call on line 2, with x of m elements and a result of n."""
    operands = "%x, %start" if scope == "inout" else "%x"
    sizes = "" if scope == "inout" else "sizes=[n]"
    return (
        graph(
            "%x: f32[m], %start: f32[n]",
            f'%y = call_kernel({operands}) kernel="k" {sizes}',
            "%z = neg(%y)",
            "return %z",
        )
        + f"\nkernel k[m, n](input x: f32[m], {scope} y: {result}) {{\nblock {body} }}"
    )


@pytest.mark.parametrize(
    ("text", "meaning", "good", "bad"),
    [
        (block("i < n { y[i] = x[i + 1] }"), lambda x, y: x[1 : len(y) + 1], (38, 37), (37, 37)),
        (block("i < n { y[i] = x[9 - i] }"), lambda x, y: x[9::-1], (10, 10), (11, 11)),
        (block("i < n { y[i] = x[0] }"), lambda x, y: 0 * y + x[0], (1, 19), (0, 19)),
        (block("i < n { y[i] = x[i%m] }"), lambda x, y: np.resize(x, len(y)), (3, 19), (0, 19)),
        (
            block("i < n { y[i] = x[2*i; if=i%2 == 0] }"),
            lambda x, y: [x[0], 0, x[4], 0],
            (5, 4),
            (5, 5),
        ),
        (
            block("i < n {\nindex k < 70\ny[i] = reduce<sum>(k; x[i + k]) }"),
            lambda x, y: np.convolve(x, np.ones(70), "valid"),
            (88, 19),
            (87, 19),
        ),
        (block("i < m { y[m - 1 - i] = x[i] }"), lambda x, y: x[::-1], (19, 19), (1 << 20, 19)),
        (
            block("i < m { y[2*i; if=i != 3] = add(y[2*i], x[i]) }", scope="inout"),
            lambda x, y: y + np.float32([x[0], 0, x[1], 0, x[2]]),
            (4, 5),
            (5, 5),
        ),
    ],
    ids=["after", "before", "empty", "remainder", "guarded", "reduced", "store", "inout"],
)
def test_an_index_that_strays_fails_the_run(text, meaning, good, bad, device):
    for stage in ("import", "fuse"):
        model = from_stage(text, stage, device=device)
        with fails_at("2:6", "an index is out of range"):
            model.run({"x": floats(bad[0]), "start": floats(bad[1])})
        x, start = floats(good[0]), floats(good[1])
        z = model.run({"x": x, "start": start})["z"]
        np.testing.assert_allclose(-z, meaning(x, start), atol=1e-5)
        assert model.run({"x": floats(0), "start": floats(0)})["z"].size == 0


@pytest.mark.parametrize(
    "body",
    [
        "i < n { y[i] = x[i; if=i < m] }",
        "i < n { y[i] = choose(i >= m; f32(0), x[m - 1 - i]) }",
        "i < n { y[i] = x[i - 1; if=(i != 0)*(i <= m)] }",
        "i < n { y[i] = choose(max(i < 2, i - 2 >= m); f32(0), x[i - 2]) }",
        "i < m { y[i; if=i < n] = x[i] }",
        "i < m*n { y[i//m; if=i%m == 0] = x[i%m] }",
        "i < n {\nindex k < m\ny[i] = reduce<sum>(k; sub(x[k], x[0])) }",
    ],
)
def test_an_index_that_is_proved_costs_nothing(body):
    assert "lookup" not in ir.print(ir.lower(parsed(block(body)), "fuse"))


def test_a_value_that_is_lifted_out_of_an_empty_sum_reads_nothing(device):
    text = block("i < n {\nindex k < m\ny[i] = reduce<sum>(k; sub(x[k], x[m - 1])) }")
    model = compiled(text, device=device)
    assert model.run({"x": floats(0), "start": floats(2)})["z"].tolist() == [0, 0]
    assert model.run({"x": [1, 2, 4], "start": floats(1)})["z"].tolist() == [5]


def test_an_index_cannot_stray_in_a_block_that_has_no_points(device):
    model = compiled(block("i < n {\nindex k < m\ny[i] = reduce<sum>(k; x[2*k]) }"), device=device)
    assert model.run({"x": floats(2), "start": floats(0)})["z"].size == 0
    with fails_at("2:6", "an index is out of range"):
        model.run({"x": floats(2), "start": floats(1)})


@opencl.needs_opencl
def test_an_index_that_strays_fails_a_run_through_opencl():
    model = compiled(block("i < n { y[i] = x[2*i] }"), device=opencl.DEVICE)
    with fails_at("2:6", "an index is out of range"):
        model.run({"x": floats(4), "start": floats(3)})
    assert model.run({"x": [1, 2, 3], "start": floats(2)})["z"].tolist() == [-1, -3]
