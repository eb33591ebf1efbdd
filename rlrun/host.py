"""Move small arrays from NumPy into tensors at the least cost that their device allows.

On a CPU, `writable(tensor)[...] = upload(array, device)` never enters torch, whose indexing costs ten times NumPy's.
On a GPU it never waits for the work that is queued there.
"""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray

CPU = torch.device("cpu")


def writable(tensor: torch.Tensor) -> Any:
    """Something to assign into that shares the tensor's memory."""
    return tensor.detach().numpy() if tensor.is_cpu else tensor


def filler(tensor: torch.Tensor) -> Callable[[float], object]:
    """What sets a tensor to a number. On a GPU, assigning to one without axes is a copy, which waits."""
    return tensor.detach().numpy().fill if tensor.is_cpu else tensor.fill_


def upload(array: NDArray[Any] | torch.Tensor, device: torch.device) -> Any:
    """`array`, which may be a `writable` of any device, in the form that `writable` tensors on `device` take."""
    if isinstance(array, torch.Tensor):
        return writable(moved(array, device))
    return array if device == CPU else moved(torch.from_numpy(array), device)  # `device.type` takes much longer


def moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """`tensor.to(device)`. An upload goes through a pinned copy, so it need not wait and `tensor` may change."""
    return tensor.pin_memory().to(device, non_blocking=True) if tensor.is_cpu and device != CPU else tensor.to(device)
