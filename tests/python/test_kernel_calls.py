"""Calls of hand-written kernels: their types, their refusals, and what passes make of them."""

import re

import numpy as np
import pytest

import lissom
from lissom import ir

KERNELS = """
kernel plus[n](input a: f32[n], input b: f32[n], output y: f32[n]) {
  block i < n { y[i] = add(a[i], b[i]) }
}
kernel smooth[n](input x: f32[n], output y: f32[n]) {
  block i < n { y[i] = add(add(x[i - 1; if=i > 0], x[i]), x[i + 1; if=i + 1 < n]) }
}
kernel halves[n](input x: f32[2*n], output even: f32[n], output odd: f32[n]) {
  block i < n {
    even[i] = x[2*i]
    odd[i] = x[2*i + 1]
  }
}
kernel set[n, at < n](inout x: f32[n], input value: f32[]) {
  block { x[at] = value[] }
}
kernel quad(input x: f32[4], constant w: f32[4], output y: f32[4]) {
  block i < 4 { y[i] = mul(x[i], w[i]) }
}
kernel clear(inout x: f32[4]) {
  block i < 4 { x[i] = f32(0) }
}
kernel scalars[n, m, flag in [0, 1]](input x: f32[n], input real: f32[], input small: bool[],
                                     output y: f32[n], output z: i64[2]) {
  for i < n { y[i] = select(small[], mul(x[i], real[]), x[i]) }
  z[0] = size<i64>(m)
  z[1] = size<i64>(flag)
}
"""
rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def module(inputs, *statements, kernels=KERNELS, mark=""):
    """The statements start on line 2, in column 1."""
    return ir.parse("\n".join([f"{mark}graph main({inputs}) {{", *statements, "}", kernels]))


def fused(given):
    return str(ir.lower(given, "fuse"))


def launches(given):
    return fused(given).count(" call(")


def outputs(given, device="cpu", **inputs):
    return list(lissom.compile(given, device=device).run(inputs).values())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('call_kernel(%x) kernel="missing"', "2:6: there is no kernel named missing"),
        ('call_kernel(%x) kernel="plus"', "2:6: plus takes 2 operands, got 1"),
        ('call_kernel(%x, %i) kernel="plus"', "2:6: the parameter b takes f32[n], got i32[4]"),
        ('call_kernel(%x, %m) kernel="plus"', "2:6: the parameter b takes f32[n], got f32[4, 4]"),
        (
            'call_kernel(%x, %five) kernel="plus"',
            "2:6: the sizes of the parameter b and of its operand must be equal, got 4 and 5",
        ),
        ('call_kernel(%x, %x) kernel="plus" : f32[5]', "2:40: the type is f32[4], not f32[5]"),
        ('call_kernel(%x, %x) kernel="plus" : f16[4]', "2:40: the type is f32[4], not f16[4]"),
        ('call_kernel(%x, %x) kernel="plus" sizes=[4]', "2:6: the operands leave the sizes [] of"),
        ('call_kernel(%x) kernel="halves"', "2:6: the operands leave the sizes [n] of halves"),
        ('call_kernel(%x) kernel="halves" sizes=[2]', "2:6: the number of results is 2, not 1"),
        ('call_kernel(%x, %x) kernel="quad"', "2:6: the parameter w of quad takes a constant"),
        ('call_kernel(%x, %s) kernel="set" sizes=[4]', "2:6: the size at must be less than 4, got"),
        ('call_kernel(%x, %s) kernel="set" sizes=[-1]', "2:6: the size at must be at least 0, got"),
        ('call_kernel(%x, %x) kernel="plus" in_place=true', "2:6: plus has no inout parameter"),
        (
            'call_kernel(%list, %s) kernel="set" sizes=[0] in_place=true',
            "2:6: expected tensors of known sizes (in call_kernel of sequence f32[4], f32[])",
        ),
        (
            'call_kernel(%unranked, %s) kernel="set" sizes=[0] in_place=true',
            "2:6: expected tensors of known sizes (in call_kernel of f32[...], f32[])",
        ),
        (
            'call_kernel(%m, %s) kernel="set" sizes=[0] in_place=true',
            "2:6: the parameter x takes f32[n], got f32[4, 4]",
        ),
        (
            'call_kernel(%five) kernel="clear" in_place=true',
            "2:6: the sizes of the parameter x and of its operand must be equal, got 4 and 5",
        ),
    ],
)
def test_a_call_that_does_not_suit_the_signature_is_refused(call, message):
    inputs = "%x: f32[4], %i: i32[4], %m: f32[4, 4], %five: f32[5], %s: f32[]"
    with pytest.raises(lissom.Error, match=re.escape(message)):
        module(
            f"{inputs}, %list: sequence f32[4], %unranked: f32[...]", f"%y = {call}", "return %y"
        )


