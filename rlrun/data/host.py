"""Move small arrays from NumPy into tensors at the least cost that their device allows.

On a CPU, `writable(tensor)[...] = upload(array, device)` never enters torch, whose indexing costs ten times NumPy's.
"""

from typing import Any

import torch
from numpy.typing import NDArray

CPU = torch.device("cpu")


def writable(tensor: torch.Tensor) -> Any:
    """Something to assign into that shares the tensor's memory."""
    return tensor.detach().numpy() if tensor.is_cpu else tensor


def upload(array: NDArray[Any], device: torch.device) -> Any:
    """`array` in the form that `writable` tensors on `device` take."""
    return array if device == CPU else torch.from_numpy(array).to(device)  # `device.type` takes much longer
