"""Einsum, norms, and the fused layers that ONNX Runtime's optimisers write."""

import math

import numpy as np
import pytest

import lissom
from oracle import WITH_ZEROS, Case, build, compare_with_onnx_runtime, each, feed_for

CASES = {
    "GELUs": Case(
        "float[n,a,9] x, float[9] w",
        each(
            "com.microsoft.Gelu(x)",
            "com.microsoft.BiasGelu(x, w)",
            "com.microsoft.FastGelu(x, w)",
            "com.microsoft.FastGelu(x)",
            "com.microsoft.QuickGelu(x)",
        ),
    ),
    "FusedMatMul": Case(
        "float[n,a,b] x, float[a,n,b] z, float[a] v",
        each(
            "com.microsoft.FusedMatMul<transB=1, alpha=0.5>(x, x)",
            "com.microsoft.FusedMatMul<transA=1, transBatchB=1>(x, z)",
            "com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(z, z)",
            "com.microsoft.FusedMatMul<transA=1>(v, x)",
        ),
    ),
    "norms after a sum": Case(
        "float[n,a,9] x, float[n,a,9] z, float[a,9] rows, float[9] wg, float[9] wb, float[9] wc",
        """y0, "", "", y1 = com.microsoft.SkipLayerNormalization(x, z, wg, wb, wc)
           y2 = com.microsoft.SkipLayerNormalization<epsilon=0.5>(x, rows, wg)
           y3, "", "", y4 = com.microsoft.SkipSimplifiedLayerNormalization(x, z, wg, wc)
           y5, y6 = SimplifiedLayerNormalization<axis=-1, epsilon=0.1, stash_type=1>(x, wg)""",
    ),
    "EmbedLayerNormalization": Case(
        "int32[n,a] ids, int32[n,a] bits, int32[1,a] places, float[11,9] ww, float[40,9] wp,"
        "float[2,9] ws, float[9] wg, float[9] wb",
        """y0, y1, y2 = com.microsoft.EmbedLayerNormalization(ids, bits, ww, wp, ws, wg, wb, bits)
           y3, y4 = com.microsoft.EmbedLayerNormalization(ids, "", ww, wp, "", wg, wb, "", places)
        """,
        given=lambda n, a, b: {
            "ids": np.arange(n * a, dtype=np.int32).reshape(n, a) % 11,
            "bits": (np.arange(a) < a - np.arange(n)[:, None]).astype(np.int32),
            "places": np.arange(a, dtype=np.int32)[None] + 2,
        },
    ),
    "BatchNormalization of each element": Case(
        "float[n,3,2] x, float[3,2] w",
        "v = Abs(w)  y = BatchNormalization<spatial=0>(x, w, w, w, v)",
        opset=7,
    ),
    "BatchNormalization of a vector": Case(
        "float[a] x", "y = BatchNormalization(x, {2.0}, {1.0}, {0.5}, {3.0})"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


def compare_with(function, case, device):
    model = build(case)
    compiled = lissom.compile(model.SerializeToString(), device=device)
    for sizes in case.sizes:
        feed = feed_for(model, sizes, case.given)
        outputs = compiled.run(feed)
        for value, expected in zip(model.graph.output, function(**feed), strict=True):
            assert outputs[value.name].shape == np.shape(expected), f"{value.name} at {sizes}"
            np.testing.assert_allclose(outputs[value.name], expected, rtol=1e-4, atol=2e-4)


EQUATIONS = {
    "nab,nbc->cna": "x z",
    "...ab,...cb": "x x",
    "nab,nbc,cb->a": "x z m",
    "cb,na,nbc": "m u z",
    "aba->ab": "d",
    "aba,cb": "d m",
    "nab,nab->n": "x one",
    "...ab,...cb->...ac": "x m",
    "Ba,aA": "u v",
    "na,cb->bnc": "u m",
}


@pytest.mark.parametrize("dtype", ["float", "int32"])
def test_einsum(dtype, device):
    shapes = {"x": "n,a,b", "z": "n,b,3", "m": "3,b", "u": "n,a", "v": "a,2", "d": "a,b,a"}
    inputs = ", ".join(f"{dtype}[{s}] {name}" for name, s in (shapes | {"one": "n,1,b"}).items())
    chosen = list(EQUATIONS.items())[: None if dtype == "float" else 3]
    body = each(*(f'Einsum<equation="{e}">({", ".join(names.split())})' for e, names in chosen))
    compare_with(
        lambda **feed: [np.einsum(e, *map(feed.get, names.split())) for e, names in chosen],
        Case(inputs, body, WITH_ZEROS),
        device,
    )


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ab,bc", "2 terms for 1 input"),
        ("abc", "does not suit"),
        ("a.b", "only letters"),
        ("ab->c", "in an input"),
        ("ab->aa", "once"),
        ("aa", "no diagonal"),
    ],
)
def test_a_bad_equation_is_refused(equation, message):
    model = build(Case("float[2,3] x", f'y = Einsum<equation="{equation}">(x)'))
    with pytest.raises(lissom.Error, match=message):
        lissom.compile(model.SerializeToString())