def test_what_cannot_be_proved_is_checked_at_run_time():
    call = '%y = call_kernel(%a, %b) kernel="plus" : f32[n]'
    model = lissom.compile(module("%a: f32[n], %b: f32[m]", call, "return %y"))
    a, b = normal(5), normal(5)
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], a + b)
    with pytest.raises(
        lissom.Error, match=r"2:6: .* parameter b and of its operand .* got 5 and 4"
    ):
        model.run({"a": a, "b": b[:4]})


def test_the_kernels_sizes_do_not_capture_the_callers(device):
    call = '%e, %o = call_kernel(%x) kernel="halves" sizes=[n//2] : f32[n//2], f32[n//2]'
    given = module("%x: f32[n]", call, "%y = neg(%o)", "return %e, %y")
    for n in (0, 2, 38):
        x = normal(n)
        np.testing.assert_array_equal(outputs(given, device, x=x), [x[::2], -x[1::2]])


def test_integers_floats_and_bools_that_follow_from_sizes():
    given = module(
        "%x: f32[n]",
        "%n = sizes() type=i64 shape=[] elements=[n]",
        "%wide = cast(%n) to=f32",
        "%real = sqrt(%wide)",
        "%limit = f32[] {3}",
        "%small = less(%real, %limit)",
        '%y, %z = call_kernel(%x, %real, %small) kernel="scalars" sizes=[3*n + 1, n%2 == 0]',
        "return %y, %z",
    )
    assert launches(given) == 1
    for n in (0, 5, 10):
        x = normal(n)
        y, z = outputs(given, x=x)
        np.testing.assert_allclose(y, x * np.sqrt(n) if n < 9 else x, rtol=1e-6)
        assert z.tolist() == [3 * n + 1, n % 2 == 0]


def test_a_kernels_integers_wrap_around_when_its_operands_are_known():
    kernel = """kernel wrap(input x: i64[2], output y: i64[2]) {
      block i < 2 { y[i] = cast<i64>(cast<i8>(x[i])) }
    }"""
    statements = ["%c = i64[2] {1, 400}", '%y = call_kernel(%c) kernel="wrap"', "%z = neg(%y)"]
    given = module("", *statements, "return %z", kernels=kernel)
    assert outputs(given)[0].tolist() == [-1, 112]


def test_scalars_that_are_data():
    call = '%y, %z = call_kernel(%x, %real, %small) kernel="scalars" sizes=[0, 0]'
    given = module("%x: f32[n], %real: f32[], %small: bool[]", call, "return %y")
    x = normal(5)
    (y,) = outputs(given, x=x, real=np.array(3, np.float32), small=np.array(True))
    np.testing.assert_array_equal(y, 3 * x)


def smooth(x):
    padded = np.pad(x, 1)
    return padded[:-2] + padded[1:-1] + padded[2:]


def test_a_stencil_fuses_with_both_neighbours(device):
    call = '%s = call_kernel(%a) kernel="smooth"'
    given = module("%x: f32[n]", "%a = abs(%x)", call, "%y = neg(%s)", "return %y")
    assert launches(given) == 1
    for n in (0, 1, 2, 37):
        x = normal(n)
        np.testing.assert_allclose(outputs(given, device, x=x)[0], -smooth(abs(x)), rtol=1e-6)


def test_a_long_chain_of_stencils_is_not_inlined_without_end():
    calls = [f'%v{i + 1} = call_kernel(%v{i}) kernel="smooth"' for i in range(12)]
    given = module("%v0: f32[n]", *calls, "return %v12")
    expected = x = abs(normal(29))
    for _ in calls:
        expected = smooth(expected)
    np.testing.assert_allclose(outputs(given, v0=x)[0], expected, rtol=1e-5)


@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f16", np.float16)])
def test_a_block_that_reduces_reaches_a_template_with_its_epilogue(device, name, dtype):
    kernel = f"""kernel product[m, n, k](
      input a: {name}[m, k], input b: {name}[k, n], output c: f32[m, n]) {{
      block i < m, j < n {{
        index l < k
        c[i, j] = reduce<dot>(l; a[i, l], b[l, j])
      }}
    }}"""
    statements = ['%c = call_kernel(%a, %b) kernel="product"', "%y = abs(%c)", "return %y"]
    given = module(f"%a: {name}[m, 48], %b: {name}[48, 40]", *statements, kernels=kernel)
    assert launches(given) == 1
    assert re.search(r"kernel (matmul|simt)", str(ir.lower(given, device=device)))
    a, b = normal(37, 48, dtype=dtype), normal(48, 40, dtype=dtype)
    (y,) = outputs(given, device, a=a, b=b)
    np.testing.assert_allclose(y, abs(a.astype(np.float64) @ b), atol=1e-4)


