"""Where a network runs, and in what precision."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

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
    if device.type == "cuda":
        try:
            torch.ones(1, device=device).add(1).item()
        except RuntimeError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"The GPU {name} cannot be used ({reason}). Use --device cpu, or another GPU.") from None
    return device


def gpu_count() -> int:
    return torch.cuda.device_count()


def use_one_thread() -> None:
    """For a task that is one of many."""
    torch.set_num_threads(1)


@contextmanager
def side_by_side(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for small passes of a network. Afterwards torch has its own threads back."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(count, initializer=use_one_thread) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def fastest_precision(device: torch.device) -> str:
    """The name of a torch dtype: half precision only where it is native, since emulating it is slow."""
    if device.type == "cuda":
        return "float16"
    capped = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper().startswith(("AVX2", "SSE"))
    return "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") and not capped else "float32"
