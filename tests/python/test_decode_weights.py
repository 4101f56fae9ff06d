"""Few rows and many have different kernels, which read one copy of the weights."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import decode
import decoders
import lissom
from cpu_engines import onnxruntime_session
from decode_engines import lissom_step, onnxruntime_step, tokens

CONFIG = decoders.Config(layers=1, width=256, heads=4, groups=2, hidden=2080, words=41)
ROTARY_TABLES = 4 * decoders.PLACES * CONFIG.depth  # Bytes.


def file_bytes(model, folder):
    model.save(folder / "model.lsm")
    return (folder / "model.lsm").stat().st_size


@pytest.mark.parametrize(
    ("trained_in", "accuracy_level", "most_bytes"),
    [(np.float32, None, 4.3), (ml_dtypes.bfloat16, None, 2.3), (np.float32, 1, 0.9)],
)
def test_a_decoders_weights_are_held_once_and_narrow(
    trained_in, accuracy_level, most_bytes, tmp_path
):
    weights = decoders.make_weights(CONFIG, np.float32)
    weights = {name: array.astype(trained_in).astype("f") for name, array in weights.items()}
    path = decoders.write_microsoft(tmp_path / "model.onnx", CONFIG, weights, accuracy_level)
    model = lissom.compile(path)
    count = sum(map(np.size, weights.values()))
    assert file_bytes(model, tmp_path) < most_bytes * count + ROTARY_TABLES

    ids = tokens(CONFIG, batch=2, cached=37)
    step = lissom_step(model, ids)
    step.run()
    expected = onnxruntime_step(onnxruntime_session(path, 1), CONFIG, ids).logits()
    assert decode.error_of(step.logits(), expected) < 1e-5


def packed(codes, bits):
    """Along the last axis, with the first in the low bits."""
    if bits == 8:
        return codes
    even = np.pad(codes, [(0, 0), (0, codes.shape[1] % 2)])
    return even[:, ::2] | even[:, 1::2] << 4


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "likely_rows"),
    [(4, 16, False, 1), (4, 128, True, 70), (8, 32, True, 5), (8, 64, False, 70)],
)
def test_matmul_n_bits_keeps_its_codes(bits, block, has_zeros, likely_rows, device, tmp_path):
    depth, columns, random = 864, 1001, np.random.default_rng(0)
    blocks = -(-depth // block)
    codes = random.integers(1 << bits, size=(columns, blocks * block), dtype=np.uint8)
    zeros = random.integers(1 << bits, size=(columns, blocks), dtype=np.uint8)
    scales = random.standard_normal((columns, blocks), np.float32)
    weights = {"b": packed(codes, bits).reshape(columns, blocks, -1), "s": scales}
    if has_zeros:
        weights["z"] = packed(zeros, bits)
    else:
        zeros[:] = 1 << bits - 1
    matrix = (codes - zeros.astype("d").repeat(block, 1)) * scales.repeat(block, 1)

    source = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        main (float[n, {depth}] x) => (float[n, {columns}] y) {{
          y = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block}>
              (x, {", ".join(weights)})
        }}""")
    source.graph.initializer.extend(onnx.numpy_helper.from_array(a, k) for k, a in weights.items())
    hint = {"x": (likely_rows, depth)}
    model = lissom.compile(source.SerializeToString(), device=device, opt_shapes=hint)
    assert file_bytes(model, tmp_path) < 1.5 * depth * columns
    for rows in (1, 5, 70):
        x = random.standard_normal((rows, depth), np.float32)
        assert decode.error_of(model.run({"x": x})["y"], x @ matrix[:, :depth].T) < 2e-6