def test_integer_gemm_with_fractions(device):
    case = Case("int32[a,b] x, int32[a] c", "y = Gemm<alpha=0.5, beta=1.5, transB=1>(x, x, c)")
    compare_with(lambda x, c: [np.trunc(0.5 * (x @ x.T) + 1.5 * c)], case, device)


def test_grouped_matmul(device):
    case = Case(
        "float[a,b] x, float[5,b,9] m, float[5,9,b] t, float[5,9] bias, int64[a,n] groups",
        each("GroupedMatMul(x, m, groups, bias)", "GroupedMatMul<transB=1>(x, t, groups)"),
        WITH_ZEROS,
        opset=29,
        given=lambda n, a, b: {"groups": np.arange(a * n).reshape(a, n) * 3 % 5},
    )

    def expected(x, m, t, bias, groups):
        first = np.einsum("ak,askn->asn", x, m[groups]) + bias[groups]
        return first, np.einsum("ak,asnk->asn", x, t[groups])

    compare_with(expected, case, device)


def test_layers_of_diffusion_models(device):
    """ONNX Runtime has these only for GPUs."""
    case = Case(
        "float[n,a,b,6] x, float[6] g, float[6] c, float[n,6] skip, float[4,1,3,6] f, float[4] d,"
        "float[n,a,6] t",
        """y0 = com.microsoft.GroupNorm<groups=2, activation=1>(x, g, c)
           y1, y2 = com.microsoft.SkipGroupNorm<groups=2, activation=0>(x, g, c, skip, c)
           first = Transpose<perm=[0, 3, 1, 2]>(x)
           y3 = com.microsoft.GroupNorm<groups=2, activation=0, channels_last=0>(first, g, c)
           y4 = com.microsoft.NhwcConv<pads=[0, 1, 0, 1]>(x, f, d)
           y5 = com.microsoft.BiasSplitGelu(t, c)
           y6 = com.microsoft.BiasAdd(t, c, t)""",
    )

    def expected(x, g, c, skip, f, d, t):
        def norm(x):
            groups = x.reshape(len(x), -1, 2, 3)
            centred = groups - groups.mean((1, 3), keepdims=True)
            unit = centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
            return unit.reshape(x.shape) * g + c

        total = x + c + skip[:, None, None]
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=2)
        value, gate = np.split(t + c, 2, axis=-1)
        return (
            norm(x) / (1 + np.exp(-norm(x))),
            norm(total),
            total,
            norm(x).transpose(0, 3, 1, 2),
            np.einsum("nabck,fkc->nabf", windows, f[:, 0]) + d,
            value * gate * (1 + np.vectorize(math.erf)(gate / math.sqrt(2))) / 2,
            t + c + t,
        )

    compare_with(expected, case, device)
