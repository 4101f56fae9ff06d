"""The operations and scopes that only an option or a rare model brings about are text too."""

import numpy as np
import onnx
import pytest

import lissom
import offload_cases
import small_decoders
from lissom import ir
from oracle import build
from test_cli import fails_in_a_line
from test_language import compiled, floats, refused
from test_language_errors import STAGES, fails_at, graph


def decoder():
    return small_decoders.decoder("plain")


def packed_matmul():
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        packed (float[n, 64] x) => (float[n, 24] y) {
          y = com.microsoft.MatMulNBits<K = 64, N = 24, bits = 4, block_size = 32>(x, codes, scales)
        }""")
    weights = {"codes": rng.integers(256, size=(24, 2, 16), dtype=np.uint8), "scales": floats(48)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, k) for k, a in weights.items())
    return model


def convolutions():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        twice (float[n, 8, h, w] x) => (float[n, 8, ?, ?] y) { t = Conv(x, k)  y = Conv(t, k) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(8, 8, 3, 3), "k"))
    return model


@pytest.mark.parametrize(
    ("make", "options", "stage", "word"),
    [
        (decoder, {"entry": "step", "target": "x86-64-v3"}, "simplify", "= cache("),
        (
            decoder,
            {"entry": "step", "target": "sm_90", "precision": "fp16"},
            "import",
            "stored=f16",
        ),
        (packed_matmul, {"target": "x86-64-v3"}, "simplify", "= unpack("),
        (packed_matmul, {"target": "sm_90", "precision": "fp16"}, "simplify", "= unpack("),
        (
            lambda: build(offload_cases.LINEAR),
            {"offload": "cublas", "target": "sm_80", "precision": "fp16"},
            "schedule",
            "= offload(",
        ),
        (convolutions, {"target": "adreno"}, "schedule", " in texture"),
    ],
    ids=["cache", "half cache", "unpack", "half unpack", "offload", "texture"],
)
def test_every_stage_parses_back_and_leads_to_the_same_loops(make, options, stage, word, tmp_path):
    onnx.save(make(), tmp_path / "model.onnx")
    module = ir.load(tmp_path / "model.onnx", **options)
    assert word in ir.print(ir.lower(module, stage, **options))
    for each in STAGES:
        lowered = ir.lower(module, each, **options)
        ir.save(lowered, tmp_path / "stage.lir")
        loaded = ir.load(tmp_path / "stage.lir")
        ir.assert_structural_equal(loaded, lowered)
        ir.assert_structural_equal(ir.lower(loaded, **options), ir.lower(lowered, **options))


CACHE = '%a = cache(%x) name="k" shape=[n] capacity=8'
FILL = """kernel k(output t: f32[1, 1, 1, 4] in texture) {
block i < 4 { t[0, 0, 0, i] = f32(0) } }"""
OFFLOAD = '%y = offload(%x) library="cublas" names=["x", "y"] body=graph(%a: f32[n]) { return %a }'


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('%y = cache(%x) name="j" shape=[n] axis=1', "f32[n] has no axis 1"),
        ('%y = cache(%x) name="j" shape=[n] capacity=n stored=i8', "cannot be stored as i8"),
        ('%y = cache() name="j" shape=[9] capacity=8', "9 rows exceed the cache's capacity, 8"),
        ('%y = cache() name="k" shape=[n] capacity=8 stored=f16', "as f32 of rank 1 already"),
        ('%y = cache() name="k" shape=[n, 2] capacity=8', "as f32 of rank 1 already"),
        (
            f"%y = loop(%x) count=2 index=[i] carried=1 body=graph(%x: f32[n]) {{ {CACHE}\n"
            "return %a }",
            "a cache must stand in the main graph",
        ),
        ("%y = unpack(%words, %x) bits=3", "a code has 4 or 8 bits, got 3"),
        ("%y = unpack(%words, %words) columns=16", "scales and zeros must be f32, got u32"),
        ("%y = unpack(%words, %x) columns=17", "the sizes of the words must be equal, got 1 and 2"),
        (OFFLOAD.replace("(%x)", "(%words)"), "operand 0 must be a plain f32[n], got u32"),
        (OFFLOAD.replace(', "y"', ""), "expected 2 names, got 1"),
        (OFFLOAD.replace("names", "min=[1] names"), "must each have 1 numbers for each profile"),
        (OFFLOAD.replace("{ ", "{ %b = to_device(%a)\n"), "its body cannot have to_device"),
        ('%y = call_kernel() kernel="k"', "t is a texture, which only a call after fusion takes"),
    ],
)
def test_a_mistake_is_refused_at_its_line(statement, message):
    text = graph("%x: f32[n], %words: u32[1, 4, 16]", CACHE, statement, "return %y")
    with fails_at(r"3:\d+", message):
        ir.parse(f"{text}\n{FILL}")


def test_caches_of_one_name_are_one_storage(device):
    text = graph(
        "%x: f32[n], %more: f32[m], %room: f32[c]",
        CACHE,
        '%b = cache(%more) name="k" shape=[n + m] capacity=c',
        "%sums = scan(%b) reducer=sum axis=0",
        "return %a, %sums, rows = %b, k = %b",
    )
    model = compiled(text, device=device)
    outputs = model.run({"x": [1, 2], "more": [3], "room": floats(8)})
    assert (outputs["sums"].tolist(), outputs["rows"].tolist()) == ([1, 3, 6], [1, 2, 3])
    assert outputs["k"].shape == (8,) and outputs["k"][:3].tolist() == [1, 2, 3]
    with fails_at("3:6", "must have room for the same sizes, got 8 and 20"):
        model.run({"x": [1, 2], "more": floats(17), "room": floats(20)})


def test_the_interpreter_refuses_a_cache(tmp_path):
    (tmp_path / "m.lir").write_text(graph("%x: f32[n]", CACHE, "return %a"))
    np.savez(tmp_path / "in.npz", x=floats(3))
    words = ["run", tmp_path / "m.lir", "--interpret", "-i", tmp_path / "in.npz"]
    assert "m.lir:2:6: the interpreter keeps no state" in fails_in_a_line(*words)


def test_a_written_offload_means_its_body(capfd):
    text = graph("%x: f32[n]", OFFLOAD.replace("return %a", "%b = neg(%a)\nreturn %b"), "return %y")
    assert compiled(text).run({"x": [1, 2]})["y"].tolist() == [-1, -2]
    assert "own kernels instead of cublas" in capfd.readouterr().err


def test_a_texture_is_refused_at_its_kernel_by_a_target_that_has_none():
    text = graph(
        "",
        "%t = alloc() type=f32 shape=[1, 1, 1, 4] scope=texture",
        'call(%t) kernel="k"',
        "return",
    )
    with refused("<text>:6:8: t is a texture, which the target sm_90 does not have"):
        lissom.compile(ir.parse(f"{text}\n{FILL}"), target="sm_90")
