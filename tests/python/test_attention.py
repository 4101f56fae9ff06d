"""Attention in all its forms. In the sizes, n is the batch, a the new tokens and b the others."""

import numpy as np
import pytest

import lissom
from oracle import Case, build, compare_with_onnx_runtime, compiled, feed_for, normal


def padding(lengths, total):
    return (np.arange(total) < np.array(lengths)[:, None]).astype(np.int32)


def ends(n, total):
    return np.maximum(total - np.arange(n, dtype=np.int32), 1)


def lengths(each_total, longest):
    return {"last": np.array(each_total, np.int32) - 1, "total": np.array(longest, np.int32)}


def ragged(n, a, b):
    """A first prompt that is padded on the right, or sequences with pasts of several lengths."""
    return lengths(ends(n, a + b), a + b)


STEPS = [(3, 5, 0), (1, 1, 0), (3, 1, 6), (1, 4, 19)]
PAST = "float[n,2,b,16] pk, float[n,2,b,16] pv, int32[n] last, int32 total"
SEPARATE = f"float[n,a,64] q, float[n,a,32] k, float[n,a,32] v, {PAST}"


def grouped(attributes="", more="", inputs="", sizes=STEPS, given=ragged):
    return Case(
        SEPARATE + inputs,
        f"""y, yk, yv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>
                (q, k, v, pk, pv, last, total{more})""",
        sizes,
        given=given,
    )


TABLES = ", float[40,8] wc, float[40,8] ws"

