"""Decoders of the Llama family with seeded weights, as ONNX files in the forms of exporters."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]

EPSILON = 1e-5
ROTARY_BASE = 100_000.0
PLACES = 4096
BLOCK = 32  # Of weights that are codes.


@dataclass(frozen=True)
class Config:
    layers: int
    width: int
    heads: int
    groups: int  # The heads of keys and values.
    hidden: int
    words: int

    @property
    def depth(self) -> int:
        return self.width // self.heads

    def frequencies(self) -> Array:
        return (ROTARY_BASE ** -(np.arange(0, self.depth, 2) / self.depth)).astype("f")

    def caches(self) -> list[str]:
        return [f"{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """By the names of transformers. The embeddings are also the last layer's weights."""
        width, shared = self.width, self.groups * self.depth
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (shared, width),
            "self_attn.v_proj": (shared, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (self.hidden, width),
            "mlp.up_proj": (self.hidden, width),
            "mlp.down_proj": (width, self.hidden),
        }
        layers = {f"layers.{n}.{name}": layer[name] for n in range(self.layers) for name in layer}
        return {"embed_tokens": (self.words, width), **layers, "norm": (width,)}


CONFIGS = {
    "SmolLM2-135M": Config(30, 576, 9, 3, 1536, 49152),
    "Llama-3.2-1B": Config(16, 2048, 32, 8, 8192, 128256),
    "tiny": Config(2, 128, 2, 1, 256, 320),
}


def make_weights(config: Config, dtype: type) -> dict[str, Array]:
    def make(name: str, shape: tuple[int, ...]) -> Array:
        uniform = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
        if len(shape) == 1:
            return (uniform + 0.5).astype(dtype)
        uniform -= 0.5
        uniform *= 2 / shape[1] ** 0.5
        return uniform.astype(dtype, copy=False)

    shapes = config.shapes()
    with ThreadPoolExecutor() as pool:
        return dict(zip(shapes, pool.map(make, shapes, shapes.values()), strict=True))


def _quantize(matrix: Array, bits: int) -> tuple[Array, Array]:
    """Signed codes by block, and scales. Those are powers of two, so fp16 holds each product."""
    blocks = matrix.astype("f").reshape(len(matrix), -1, BLOCK)
    scales = np.exp2(np.ceil(np.log2(np.abs(blocks).max(-1) / (2 ** (bits - 1) - 1))))
    return np.rint(blocks / scales[..., None]), scales


def rounded(weights: dict[str, Array], bits: int) -> dict[str, Array]:
    """The nearest weights that codes of so many bits hold exactly."""

    def round_one(array: Array) -> Array:
        if array.ndim == 1:
            return array
        codes, scales = _quantize(array, bits)
        return np.reshape(codes * scales[..., None], array.shape).astype(array.dtype)

    with ThreadPoolExecutor() as pool:
        return dict(zip(weights, pool.map(round_one, weights.values()), strict=True))


class _Writer:
    """A graph in the making. Its weights go straight to a file beside the model."""

    def __init__(self, config: Config, weights: dict[str, Array], data: BinaryIO) -> None:
        self.config, self.weights, self.data = config, weights, data
        self.dtype = weights["norm"].dtype
        self.element = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.graph = onnx.GraphProto(name="decoder")
        self.table = self.constant(weights["embed_tokens"])

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"c{len(self.graph.initializer)}"
        if array.nbytes < 1024:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        tensor = self.graph.initializer.add(name=name, dims=array.shape)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor.data_location = TensorProto.EXTERNAL
        self.data.write(bytes(-self.data.tell() % 4096))
        place = {"offset": self.data.tell(), "length": array.nbytes}
        for key, entry in {"location": Path(self.data.name).name, **place}.items():
            tensor.external_data.add(key=key, value=str(entry))
        self.data.write(np.ascontiguousarray(array).data)
        return name

    def node(
        self, op: str, inputs: Sequence[Any], outputs: Sequence[str], **attributes: Any
    ) -> None:
        domain, _, op = op.rpartition(".")
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.graph.node.append(helper.make_node(op, names, outputs, domain=domain, **attributes))

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        self.node(op, inputs, [name := f"v{len(self.graph.node)}"], **attributes)
        return name

    def linear(self, x: str, matrix: Array) -> str:
        return self("MatMul", x, self("Transpose", matrix))

    def feed_forward(self, x: str, prefix: str) -> str:
        gate = self.linear(x, self.weights[f"{prefix}.gate_proj"])
        up = self.linear(x, self.weights[f"{prefix}.up_proj"])
        gated = self("Mul", self("Mul", gate, self("Sigmoid", gate)), up)
        return self.linear(gated, self.weights[f"{prefix}.down_proj"])

    def save(self, path: Path, logits: str, inputs: dict[str, str]) -> None:
        self.node("Identity", [logits], ["logits"])
        port, config = helper.make_tensor_value_info, self.config
        for name, length in inputs.items():
            self.graph.input.append(port(name, TensorProto.INT64, ["batch", length]))
        self.graph.output.append(port("logits", self.element, ["batch", "tokens", config.words]))
        for name in config.caches():
            past, total = (
                ["batch", config.groups, rows, config.depth] for rows in ("past", "total")
            )
            self.graph.input.append(port(f"past_key_values.{name}", self.element, past))
            self.graph.output.append(port(f"present.{name}", self.element, total))
        versions = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(self.graph, opset_imports=versions, ir_version=10), path)


