"""optimum_export.py MODEL TASK FOLDER [seeded]. Runs with the exporters' own packages."""

import sys

import torch
import transformers
from optimum.exporters.onnx import main_export, onnx_export_from_model
from optimum.exporters.tasks import TasksManager


def configuration(model):
    """The model's architecture, for a machine that cannot fetch it."""
    t = transformers
    return {
        "facebook/detr-resnet-50": lambda: t.DetrConfig(use_pretrained_backbone=False),
        "facebook/dinov2-small": lambda: t.Dinov2Config(
            hidden_size=384, num_attention_heads=6, patch_size=14, image_size=518
        ),
        "facebook/wav2vec2-base-960h": t.Wav2Vec2Config,
        "google-t5/t5-small": lambda: t.T5Config(decoder_start_token_id=0),
        "HuggingFaceTB/SmolLM2-135M-Instruct": lambda: t.LlamaConfig(
            49152, 576, 1536, 30, 9, 3, initializer_range=1 / 24, tie_word_embeddings=True
        ),
        "openai-community/gpt2": t.GPT2Config,
        "openai/whisper-tiny": t.WhisperConfig,
    }[model]()


def main(model, task, folder, seeded=False):
    if not seeded:
        main_export(model, folder, task=task, do_validation=False)
        return
    torch.manual_seed(0)
    config = configuration(model)
    if config.model_type == "dinov2":  # Its exporter reads the size of images from a processor.
        transformers.BitImageProcessor().save_pretrained(folder)
        config.name_or_path = folder
    kind = TasksManager.get_model_class_for_task(
        task.removesuffix("-with-past"), model_type=config.model_type
    )
    network = kind.from_config(config).eval()
    network.save_pretrained(folder)
    onnx_export_from_model(network, folder, task=task, do_validation=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
