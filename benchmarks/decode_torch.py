"""The same step in PyTorch, computed as in transformers, with caches written in place."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

import decoders
from decode_engines import Step
from decoders import Array, Config
from torch_engines import take_turn


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat([-high, low], -1) * sin


class Decoder(nn.Module):  # type: ignore[misc, unused-ignore]
    """A step has no mask, so that attention takes its fastest path."""

    def __init__(self, config: Config, weights: dict[str, Array], device: str, dtype: str) -> None:
        super().__init__()
        self.config = config
        for name, array in weights.items():
            weight = torch.from_numpy(array).to(device).to(getattr(torch, dtype))
            self.register_buffer(name.replace(".", "_"), weight)
        self.register_buffer("frequencies", torch.from_numpy(config.frequencies()).to(device))

    def _weight(self, name: str) -> Tensor:
        weight: Tensor = getattr(self, name.replace(".", "_"))
        return weight

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(x, self._weight(name))

    def _norm(self, x: Tensor, name: str) -> Tensor:
        wide = x.float()
        unit = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + decoders.EPSILON)
        return self._weight(name) * unit.to(x.dtype)

    def _attend(self, x: Tensor, prefix: str, turns: list[Tensor], caches: list[Tensor]) -> Tensor:
        query, key, value = (
            self._linear(x, f"{prefix}.{kind}_proj")
            .unflatten(-1, (-1, self.config.depth))
            .transpose(1, 2)
            for kind in "qkv"
        )
        tokens = x.shape[1]
        for cache, fresh in zip(caches, (_rotated(key, *turns), value), strict=True):
            cache[:, :, -tokens:] = fresh
        mixed = functional.scaled_dot_product_attention(
            _rotated(query, *turns), *caches, is_causal=tokens > 1, enable_gqa=True
        )
        return self._linear(mixed.transpose(1, 2).flatten(2), f"{prefix}.o_proj")

    def _feed_forward(self, x: Tensor, prefix: str) -> Tensor:
        gate, up = (self._linear(x, f"{prefix}.{kind}_proj") for kind in ("gate", "up"))
        return self._linear(functional.silu(gate) * up, f"{prefix}.down_proj")

    def forward(self, ids: Tensor, places: Tensor, caches: list[Tensor]) -> Tensor:
        """The tokens are the last of the caches: either one, or all."""
        x = functional.embedding(ids, self._weight("embed_tokens"))
        angles = (places[:, None] * self._weight("frequencies")).repeat(1, 2)
        turns = [angles.cos().to(x.dtype), angles.sin().to(x.dtype)]
        for layer in range(self.config.layers):
            prefix, own = f"layers.{layer}", caches[2 * layer : 2 * layer + 2]
            normed = self._norm(x, f"{prefix}.input_layernorm")
            x = x + self._attend(normed, f"{prefix}.self_attn", turns, own)
            normed = self._norm(x, f"{prefix}.post_attention_layernorm")
            x = x + self._feed_forward(normed, f"{prefix}.mlp")
        return self._linear(self._norm(x[:, -1:], "norm"), "embed_tokens")

    def _after_prompt(self, ids: Array) -> tuple[Tensor, Tensor, list[Tensor]]:
        table, (batch, length) = self._weight("embed_tokens"), ids.shape
        shape = (batch, self.config.groups, length, self.config.depth)
        caches = [table.new_zeros(shape) for _ in self.config.caches()]
        tokens = torch.from_numpy(ids).to(table.device)
        places = torch.arange(length, device=table.device)
        self(tokens[:, :-1], places[:-1], [cache[:, :, :-1] for cache in caches])
        return tokens[:, -1:].clone(), places[-1:].clone(), caches

    def logits(self, ids: Array) -> Array:
        with torch.no_grad():
            logits: Array = self(*self._after_prompt(ids)).float().cpu().numpy()
        return logits

    def compiled_step(self, ids: Array) -> Step:
        """torch.compile with max-autotune, frozen weights and static shapes, in a CUDA graph."""
        from torch._inductor import config

        config.freezing = True
        compiled = torch.compile(self, mode="max-autotune-no-cudagraphs", dynamic=False)
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with torch.no_grad():
            arguments = self._after_prompt(ids)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                for _ in range(3):
                    compiled(*arguments)
            with torch.cuda.graph(graph, stream=stream):
                logits = compiled(*arguments)
        self._captured = (compiled, arguments)  # The graph holds only their addresses.
        return Step(graph.replay, lambda: logits.float().cpu().numpy())


def on_gpu(array: Array) -> Tensor:
    return torch.from_numpy(array).cuda()


def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    source = torch.zeros(1 << 30, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    return 2 * len(source) / take_turn(lambda: target.copy_(source))
