"""What a kernel's text may not say, and tile operations on a CPU."""

import re

import numpy as np
import pytest

import lissom
from lissom import ir


def kernel(body, dtype="f32"):
    """Its body starts on line 6."""
    return ir.parse(
        f"""graph main(%x: {dtype}[n, 64]) {{
          %y = call_kernel(%x) kernel="k"
          return %y
        }}
        kernel k[n](input x: {dtype}[n, 64] align=16, output y: {dtype}[n, 64] align=16) {{
{body}
        }}"""
    )


EACH = "block i < n, j < 64 {\n"
SHARED = "thread t < 128\nshared s: f32[8, 32] swizzle=128\nshared m: u64[]\n"


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (EACH + "y[i, j] = x[i, j + 1]\n}", 7, "x is accessed at 64, and its axis 1 has 64"),
        (EACH + "y[i, j] = x[i - 1, j]\n}", 7, "x is accessed at -1"),
        (EACH + "y[n - i, j] = f32(0)\n}", 7, "y is accessed at n, and its axis 0 has n"),
        (EACH + "index k < 65\ny[i, j] = reduce<sum>(k; x[i, k])\n}", 8, "x is accessed at 64"),
        ("for i < n {\n%v = x[i, 60; lanes=8]\n}", 7, "x is accessed at 64*n + 3"),
        ("local r: f32[4]\nunrolled i < 5 {\nr[i] = f32(0)\n}", 8, "r is accessed at 4"),
        ("thread t < 64\nshared s: f32[32]\nif t >= 32 {\n}\ns[t] = f32(0)", 10, "accessed at 63"),
        (EACH + "x[i, j] = f32(0)\n}", 7, "x is only for reading"),
        (EACH + "y[i, j] = i32(0)\n}", 7, "y holds f32, got i32"),
        (EACH + "y[i, j] = y[i, j]\n}", 7, "a block cannot read its output y"),
        (EACH + "}", 6, "a block must store something"),
        (
            EACH + "index k < 64\n%v = x[i, k]\ny[i, j] = add(reduce<sum>(k; %v), %v)\n}",
            9,
            "k is used outside the reduce or lookup that binds it",
        ),
        (
            EACH + "index k < 64\ny[i, j] = reduce<sum>(k; reduce<max>(k; x[i, k]))\n}",
            8,
            "k is bound twice",
        ),
        ("for i < n {\nshared s: f32[i]\n}", 7, "so it cannot depend on i"),
        ("grid a < n, b < a", 6, "so it cannot depend on a"),
        ("%p = add(&x[0, 0], u64(1))", 6, "only an intrinsic takes an address"),
        ("%v = cast<f32>(cast<i32>(@barrier()))", 6, "barrier gives no value"),
        ("local r: string[1]", 6, "kernels see string as"),
        ("local r: f32[4] align=24", 6, "no power of two"),
        ("shared s: f32[8, 16] swizzle=128", 6, "a multiple of 8 rows of 128 bytes"),
        (SHARED + "%v = s[0, 2; lanes=4]", 9, "a vector in the swizzled s must be aligned"),
        ("fragment f: f32[16, 8]\nf[0, 0] = f32(0)", 7, "no one thread has the elements of f"),
        ("fragment f: f32[16, 8]\n@prefetch<1>(&f[0, 0])", 7, "only a tile operation takes"),
        (SHARED + "@copy<16, 32>(&s[0, 0], &x[0, 0])", 9, "does not fit s"),
        (SHARED + "@copy<8, 32>(&x[0, 0], &s[0, 0])", 9, "x is only for reading"),
        (SHARED + "@gemm<8, 8, 32>(&s[0, 0], &s[0, 0], &s[0, 0])", 9, "sums into a fragment"),
        (SHARED + "@tma_load<8, 16>(&s[0, 0], &x[0, 0], &m[])", 9, "as long as those of the box"),
        (SHARED + "@tma_load<8, 32>(&s[0, 0], &x[0, 1], &m[])", 9, "multiple of 16 bytes in x"),
        ('@ptx("mov.b32 %0, %1;", i32(0))', 6, "the PTX uses %1"),
        ("@ptx('\" : : ); //')", 6, "with no quotes"),
    ],
)
def test_a_mistake_is_refused_at_its_line(body, line, message):
    with pytest.raises(lissom.Error, match=rf":{line}:\d+: .*{re.escape(message)}"):
        kernel(body)


@pytest.mark.parametrize(
    "body",
    [
        EACH + "y[i, j] = x[i - 1, j + 1; if=(i > 0)*(j < 63)]\n}",
        EACH + "y[i, j] = choose(j == 63; f32(0), x[i, j + 1])\n}",
        "y[3, 0] = x[5, 0]",
        "thread t < 64\nshared s: f32[32]\nif t < 32 { %v = s[t] } else { %v = s[t - 32] }",
        "for i < n {\n%v = x[i, 60; lanes=8, count=4]\n}",
        "for i < 0 {\ny[n, 0] = f32(0)\n}",
    ],
)
def test_an_access_that_may_be_right_passes(body):
    ir.verify(kernel(body))


