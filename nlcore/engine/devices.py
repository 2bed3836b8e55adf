"""Which device `--device` means, and how one is made to repeat its results."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.backends import cuda

from nlcore.api import UsageError, suggestion


def device_named(name: object) -> torch.device | None:
    """None leaves the choice to Accelerate."""
    if name is None or (text := str(name).strip().lower()) == "auto":
        return None
    found = torch.accelerator.current_accelerator(check_available=True)
    known = ["cpu"]
    if found:
        known += [found.type, *(f"{found.type}:{index}" for index in range(torch.accelerator.device_count()))]
    if text not in known:
        raise UsageError(f"torch finds no device '{name}' on this machine. {suggestion(text, known)}")
    if ":" in text and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UsageError(f"The launcher gives each process its own device. Leave out --device {name}.")
    return torch.device(text)


def choose_kernels(device: torch.device, deterministic: bool) -> None:
    """The fastest, or those that repeat. Where torch has none of those for an operation, it warns and goes on."""
    torch.backends.cudnn.benchmark = device.type == "cuda" and not deterministic
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
        if device.type == "cuda":  # with warn_only, fused attention would keep its unordered sums
            _allow_fused_attention(False, False, False)


def _allow_fused_attention(flash: bool, efficient: bool, cudnn: bool) -> None:
    cuda.enable_flash_sdp(flash)
    cuda.enable_mem_efficient_sdp(efficient)
    cuda.enable_cudnn_sdp(cudnn)


@contextmanager
def own_kernel_choice() -> Iterator[None]:
    strict, lenient = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    benchmark = torch.backends.cudnn.benchmark
    attention = cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()
    try:
        yield
    finally:
        _allow_fused_attention(*attention)
        torch.backends.cudnn.benchmark = benchmark
        if torch.are_deterministic_algorithms_enabled():  # the call imports torch's compiler, which is slow
            torch.use_deterministic_algorithms(strict, warn_only=lenient)