class _Optimum(_Writer):
    """Standard operators alone, as transformers spells a model out."""

    def norm(self, x: str, name: str) -> str:
        wide = self("Cast", x, to=TensorProto.FLOAT)
        power = self("ReduceMean", self("Pow", wide, np.float32(2)), [-1])
        inverse = self("Div", np.float32(1), self("Sqrt", self("Add", power, np.float32(EPSILON))))
        unit = self("Cast", self("Mul", wide, inverse), to=self.element)
        return self("Mul", self.weights[name], unit)

    def mask(self) -> str:
        past = self("Gather", self("Shape", "past_key_values.0.key"), 2)
        total = self("Add", past, self("Gather", self("Shape", "input_ids"), 1))
        places = self("Range", 0, total, 1)
        own = self("Unsqueeze", self("Range", past, total, 1), [-1])
        is_token = self("Unsqueeze", self("Cast", "attention_mask", to=TensorProto.BOOL), [1, 2])
        is_seen = self("And", self("LessOrEqual", places, own), is_token)
        return self("Where", is_seen, self.dtype.type(0), np.finfo(self.dtype).min)

    def turns(self) -> list[str]:
        places = self("Unsqueeze", self("Cast", "position_ids", to=TensorProto.FLOAT), [1, 3])
        half = self("Mul", places, self.config.frequencies())
        angles = self("Concat", half, half, axis=-1)
        return [self("Cast", self(op, angles), to=self.element) for op in ("Cos", "Sin")]

    def attention(self, x: str, layer: int, mask: str, turns: list[str]) -> str:
        config, prefix = self.config, f"layers.{layer}.self_attn"

        def heads(kind: str) -> str:
            rows = self.linear(x, self.weights[f"{prefix}.{kind}_proj"])
            split = self("Reshape", rows, [0, 0, -1, config.depth])
            return self("Transpose", split, perm=[0, 2, 1, 3])

        def rotated(x: str) -> str:
            low = self("Slice", x, [0], [config.depth // 2], [3])
            high = self("Slice", x, [config.depth // 2], [config.depth], [3])
            turned = self("Concat", self("Neg", high), low, axis=-1)
            return self("Add", self("Mul", x, turns[0]), self("Mul", turned, turns[1]))

        def cached(kind: str, fresh: str) -> str:
            present = f"present.{layer}.{kind}"
            self.node("Concat", [f"past_key_values.{layer}.{kind}", fresh], [present], axis=2)
            repeats = [1, 1, config.heads // config.groups, 1, 1]
            repeated = self("Expand", self("Unsqueeze", present, [2]), repeats)
            return self("Reshape", repeated, [0, config.heads, -1, config.depth])

        query = rotated(heads("q"))
        keys = self("Transpose", cached("key", rotated(heads("k"))), perm=[0, 1, 3, 2])
        scores = self("Mul", self("MatMul", query, keys), self.dtype.type(config.depth**-0.5))
        mixed = self(
            "MatMul", self("Softmax", self("Add", scores, mask)), cached("value", heads("v"))
        )
        rows = self("Reshape", self("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, config.width])
        return self.linear(rows, self.weights[f"{prefix}.o_proj"])

    def write(self, path: Path) -> None:
        mask, turns = self.mask(), self.turns()
        x = self("Gather", self.table, "input_ids")
        for layer in range(self.config.layers):
            normed = self.norm(x, f"layers.{layer}.input_layernorm")
            x = self("Add", x, self.attention(normed, layer, mask, turns))
            normed = self.norm(x, f"layers.{layer}.post_attention_layernorm")
            x = self("Add", x, self.feed_forward(normed, f"layers.{layer}.mlp"))
        logits = self("MatMul", self.norm(x, "norm"), self("Transpose", self.table))
        inputs = {"input_ids": "tokens", "attention_mask": "total", "position_ids": "tokens"}
        self.save(path, logits, inputs)


class _Microsoft(_Writer):
    """ONNX Runtime's fused operators, as its model builder writes them."""

    accuracy_level: int | None = None  # With one, the weights are codes.
    bits = 4

    def linear(self, x: str, matrix: Array) -> str:
        if self.accuracy_level is None:
            return self("MatMul", x, matrix.T)
        sizes = {"N": matrix.shape[0], "K": matrix.shape[1], "bits": self.bits, "block_size": BLOCK}
        sizes["accuracy_level"] = self.accuracy_level
        signed, scales = _quantize(matrix, self.bits)
        codes = (signed + 2 ** (self.bits - 1)).astype(np.uint8)
        if self.bits == 4:
            codes = codes[..., ::2] | codes[..., 1::2] << 4
        return self("com.microsoft.MatMulNBits", x, codes, scales.astype(self.dtype), **sizes)

    def add_and_norm(self, x: str, term: str, name: str) -> tuple[str, str]:
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        outputs = [f"{name}.normed", "", "", f"{name}.sum"]
        self.node(op, [x, term, self.weights[name]], outputs, epsilon=EPSILON)
        return outputs[3], outputs[0]

    def attention(self, x: str, layer: int, shared_inputs: list[str]) -> str:
        config, prefix = self.config, f"layers.{layer}.self_attn"
        joined = np.concatenate([self.weights[f"{prefix}.{kind}_proj"] for kind in "qkv"])
        caches = config.caches()[2 * layer : 2 * layer + 2]
        pasts = [f"past_key_values.{name}" for name in caches]
        self.node(
            "com.microsoft.GroupQueryAttention",
            [self.linear(x, joined), "", "", *pasts, *shared_inputs],
            [prefix, *(f"present.{name}" for name in caches)],
            num_heads=config.heads,
            kv_num_heads=config.groups,
            do_rotary=1,
        )
        return self.linear(prefix, self.weights[f"{prefix}.o_proj"])

    def write(self, path: Path) -> None:
        last = self("Sub", self("ReduceSum", "attention_mask", [1], keepdims=0), 1)
        total = self("Gather", self("Shape", "attention_mask"), 1)
        angles = np.arange(PLACES, dtype="f")[:, None] * self.config.frequencies()
        shared = [self("Cast", length, to=TensorProto.INT32) for length in (last, total)]
        shared += [self.constant(turn(angles).astype(self.dtype)) for turn in (np.cos, np.sin)]
        x = self("Gather", self.table, "input_ids")
        gain = self.weights["layers.0.input_layernorm"]
        normed = self("SimplifiedLayerNormalization", x, gain, epsilon=EPSILON)
        for layer in range(self.config.layers):
            attended = self.attention(normed, layer, shared)
            x, normed = self.add_and_norm(x, attended, f"layers.{layer}.post_attention_layernorm")
            is_last = layer + 1 == self.config.layers
            following = "norm" if is_last else f"layers.{layer + 1}.input_layernorm"
            fed = self.feed_forward(normed, f"layers.{layer}.mlp")
            x, normed = self.add_and_norm(x, fed, following)
        logits = self.linear(normed, self.weights["embed_tokens"])
        self.save(path, logits, {"input_ids": "tokens", "attention_mask": "total"})


def write_optimum(path: Path, config: Config, weights: dict[str, Array]) -> Path:
    with path.with_suffix(".data").open("wb") as data:
        _Optimum(config, weights, data).write(path)
    return path


def write_microsoft(
    path: Path,
    config: Config,
    weights: dict[str, Array],
    accuracy_level: int | None = None,
    bits: int = 4,
) -> Path:
    """With an `accuracy_level`, the weights are codes of so many bits."""
    with path.with_suffix(".data").open("wb") as data:
        writer = _Microsoft(config, weights, data)
        writer.accuracy_level, writer.bits = accuracy_level, bits
        writer.write(path)
    return path
