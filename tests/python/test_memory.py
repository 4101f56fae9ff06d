"""How much working memory a model takes."""

import subprocess
import sys

import numpy as np
import pytest

import lissom
from lissom import ir
from test_cli import succeeds

# Loops, which fusion cannot remove: each call needs storage for its result.
REVERSE = """
kernel reverse[n](input x: f32[n], output y: f32[n]) {
  for i < n { y[i] = x[n - 1 - i] }
}
"""


def graph(*statements):
    return "\n".join(["graph main(%x: f32[n]) {", *statements, "}", REVERSE])


def reverse(result, operand):
    return f'%{result} = call_kernel(%{operand}) kernel="reverse"'


@pytest.fixture
def footprint(tmp_path):
    """The arena and the most that is alive in it, in tensors of n elements."""

    def measure(text, n):
        (tmp_path / "m.lir").write_text(text)
        report = succeeds("inspect", tmp_path / "m.lir", "--shapes", f"x:{n}", "--json")
        return [report["programs"][0][key] / (4 * n) for key in ("arena_bytes", "live_bytes")]

    return measure


def run(text, x):
    return lissom.compile(ir.parse(text)).run({"x": x})["y"]


X = np.random.default_rng(0).standard_normal(37).astype(np.float32)


def test_a_chain_takes_turns_in_two_buffers_at_any_size(footprint):
    steps = [reverse(f"v{i + 1}", f"v{i}") for i in range(8)]
    text = graph(reverse("v0", "x"), *steps, "return y = %v8")
    assert footprint(text, 1024) == footprint(text, 1 << 20) == [2, 2]
    np.testing.assert_array_equal(run(text, X), X[::-1])


def test_an_elementwise_kernel_overwrites_an_operand_that_dies(footprint):
    text = graph(reverse("a", "x"), "%b = add(%a, %x)", reverse("y", "b"), "return %y")
    assert footprint(text, 1024) == [1, 1]
    np.testing.assert_array_equal(run(text, X), X + X[::-1])


@pytest.mark.parametrize(
    ("middle", "end", "meaning"),
    [
        (["%b = neg(%a)"], [reverse("c", "b"), "%y = sub(%c, %a)"], lambda a: -a[::-1] - a),
        (
            ["%s = slice(%a) axis=0 start=n - 1 count=n step=-1", "%b = sub(%a, %s)"],
            [reverse("y", "b")],
            lambda a: a[::-1] - a,
        ),
    ],
    ids=["read later", "read at another index"],
)
def test_an_operand_that_is_still_needed_is_not_overwritten(middle, end, meaning):
    text = graph(reverse("a", "x"), *middle, *end, "return %y")
    assert "inout" not in str(ir.lower(ir.parse(text), "fuse"))
    np.testing.assert_array_equal(run(text, X), meaning(X[::-1]))


def test_an_update_in_place_between_kernels_that_overlap(device):
    text = """graph main(%x: f32[n, 64], %w: f32[64, 64]) {
      %a = matmul(%x, %w)
      %b = matmul(%a, %w)
      %t = transpose(%b) perm=[1, 0]
      %c = matmul(%t, %a)
      %d = abs(%a)
      %y = matmul(%d, %c)
      return %y
    }"""
    assert "inout" in str(ir.lower(ir.parse(text), "fuse"))
    model = lissom.compile(ir.parse(text), device=device)
    rng = np.random.default_rng(0)
    for n in (1, 301, 301, 301):
        x, w = (rng.standard_normal((rows, 64)).astype(np.float32) / 8 for rows in (n, 64))
        a = x.astype(np.float64) @ w
        expected = abs(a) @ ((a @ w).T @ a)
        np.testing.assert_allclose(model.run({"x": x, "w": w})["y"], expected, atol=1e-4)


PEAK = """
import sys, numpy, lissom
model = lissom.load(sys.argv[1])
model.run({"count": numpy.array(1)})
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before = peak()
print(model.run({"count": numpy.array(1 << 23)})["y"][0])
print(peak() - before)
"""


def test_values_whose_size_came_from_data_are_released(tmp_path):
    steps = [
        f"read(%count) symbols=[m{i}]\n{reverse(f'r{i}', f'v{i}')}\n"
        f"%k{i} = match_cast(%r{i}) : f32[m{i}]\n%v{i + 1} = neg(%k{i})"
        for i in range(16)
    ]
    text = "\n".join(
        [
            "graph main(%count: i64[]) {\nread(%count) symbols=[n]",
            "%numbers = iota() count=n\n%v0 = cast(%numbers) to=f32",
            *steps,
            f"%y = reduce(%v16) reducer=max axes=[0]\nreturn %y\n}}{REVERSE}",
        ]
    )
    lissom.compile(ir.parse(text)).save(tmp_path / "m.lsm")
    command = [sys.executable, "-c", PEAK, tmp_path / "m.lsm"]
    largest, kilobytes = map(float, subprocess.check_output(command, timeout=120).split())
    assert largest == (1 << 23) - 1
    assert kilobytes < 5 * (32 << 10)  # Of 33 values of 32 MB.