CASES = {
    "grouped heads after a past": Case(
        "float[n,a,32] q, float[n,a,16] k, float[n,a,6] v, float[n,2,b,8] pk, float[n,2,b,3] pv",
        'y, yk, yv = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(q, k, v, "", pk, pv)',
        STEPS,
        opset=23,
    ),
    "a mask that hides whole rows": Case(
        "float[n,2,a,8] q, float[n,1,b,8] k, float[n,1,b,8] v, bool[n,1,a,b] mask",
        "y0 = Attention(q, k, v, mask)  y1 = Attention<softcap=2.0>(q, k, v, mask)",
        [(4, 5, 1), (2, 7, 17)],
        opset=24,
    ),
    "group query": grouped(),
    "group query in a roomy cache": grouped(
        sizes=[(2, 1, 9), (1, 3, 9), (2, 5, 9)], given=lambda n, a, b: lengths(ends(n, 5), 5)
    ),
    "group query with rotation and a window": grouped(
        ", do_rotary=1, local_window_size=3, scale=0.1", ", wc, ws", TABLES
    ),
    "group query with positions and a bias": grouped(
        ", do_rotary=1, rotary_interleaved=1",
        ", wc, ws, places, bias",
        TABLES + ", int64[n,a] places, float[n,1,a,t] bias",
        given=lambda n, a, b: (
            ragged(n, a, b)
            | {"places": np.arange(n * a).reshape(n, a) * 2 + 3, "bias": normal(n, 1, a, a + b)}
        ),
    ),
    "group query with a cap and sinks": grouped(
        ", softcap=1.5", ', "", "", "", "", wsink', ", float[4] wsink"
    ),
    "group query, smooth and not causal": grouped(", smooth_softmax=1, causal=0"),
    "group query in float16": grouped(", do_rotary=1", ", wc, ws")._replace(
        inputs=(SEPARATE + TABLES).replace("float", "float16"), tolerance=1e-2
    ),
    "group query, packed": Case(
        f"float[n,a,128] x, {PAST}",
        """y, yk, yv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>
               (x, "", "", pk, pv, last, total)""",
        STEPS,
        given=ragged,
    ),
    "projections, with each kind of mask": Case(
        "float[n,a,12] x, float[12,22] w, float[22] wb, int32[n,a] m2, int32[n,a,a] m3,"
        "int32[n] m1, int32[t] bounds, float[1,2,a,a] bias",
        "".join(
            f""" y{i} = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[8, 8, 6], scale=0.03>
                     (x, w, wb, {mask}, "", bias)"""
            for i, mask in enumerate(["m1", "bounds", "m2", "m3"])
        ),
        tolerance=2e-3,  # Rows that are all padding add -10000 to each score.
        given=lambda n, a, b: {
            "m1": ends(n, a),
            "bounds": np.concatenate([ends(n, a), np.arange(n, dtype=np.int32)]),
            "m2": padding(ends(n, a), a),
        },
    ),
    "projections after a past": Case(
        "float[n,a,8] x, float[8,24] w, float[24] wb, float[2,n,2,b,4] past",
        'y, yp = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, wb, "", past)',
        STEPS,
    ),
    "multi-head across sequences": Case(
        "float[n,a,8] q, float[n,b,8] k, float[n,b,6] v, float[22] wb, int32[n,b] mask,"
        "float[n,2,a,b] bias, float[n,2,b,4] split",
        """y0 = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, wb, mask, bias)
           y1 = com.microsoft.MultiHeadAttention<num_heads=2>(q, split, split)""",
        given=lambda n, a, b: {"mask": padding(ends(n, b), b)},
    ),
    "multi-head after a past": Case(
        "float[n,a,8] q, float[n,a,8] k, float[n,a,8] v, float[n,2,b,4] pk, float[n,2,b,4] pv",
        """y, yk, yv = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>
               (q, k, v, "", "", "", pk, pv)""",
        STEPS,
    ),
    "rotary": Case(
        "float[n,a,24] x, float[n,2,a,8] split, int64[n,a] places, float[40,4] wc, float[40,4] ws",
        """y0 = com.microsoft.RotaryEmbedding(x, places, wc, ws)
           y1 = com.microsoft.RotaryEmbedding<interleaved=1>(split, {3}, wc, ws)
           y2 = com.microsoft.RotaryEmbedding<num_heads=2, rotary_embedding_dim=8>
                    (x, places, wc, ws)
           y3 = RotaryEmbedding<num_heads=2, rotary_embedding_dim=8, interleaved=1>
                    (x, wc, ws, places)""",
        opset=23,
        given=lambda n, a, b: {"places": np.arange(n * a).reshape(n, a) % 37},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


def test_packed_heads_are_taken_apart(device):
    case = Case(
        "float[n,a,2,3,4] qkv, float[n,a,2,2,4] kv, float[n,a,8] q, float[n,a,8] k, float[n,a,8] v",
        """y0 = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v)
           y1 = com.microsoft.MultiHeadAttention<num_heads=2>(qkv)
           y2 = com.microsoft.MultiHeadAttention<num_heads=2>(q, kv)""",
    )
    qkv = normal(2, 5, 2, 3, 4)
    parts = {name: qkv[:, :, :, i].reshape(2, 5, 8) for i, name in enumerate("qkv")}
    outputs = compiled(case, device).run(parts | {"qkv": qkv, "kv": qkv[:, :, :, 1:].copy()})
    for name in ("y1", "y2"):
        np.testing.assert_allclose(outputs[name], outputs["y0"], atol=1e-5)


def test_padded_chunks_give_what_their_tokens_do_alone(device):
    case = grouped(
        ", do_rotary=1",
        ', wc, ws, "", "", "", "", "", wq, wk, counts',
        TABLES + ", float[16] wq, float[16] wk, int32[n] counts",
    )
    feed = feed_for(build(case), (2, 4, 5), lambda *_: lengths([9, 5], 9))
    feed["counts"] = np.array([4, 2], np.int32)
    alone = {name: feed[name][1:, :2] for name in "qkv"} | lengths([5], 5)
    alone |= {name: feed[name][1:, :, :3] for name in ("pk", "pv")} | {"counts": feed["counts"][1:]}
    model = compiled(case, device)
    expected, outputs = model.run(alone), model.run(feed)
    np.testing.assert_allclose(outputs["y"][1:, :2], expected["y"], atol=1e-4)
    np.testing.assert_allclose(outputs["yk"][1:, :, :5], expected["yk"], atol=1e-5)


@pytest.mark.parametrize("totals", [[9, 4], [-3, 4]])
def test_a_length_outside_the_cache_fails_the_run(totals, device):
    feed = feed_for(build(grouped()), (2, 1, 3), lambda *_: lengths(totals, 4))
    with pytest.raises(lissom.Error, match="index"):
        compiled(grouped(), device).run(feed)