@pytest.mark.parametrize(
    "body",
    [
        EACH
        + "%0 = x[i, j]\n"
        + "".join(f"%{i + 1} = {'neg(' * 400}%{i}{')' * 400}\n" for i in range(200))
        + "y[i, j] = %200\n}",
        "bind i0 < n = i32(0)\n" + "".join(f"bind i{i + 1} < i{i} = i32(0)\n" for i in range(9999)),
        "if 1 {\n" * 50000,
    ],
    ids=["values", "indices", "branches"],
)
def test_no_chain_exhausts_the_stack(body):
    with pytest.raises(lissom.Error, match=r"deep|nest|at most"):
        kernel(body)


def test_a_constant_size_wraps_around_in_its_type():
    given = kernel("%a = size<i8>(200)\n%b = size<u16>(-1)")
    ir.assert_structural_equal(given, kernel("%a = i8(-56)\n%b = u16(65535)"))


FRAGMENT = "thread t < 128\nfragment f: f32[64, 64]\n"
STORE = "@copy<64, 64>(&y[0, 0], &f[0, 0])"


@pytest.mark.parametrize(
    ("body", "target", "line", "message"),
    [
        ("@barrier()", "x86-64-v3", 6, "@barrier is for the device cuda"),
        ('@ptx("st.global.u32 [%0], 0;", &y[0, 0])', "x86-64-v3", 6, "@ptx is for the device cuda"),
        ("thread t < 32\n@cluster_arrive()", "sm_80", 7, "needs the architecture 90 or later"),
        ("thread t < 128\n@warpgroup_commit()", "sm_100", 7, "needs the architecture 90, and"),
        ("thread t < 128\ntensor s: f32[128, 32]", "sm_90", 7, "only sm_100 has tensor memory"),
        ("thread t < 2048", "sm_90", 5, "at most 1024 threads"),
        ("thread t < 32\nshared s: f32[50000]", "sm_80", 5, "needs 200000 bytes of shared memory"),
        ("thread t < 1\n%v = x[0, 0; lanes=4, count=3]", "sm_90", 7, "use if= in place of count="),
        ("thread t < 128\nfragment f: f32[32, 8]", "sm_90", 7, "rows must be a multiple of 64"),
        (FRAGMENT + f"if t < 64 {{\n{STORE}\n}}", "sm_90", 9, "all the threads that declared f"),
        (FRAGMENT + f"if t%2 == 0 {{\n{STORE}\n}}", "sm_90", 9, "reached by a range of threads"),
        (FRAGMENT + f"if t < n {{\n{STORE}\n}}", "sm_90", 9, "reached by a range of threads"),
        (FRAGMENT + "@copy<64, 64>(&y[t, 0], &f[0, 0])", "sm_90", 8, "the same operands"),
        (FRAGMENT + "block i < 64, j < 64 {\nf[j, i] = f32(0)\n}", "sm_90", 8, "in their order"),
        (SHARED + "@copy<8, 32>(&s[0, 0], &x[0, 0], &m[])", "sm_80", 9, "the target is sm_80"),
    ],
)
def test_what_the_target_cannot_run_is_refused_at_its_line(body, target, line, message):
    with pytest.raises(lissom.Error, match=rf"^<text>:{line}:\d+: .*{re.escape(message)}"):
        ir.lower(kernel(body), target=target)


@pytest.mark.parametrize("swizzle", ["", "swizzle=128"])
def test_tile_operations_on_a_cpu(swizzle):
    """Each 8 rows' products with the first 64 rows, less their largest."""
    model = lissom.compile(
        kernel(
            f"""grid top < (n + 7)//8
            shared rows: f16[8, 64] {swizzle or "align=32"}
            shared largest: f32[8]
            fragment sums: f32[8, 64]
            @copy<8, 64>(&rows[0, 0], &x[8*top, 0])
            @gemm<8, 64, 64>(&sums[0, 0], &rows[0, 0], &x[0, 0], bool(false))
            @reduce<max, 8, 64>(&largest[0], &sums[0, 0])
            block i < 8, j < 64 {{ sums[i, j] = sub(sums[i, j], largest[i]) }}
            @copy<8, 64>(&y[8*top, 0], &sums[0, 0])""",
            "f16",
        )
    )
    for n in (0, 1, 67):
        x = np.random.default_rng(n).standard_normal((n, 64)).astype(np.float16)
        sums = x.astype(np.float64) @ np.pad(x, [(0, 64), (0, 0)])[:64].T
        expected = sums - sums.max(axis=1, keepdims=True)
        np.testing.assert_allclose(model.run({"x": x})["y"], expected, rtol=1e-3, atol=1e-3)
