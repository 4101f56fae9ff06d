"""The suite's models in PyTorch. Each takes its inputs in order and returns a tuple."""

from __future__ import annotations

import os
from collections.abc import Callable

import torch
from torch import Tensor, nn

from suite import Case

os.environ.setdefault("YOLO_OFFLINE", "true")


class _Plain(nn.Module):
    """A network that returns one tensor or a tuple of them."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        result = self.network(images)
        return (result,) if isinstance(result, Tensor) else tuple(result)


class _Transformer(nn.Module):
    def __init__(self, network: nn.Module, outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.network = network
        self.outputs = outputs

    def forward(self, values: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        result = self.network(values) if mask is None else self.network(values, mask)
        return tuple(result[name] for name in self.outputs)


def _vary_vectors(network: nn.Module) -> None:
    """Biases start as 0 and norms' scales as 1, which would hide a kernel that ignores them."""
    for parameter in network.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))


def _convolutional(network: nn.Module, case: Case) -> nn.Module:
    """Sets BatchNorm's statistics from data; without them activations vanish or explode."""
    _vary_vectors(network)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    network.train()(torch.randn(4, *case.shapes[0][1:]))
    return network.eval()


def _transformer(network: nn.Module, case: Case) -> nn.Module:
    """Enlarges queries and keys; as they start, attention is nearly a plain average."""
    _vary_vectors(network)
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear) and name.endswith(("query", "key", "q_proj", "k_proj")):
            module.weight.normal_(std=module.in_features**-0.5)
    return _Transformer(network, case.outputs)


def _resnet50(case: Case) -> nn.Module:
    from torchvision.models import resnet50

    return _Plain(_convolutional(resnet50(), case))


def _mobilenetv3(case: Case) -> nn.Module:
    from torchvision.models import mobilenet_v3_large

    network = mobilenet_v3_large()
    for module in network.classifier:
        if isinstance(module, nn.Linear):
            nn.init.kaiming_normal_(module.weight)
    return _Plain(_convolutional(network, case))


def _efficientnet(case: Case) -> nn.Module:
    from torchvision.models import efficientnet_b0

    return _Plain(_convolutional(efficientnet_b0(stochastic_depth_prob=0.0), case))


def _convnext(case: Case) -> nn.Module:
    from torchvision.models import convnext_tiny

    # The usual scale of 1e-6 would hide the blocks' results.
    network = convnext_tiny(stochastic_depth_prob=0.0, layer_scale=0.5)
    _vary_vectors(network)
    return _Plain(network)


class _UNet(nn.Module):
    """Ronneberger's, with padding and BatchNorm, and from 32 to 512 channels."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256, 512)
        self.down = nn.ModuleList(map(self._block, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.merge = nn.ModuleList(self._block(2 * n, n) for n in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def _block(before: int, after: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in (before, after):
            layers += [nn.Conv2d(width, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.head(x)


def _unet(case: Case) -> nn.Module:
    return _Plain(_convolutional(_UNet(), case))


def _yolo(case: Case) -> nn.Module:
    from ultralytics.nn.modules import C2f
    from ultralytics.nn.tasks import SegmentationModel

    network = SegmentationModel("yolo11n-seg.yaml", verbose=False)
    head = network.model[-1]
    for branch in head.cv3:
        branch[-1].bias.zero_()  # It starts so low that every class score is nearly 0.
    _convolutional(network, case)
    network.fuse(verbose=False)
    # What ultralytics' own exporter does.
    head.export, head.dynamic, head.format = True, True, "onnx"
    for module in network.modules():
        if isinstance(module, C2f):
            module.forward = module.forward_split
    return _Plain(network)


def _minilm(case: Case) -> nn.Module:
    from transformers import BertConfig, BertModel

    config = BertConfig(num_hidden_layers=6, hidden_size=384, intermediate_size=1536)
    return _transformer(BertModel(config, add_pooling_layer=False), case)


def _bert(case: Case) -> nn.Module:
    from transformers import BertConfig, BertModel

    return _transformer(BertModel(BertConfig()), case)


def _vit(case: Case) -> nn.Module:
    from transformers import ViTConfig, ViTModel

    return _transformer(ViTModel(ViTConfig(), add_pooling_layer=False), case)


def _dinov2(case: Case) -> nn.Module:
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    return _transformer(Dinov2Model(config), case)


def _whisper(case: Case) -> nn.Module:
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    return _transformer(WhisperEncoder(WhisperConfig()), case)


_BUILDERS: dict[str, Callable[[Case], nn.Module]] = {
    "resnet50": _resnet50,
    "mobilenetv3": _mobilenetv3,
    "yolo11n-seg": _yolo,
    "minilm": _minilm,
    "bert-base": _bert,
    "vit-b": _vit,
    "whisper-encoder": _whisper,
    "convnext-t": _convnext,
    "efficientnet-b0": _efficientnet,
    "dinov2-small": _dinov2,
    "unet": _unet,
}


def build(case: Case) -> nn.Module:
    """The same weights every time, ready for inference."""
    torch.manual_seed(0)
    with torch.no_grad():
        return _BUILDERS[case.name](case).eval().requires_grad_(False)


def specialize(network: nn.Module, case: Case) -> None:
    """Takes out what only slows a network down when it is compiled for one shape."""
    inner = network.network
    if hasattr(inner, "yaml"):
        inner.model[-1].dynamic = False  # YOLO then keeps its anchors from call to call.
    elif hasattr(inner, "config") and "attention_mask" not in case.inputs(case.shapes[0]):
        # While it is traced, transformers makes up an all-true mask for "sdpa", and with a mask
        # PyTorch does not use its fastest attention. It makes none for an unknown name.
        from transformers import AttentionInterface
        from transformers.integrations.sdpa_attention import sdpa_attention_forward

        AttentionInterface.register("unmasked", sdpa_attention_forward)
        inner.config._attn_implementation = "unmasked"