def test_a_softmax_with_a_lookup_and_a_transposed_result(device):
    kernel = """kernel picked[n, m, rows](
      input x: f32[rows, m], input at: i64[n], output y: f32[m, n]) {
      block i < n, j < m {
        index row < rows, other < rows, k < m
        %total = reduce<sum>(k; exp(lookup(other; at[i], x[other, k])))
        y[j, i] = div(exp(lookup(row; at[i], x[row, j])), %total)
      }
    }"""
    call = '%y = call_kernel(%x, %at) kernel="picked"'
    given = module("%x: f32[r, m], %at: i64[n]", call, "return %y", kernels=kernel)
    x, at = normal(5, 19), np.array([4, 0, 4])
    powers = np.exp(x[at]).T
    np.testing.assert_allclose(outputs(given, device, x=x, at=at)[0], powers / powers.sum(0), 1e-5)
    with pytest.raises(lissom.Error, match="index"):
        outputs(given, device, x=x, at=np.array([5]))


SET = '%y = call_kernel(%t, %s) kernel="set" sizes=[1]'
IN_PLACE = f"{SET} in_place=true"
TARGET = "%x: f32[n], %s: f32[]", "%t = neg(%x)"


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ([IN_PLACE, "%z = add(%y, %t)", "return %z"], r"4:6: .* in place is read again"),
        ([IN_PLACE, "return %y, %t"], r"3:6: .* set updates in place is returned afterwards"),
    ],
)
def test_the_target_of_an_in_place_call_is_not_read_again(statements, message):
    with pytest.raises(lissom.Error, match=message):
        module(*TARGET, *statements)


@pytest.mark.parametrize(
    ("statements", "meaning", "count"),
    [
        ([IN_PLACE, "return %y"], lambda t, y: y, 2),
        # One kernel more is the copy, which the rest need.
        ([SET, "%z = add(%y, %t)", "return %z"], lambda t, y: y + t, 4),
        (["%a = abs(%t)", IN_PLACE, "%z = add(%y, %a)", "return %z"], lambda t, y: y + abs(t), 4),
        (["%u = neg(%x)", IN_PLACE, "%z = add(%y, %u)", "return %z"], lambda t, y: y + t, 4),
    ],
    ids=["in place", "read later", "reader is inlined later", "merged with a twin"],
)
def test_an_update_never_changes_a_value(device, statements, meaning, count):
    given = module(*TARGET, *statements)
    ir.verify(ir.parse(str(ir.lower(given, "simplify"))))
    assert launches(given) == count
    x, s = normal(7), np.array(9, np.float32)
    y = np.where(np.arange(7) == 1, s, -x)
    np.testing.assert_array_equal(outputs(given, device, x=x, s=s)[0], meaning(-x, y))


def test_the_callers_array_is_not_updated():
    x = np.zeros(3, np.float32)
    (y,) = outputs(module("%t: f32[n], %s: f32[]", IN_PLACE, "return %y"), t=x, s=np.float32(9))
    assert (x.tolist(), y.tolist()) == ([0, 0, 0], [0, 9, 0])


def with_ptx(address, mark=""):
    kernel = f"""kernel k(input x: u32[1], output y: u32[1]) {{
      thread t < 1
      y[0] = x[0]
      @ptx("red.global.add.u32 [%0], 1;", &{address}[0])
    }}"""
    calls = [f'%{name} = call_kernel(%x) kernel="k"' for name in ("a", "b", "unused")]
    return module("%x: u32[1]", *calls, "%y = add(%a, %b)", "return %y", kernels=kernel, mark=mark)


def test_purity_follows_from_what_a_kernel_writes():
    assert fused(with_ptx("y")).count('kernel="k_') == 1
    with pytest.raises(lissom.Error, match="2:6: this call_kernel is impure"):
        with_ptx("x")
    assert fused(with_ptx("x", "impure ")).count('kernel="k_') == 3


def test_a_kernel_may_have_any_name(device):
    kernel = 'kernel "3 é:"[n](inout x: f32[n]) {\n block { x[0; if=n > 0] = f32(1) }\n}'
    given = module("%x: f32[n]", '%y = call_kernel(%x) kernel="3 é:"', "return %y", kernels=kernel)
    assert outputs(given, device, x=np.zeros(2, np.float32))[0].tolist() == [1, 0]
