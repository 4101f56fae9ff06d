"""Chains whose size or index formulas could grow exponentially, and so never finish compiling."""

import pytest

import lissom
from oracle import Case, build, compare_with_onnx_runtime, feed_for

END = "{9223372036854775807}"


def chain(inputs, step, depth, sizes, start="x0 = Identity(x)"):
    """Repeats a step from IN to OUT. A # in a name makes it the step's own."""
    steps = (
        step.replace("IN", f"x{i}").replace("OUT", f"x{i + 1}").replace("#", str(i))
        for i in range(depth)
    )
    return Case(inputs, f"{start}  {'  '.join(steps)}  y = Identity(x{depth})", sizes)


LINE = "float[n] x"
LENGTHS = [(70, 1, 1), (3, 1, 1)]
LONG = LENGTHS[:1]
SIGNAL = "float[1,2,n] x, float[2,2,3] w"
SHUFFLE = "r# = Reshape(IN, {10, 21})  t# = Transpose(r#)  OUT = Reshape(t#, {6, 35})"

CASES = {
    "slices": chain(LINE, f"OUT = Slice(IN, {{1}}, {END})", 40, LENGTHS),
    "slices_of_ends": chain(
        LINE, f"s# = Slice(IN, {{-40}}, {END})  OUT = Concat<axis=0>(s#, x)", 24, LENGTHS
    ),
    "slices_by_shape": chain(
        LINE, "s# = Shape(IN)  e# = Sub(s#, {2})  OUT = Slice(IN, {0}, e#)", 20, LONG
    ),
    "cropped_residuals": chain(
        SIGNAL,
        f"c# = Conv(IN, w)  s# = Slice(IN, {{2}}, {END}, {{2}})  OUT = Max(c#, s#)",
        24,
        LONG,
    ),
    "residuals_cropped_by_shape": chain(
        SIGNAL,
        "c# = Conv(IN, w)  h# = Shape<start=2>(c#)  e# = Neg(h#)"
        f"  s# = Slice(IN, e#, {END}, {{2}})  OUT = Max(c#, s#)",
        12,
        LONG,
    ),
    "shuffles": chain("float[6,35] x", SHUFFLE, 24, LONG),
    "shuffles_in_an_epilogue": chain(
        "float[6,35] x, float[35,35] w", SHUFFLE, 24, LONG, start="x0 = MatMul(x, w)"
    ),
    "wide_concat": Case(LINE, f"y = Concat<axis=0>({', '.join(['x'] * 300)})", LENGTHS),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


def test_a_deep_bound_that_changes_its_sign_is_refused(device):
    model = build(CASES["slices_by_shape"])
    compiled = lissom.compile(model.SerializeToString(), device=device)
    with pytest.raises(lissom.Error, match="another sign than for large inputs"):
        compiled.run(feed_for(model, (20, 1, 1)))
