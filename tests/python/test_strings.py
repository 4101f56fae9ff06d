import numpy as np
import onnx
import pytest

import lissom
from oracle import reference_session


def one_node(op, inputs, outputs=1, device="cpu", **attributes):
    """Its outputs from Lissom, and a function that gives ONNX Runtime's. All sizes are symbolic."""
    feed = {f"x{i}": value for i, value in enumerate(inputs)}
    node = onnx.helper.make_node(op, feed, [f"y{i}" for i in range(outputs)], **attributes)
    ports = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim
        )
        for name, value in feed.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output]
    graph = onnx.helper.make_graph([node], "g", ports, results)
    opsets = [onnx.helper.make_opsetid("", 20)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    ours = lissom.InferenceSession(model.SerializeToString(), device=device).run(None, feed)
    return ours, lambda: reference_session(model).run(None, feed)


def compare(*args, **kwargs):
    ours, theirs = one_node(*args, **kwargs)
    for actual, expected in zip(ours, theirs(), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def strings(*rows):
    return np.array(rows, object)


def test_concat_broadcasts(device):
    compare("StringConcat", [strings(["a"], ["ü"]), strings("", "b", "cd")], device=device)


@pytest.mark.parametrize("attributes", [{}, {"maxsplit": 1}, {"delimiter": "--", "maxsplit": 2}])
def test_split(attributes):
    x = strings(["  a b  c ", ""], ["--a----b--", "   "])
    compare("StringSplit", [x], outputs=2, **attributes)


def test_normalizer_knows_letters_beyond_ascii():
    x = strings(["Élan", "ÜBER", "", "Жук"])
    attributes = {"stopwords": ["über"], "case_change_action": "LOWER"}
    assert one_node("StringNormalizer", [x], **attributes)[0][0].tolist() == [["élan", "", "жук"]]


@pytest.mark.parametrize(
    "pattern", ["a|ab", r"(?i)\pL+?", r"\w*$", ".", r"(?P<x>[[:alpha:]])\d{2,3}", "(a+)+b", ""]
)
def test_full_match(pattern):
    x = strings("", "a", "ab", "ab\n", "é", "Éa", "x123", "x1234", "\n", "a" * 60)
    compare("RegexFullMatch", [x], pattern=pattern)


@pytest.mark.parametrize("pattern", ["(a", r"(a)\1"])
def test_a_bad_pattern(pattern):
    with pytest.raises(lissom.Error, match=r"RegexFullMatch.*not valid"):
        one_node("RegexFullMatch", [strings("a")], pattern=pattern)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("as_strings", [False, True])
def test_ngrams(mode, as_strings, device):
    x = np.random.default_rng(0).integers(0, 3, (3, 19))
    pool = [0, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 2, 2, 2]
    tokens = {"pool_strings": list(map(str, pool))} if as_strings else {"pool_int64s": pool}
    compare(
        "TfIdfVectorizer",
        [x.astype(str).astype(object) if as_strings else x],
        device=device,
        mode=mode,
        min_gram_length=2 if as_strings else 1,
        max_gram_length=3,
        max_skip_count=2,
        ngram_counts=[0, 2, 8],
        ngram_indexes=[3, 0, 6, 1, 5, 2, 4],
        weights=[0.5, 1.0, 2.0, 4.0, 8.0, 0.25, 16.0],
        **tokens,
    )


def test_casts(device):
    types = onnx.TensorProto
    floats = np.array([0.1, -314.15926, 1e20, 3, np.nan, -np.inf], np.float32)
    for numbers in (floats, np.array([2**64 - 1], np.uint64), np.array([-7, 0], np.int8)):
        compare("Cast", [numbers], to=types.STRING, device=device)
    compare("Cast", [strings("1E8", "+INF", "-inf", "NaN", " 2.5")], to=types.FLOAT, device=device)
    compare("Cast", [strings("100.5", str(2**63 - 1), "-3")], to=types.INT64, device=device)
    with pytest.raises(lissom.Error, match='"twelve" is not a number'):
        one_node("Cast", [strings("twelve")], to=types.FLOAT)
