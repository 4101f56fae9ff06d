"""A two-layer transformer with random weights and MiniLM's inputs, for when there is no network."""

from __future__ import annotations

import re
import zlib

import numpy as np
from onnx import numpy_helper, parser

VOCABULARY, WIDTH, HEADS, LAYERS = 4096, 128, 4, 2

_LAYER = """
    q{n} = MatMul(x{n}, query{n})
    k{n} = MatMul(x{n}, key{n})
    v{n} = MatMul(x{n}, value{n})
    q_split{n} = Reshape(q{n}, split)
    k_split{n} = Reshape(k{n}, split)
    v_split{n} = Reshape(v{n}, split)
    q_heads{n} = Transpose <perm = [0, 2, 1, 3]> (q_split{n})
    k_heads{n} = Transpose <perm = [0, 2, 3, 1]> (k_split{n})
    v_heads{n} = Transpose <perm = [0, 2, 1, 3]> (v_split{n})
    scores{n} = MatMul(q_heads{n}, k_heads{n})
    masked{n} = Add(scores{n}, mask)
    weights{n} = Softmax(masked{n})
    heads{n} = MatMul(weights{n}, v_heads{n})
    gathered{n} = Transpose <perm = [0, 2, 1, 3]> (heads{n})
    attended{n} = Reshape(gathered{n}, merge)
    mixed{n} = Add(x{n}, attended{n})
    wide{n} = MatMul(mixed{n}, up{n})
    active{n} = Gelu(wide{n})
    narrow{n} = MatMul(active{n}, down{n})
    sum{n} = Add(mixed{n}, narrow{n})
    x{following} = LayerNormalization(sum{n}, scale)
"""

_MODEL = """
<ir_version: 9, opset_import: ["" : 20]>
encoder (int64[batch, tokens] input_ids, int64[batch, tokens] attention_mask,
         int64[batch, tokens] token_type_ids) => (float[batch, tokens, {width}] last_hidden_state)
<int64[4] split = {{0, 0, {heads}, {head_width}}}, int64[3] merge = {{0, 0, {width}}},
 int64[2] mask_axes = {{1, 2}}, float one = {{1}}, float large = {{10000}}>
{{
    word = Gather(words, input_ids)
    type = Gather(types, token_type_ids)
    x0 = Add(word, type)
    kept = Cast <to = 1> (attention_mask)
    hidden = Sub(kept, one)
    penalty = Mul(hidden, large)
    mask = Unsqueeze(penalty, mask_axes)
    {layers}
    last_hidden_state = Identity(x{depth})
}}
"""


def tokenize(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) % VOCABULARY for word in re.findall(r"\w+", text.lower())]


def build() -> bytes:
    layers = "".join(_LAYER.format(n=n, following=n + 1) for n in range(LAYERS))
    model = parser.parse_model(
        _MODEL.format(
            width=WIDTH, heads=HEADS, head_width=WIDTH // HEADS, layers=layers, depth=LAYERS
        )
    )
    random = np.random.default_rng(0)
    weights = {
        "words": random.normal(size=(VOCABULARY, WIDTH)),
        "types": random.normal(scale=0.1, size=(2, WIDTH)),
        "scale": np.ones(WIDTH),
    }
    square = (WIDTH, WIDTH)
    shapes = dict.fromkeys(("query", "key", "value"), square)
    shapes |= {"up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    for n in range(LAYERS):
        weights |= {f"{name}{n}": random.normal(0, 0.02, shape) for name, shape in shapes.items()}
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return bytes(model.SerializeToString())
