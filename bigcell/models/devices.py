"""Where a network runs, and in what precision."""

import os

import torch

from bigcell.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"--device {name} was asked for, but torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA devices. Use --device cpu, or install a CUDA build of torch."
        )
    return device


def fastest_precision(device: torch.device) -> str:
    """The name of a torch dtype: half precision only where it is native, since emulating it is slow."""
    if device.type == "cuda":
        return "float16"
    capped = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper().startswith(("AVX2", "SSE"))
    return "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") and not capped else "float32"
