"""The same step in transformers' layers, with a cache that is written in place."""

from __future__ import annotations

import torch
import transformers
from torch import Tensor, nn

import decoders
from decode_engines import Step
from decoders import Array, Config
from torch_engines import take_turn


class _Caches:
    """All that the attention layers ask of a cache. It has just the room that the step needs."""

    def __init__(self, config: Config, batch: int, length: int, like: Tensor) -> None:
        shape = (batch, config.groups, length, config.depth)
        self.layers = [(like.new_zeros(shape), like.new_zeros(shape)) for _ in range(config.layers)]
        self.first = 0

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: object) -> tuple[Tensor, Tensor]:
        end = self.first + keys.shape[2]
        all_keys, all_values = self.layers[layer]
        all_keys[:, :, self.first : end] = keys
        all_values[:, :, self.first : end] = values
        return all_keys[:, :, :end], all_values[:, :, :end]


class Decoder(nn.Module):  # type: ignore[misc, unused-ignore]
    """It has no mask, so that attention takes its fastest path."""

    def __init__(self, config: Config, weights: dict[str, Array], device: str, dtype: str) -> None:
        super().__init__()
        self.config = config
        settings = transformers.LlamaConfig(
            vocab_size=config.words,
            hidden_size=config.width,
            intermediate_size=config.hidden,
            num_hidden_layers=config.layers,
            num_attention_heads=config.heads,
            num_key_value_heads=config.groups,
            rms_norm_eps=decoders.EPSILON,
            rope_parameters={"rope_type": "default", "rope_theta": decoders.ROTARY_BASE},
            attn_implementation="sdpa",
        )
        with torch.device(device):
            self.model = transformers.LlamaModel(settings).eval()
        for name, array in weights.items():
            weight = torch.from_numpy(array).to(device).to(getattr(torch, dtype))
            self.model.get_submodule(name).weight = nn.Parameter(weight, requires_grad=False)

    def forward(self, ids: Tensor, places: Tensor, caches: _Caches) -> Tensor:
        x = self.model.embed_tokens(ids)
        turns = self.model.rotary_emb(x, places)
        for layer in self.model.layers:
            x = layer(x, position_embeddings=turns, past_key_values=caches)
        return self.model.norm(x[:, -1:]) @ self.model.embed_tokens.weight.T

    def _after_prompt(self, ids: Array) -> tuple[Tensor, Tensor, _Caches]:
        table = self.model.embed_tokens.weight
        caches = _Caches(self.config, *ids.shape, table)
        tokens = torch.from_numpy(ids).to(table.device)
        places = torch.arange(ids.shape[1], device=table.device)[None]
        self(tokens[:, :-1], places[:, :-1], caches)
        caches.first = ids.shape[1] - 1
        return tokens[:, -1:].clone(), places[:, -1:].clone(), caches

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
