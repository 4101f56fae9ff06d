"""INT8 forms of the models, made by ONNX Runtime's own tools in the way that it runs fastest."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

from export import drafting
from suite import Case


def quantized_path(original: Path, form: str | None) -> Path:
    return original.with_stem(f"{original.stem}-{form}") if form else original


def quantize(case: Case, original: Path, form: str) -> None:
    """`form` is "qdq" or "dynamic". Does nothing if the file is there."""
    if quantized_path(original, form).exists():
        return
    import onnx
    from onnxruntime import quantization

    model = onnx.load(original)
    del model.graph.value_info[:]  # The tools transpose weights, and then trip over their shapes.
    with drafting(quantized_path(original, form)) as draft:
        if form == "dynamic":
            quantization.quantize_dynamic(model, draft, per_channel=True)
            return
        samples = (case.inputs(shape) for shape in case.shapes)
        # A transformer's masks and softmax stay in fp32, as is usual.
        is_transformer = any(node.op_type == "Softmax" for node in model.graph.node)
        weights = {tensor.name for tensor in model.graph.initializer}
        products = [
            node.name
            for node in model.graph.node
            if node.op_type in ("MatMul", "Gemm") and node.input[1] in weights
        ]
        quantization.quantize_static(
            model,
            draft,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=products if is_transformer else None,
        )
