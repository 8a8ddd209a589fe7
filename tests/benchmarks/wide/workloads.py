"""The wide set: other architectures and sizes than those of the latency models."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Export:
    """A file, which workloads of several sizes may share."""

    # A key of `networks.NETWORKS`.
    network: str
    # "narrowed" is an fp32 file with the option precision=fp16, beside PyTorch in fp16.
    precision: Literal["fp16", "tf32", "narrowed"] = "fp16"

    def __str__(self) -> str:
        return f"{self.network}-{self.precision}"


@dataclasses.dataclass(frozen=True)
class Size:
    batch: int
    tokens: int = 1
    # A decoder's tokens that are already in its cache, and the room that it has.
    cached: int = 0
    capacity: int = 0


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    export: Export
    size: Size


_BERT, _VIT, _YOLO, _LLAMA = map(Export, ("bert", "vit", "yolo", "llama"))

WORKLOADS = {
    "bert-32x512": Workload("BERT-base, 32 x 512", _BERT, Size(32, 512)),
    "bert-64x128": Workload("BERT-base, 64 x 128", _BERT, Size(64, 128)),
    "bert-1x128-tf32": Workload("BERT-base in TF32, 1 x 128", Export("bert", "tf32"), Size(1, 128)),
    "modernbert-4x2048": Workload(
        "ModernBERT, 6 layers, 4 x 2,048", Export("modernbert"), Size(4, 2048)
    ),
    "t5-encoder-16x256": Workload("T5-base's encoder, 16 x 256", Export("t5"), Size(16, 256)),
    "whisper-encoder-4": Workload("Whisper-small's encoder, 4 x 30 s", Export("whisper"), Size(4)),
    "vit-1": Workload("ViT-B, 1 image", _VIT, Size(1)),
    "vit-32": Workload("ViT-B, 32 images", _VIT, Size(32)),
    "vit-32-fp32-file": Workload(
        "ViT-B from an fp32 file, 32 images", Export("vit", "narrowed"), Size(32)
    ),
    "swin-t-32": Workload("Swin-T, 32 images", Export("swin"), Size(32)),
    "resnet50-32": Workload("ResNet-50, 32 images", Export("resnet"), Size(32)),
    "mobilenetv3-1": Workload("MobileNetV3-large, 1 image", Export("mobilenet"), Size(1)),
    "efficientnet-b0-32": Workload("EfficientNet-B0, 32 images", Export("efficientnet"), Size(32)),
    "convnext-t-32": Workload("ConvNeXt-T, 32 images", Export("convnext"), Size(32)),
    "yolo-1": Workload("YOLOv8s' layers, 1 image", _YOLO, Size(1)),
    "yolo-16": Workload("YOLOv8s' layers, 16 images", _YOLO, Size(16)),
    "sd-unet-2": Workload("Diffusion U-Net levels, 2 latents", Export("unet"), Size(2)),
    "llama1b-decode-128": Workload("Llama-1B, a token after 128", _LLAMA, Size(1, 1, 128, 256)),
    "llama1b-decode-4096": Workload(
        "Llama-1B, a token after 4,096", _LLAMA, Size(1, 1, 4096, 4224)
    ),
    "llama1b-decode-16x1024": Workload(
        "Llama-1B, 16 tokens after 1,024 each", _LLAMA, Size(16, 1, 1024, 1152)
    ),
    "llama1b-prefill-2048": Workload("Llama-1B, prefill of 2,048", _LLAMA, Size(1, 2048, 0, 2048)),
    "qwen3-decode-1024": Workload(
        "Qwen3-0.6B, a token after 1,024", Export("qwen3"), Size(1, 1, 1024, 1152)
    ),
    "gpt2-prefill-4x1024": Workload(
        "GPT-2, prefill of 4 x 1,024", Export("gpt2"), Size(4, 1024, 0, 1024)
    ),
}
