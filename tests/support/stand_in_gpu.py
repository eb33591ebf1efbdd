"""A stand-in for `cuda:0`, which computes on the CPU under CUDA's rules.

A tensor is on it if its memory is marked so. It refuses what CUDA refuses, counts the moments at which the host would
wait for the GPU, and replays a captured graph as CUDA does: the same operations on the same memory, with no Python.
It says nothing about kernels, streams, speed or the GPU's memory.
"""

import contextlib
import gc
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rlrun.nn.compile.tracing import leaves, mapped

aten = torch.ops.aten
GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_ANSWERS = {Tensor.device.__get__: GPU, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}
_FROM_DATA = (torch.tensor, torch.as_tensor, Tensor.new_tensor)


def _memory(tensor):
    while _functorch.is_batchedtensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _place(tensor):
    return getattr(_memory(tensor), "place", "host")


def _on_gpu(tensor):
    return _place(tensor) == "gpu"


def _marked(tensor, place):
    _memory(tensor).place = place
    return tensor


class StandInGpu:
    def __init__(self):
        self.waits = 0  # of the host for the GPU
        self.downloaded = 0  # bytes
        self.free_bytes = 80 * 10**9
        self.replays = 0
        self.target = None  # while a call makes tensors for a certain place
        self.captured = None  # the operations of the capture under way
        self._forbidden = False

    def wait(self, why):
        if self.captured is not None:
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing: {why}")
        if self._forbidden:
            raise RuntimeError(f"called a synchronizing CUDA operation: {why}")
        self.waits += 1

    @contextlib.contextmanager
    def forbidding_waits(self):
        self._forbidden = True
        try:
            yield
        finally:
            self._forbidden = False

    def transfer(self, source, to_gpu, non_blocking):
        self.downloaded += 0 if to_gpu else source.nbytes
        if not (non_blocking and _place(source) == "pinned") or self.captured is not None:
            self.wait("a copy to the GPU" if to_gpu else "a copy from the GPU")

    @contextlib.contextmanager
    def making(self, place):
        outer, self.target = self.target, place
        try:
            yield
        finally:
            self.target = outer


class _Calls(TorchFunctionMode):
    """Answers questions about devices, and moves tensors between them."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.__name__ == "__get__":
            return _ANSWERS[func] if func in _ANSWERS and _on_gpu(args[0]) else func(*args)
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self._to(func, *args, **kwargs)
        if func is Tensor.pin_memory:
            assert not _on_gpu(args[0]), "only a tensor on the CPU can be pinned"
            return _marked(args[0].clone(), "pinned")
        if func is torch.device or func is torch._C._nn._parse_to:
            return func(*args, **kwargs)
        from_gpu = any(map(_on_gpu, leaves((args, kwargs), Tensor)))
        if from_gpu and func in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if from_gpu and func is Tensor.tolist:
            self.gpu.transfer(args[0], to_gpu=False, non_blocking=False)
        device = kwargs.get("device")
        to_gpu = from_gpu if device is None else torch.device(device).type == "cuda"
        if device is not None and to_gpu:
            kwargs = kwargs | {"device": CPU}
        if func in _FROM_DATA:
            return self._to(Tensor.to, func(*args, **kwargs), GPU if to_gpu else CPU)
        with self.gpu.making("gpu" if to_gpu else None):
            return func(*args, **kwargs)

    def _to(self, func, tensor, *args, copy=False, **kwargs):
        if func is not Tensor.to:
            args = (CPU if func is Tensor.cpu else GPU,)
        elif args and isinstance(args[0], Tensor):
            args = (GPU if _on_gpu(args[0]) else CPU, args[0].dtype)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = _on_gpu(tensor) if device is None else device.type == "cuda"
        if to_gpu == _on_gpu(tensor):
            return tensor.to(dtype=dtype, copy=copy)
        self.gpu.transfer(tensor, to_gpu, non_blocking)
        return _marked(tensor.to(dtype=dtype, copy=True), "gpu" if to_gpu else "host")


class _Kernels(TorchDispatchMode):
    """Holds each operation to CUDA's rules, and marks its results."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, gpu = kwargs or {}, self.gpu
        with torch._C.DisableTorchFunction():
            tensors = list(leaves((args, kwargs), Tensor))
            on_host = [it for it in tensors if not _on_gpu(it)]
            is_kernel = len(on_host) < len(tensors) if tensors else gpu.target == "gpu"
            if is_kernel and tensors:
                self._check(func, args, on_host)
            result = func(*args, **kwargs)
            if is_kernel and func.overloadpacket not in (aten.copy_, aten._foreach_copy_):
                for tensor in leaves(result, Tensor):
                    _marked(tensor, "gpu")
            if is_kernel and gpu.captured is not None and not func.is_view:
                # Shapes, and numbers on the host, are part of the graph.
                fixed = mapped((args, kwargs, result), Tensor, lambda it: it.detach() if _on_gpu(it) else it.clone())
                gpu.captured += [(func, *fixed)] * (torch.Tag.inplace_view not in func.tags)
        return result

    def _check(self, func, args, on_host):
        kind = func.overloadpacket
        if kind in (aten.copy_, aten._foreach_copy_):
            for target, source in zip(leaves(args[0], Tensor), leaves(args[1], Tensor), strict=True):
                if _on_gpu(target) != _on_gpu(source):
                    self.gpu.transfer(source, _on_gpu(target), len(args) > 2 and args[2])
            return
        if kind in _INDEXING and _on_gpu(args[0]):
            indices = list(leaves(args[1], Tensor))
            if any(not _on_gpu(it) or it.dtype == torch.bool for it in indices):
                self.gpu.wait(f"{func} with a mask, or with indices from the host")
            on_host = [it for it in on_host if not any(it is index for index in indices)]
        changes_host = func._schema.is_mutable and any(it is args[0] for it in on_host)
        if changes_host or any(it.ndim or kind in (aten.cat, aten.stack) for it in on_host):
            raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu: {func}")
        if kind not in _INDEXING and _READING & set(func.tags):
            self.gpu.wait(func)


def _cuda_functions(gpu):
    class Graph:
        def replay(self):
            gpu.replays += 1
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
                for func, args, kwargs, outputs in self.operations:
                    results = func(*args, **kwargs)
                    for output, result in zip(leaves(outputs, Tensor), leaves(results, Tensor), strict=True):
                        if output.data_ptr() != result.data_ptr():
                            output.copy_(result)

    @contextlib.contextmanager
    def capturing(graph, stream, capture_error_mode):
        assert not gc.isenabled(), "collecting an older graph would spoil the capture"
        gpu.captured = graph.operations = []
        try:
            yield
        finally:
            gpu.captured = None

    stream = SimpleNamespace(wait_stream=lambda other: None)
    return {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "set_device": lambda index: None,
        "get_device_name": lambda device: "Stand-in GPU",
        "mem_get_info": lambda device: (gpu.free_bytes, 80 * 10**9),
        "synchronize": lambda device=None: gpu.wait("synchronize"),
        "is_current_stream_capturing": lambda: gpu.captured is not None,
        "current_stream": lambda device: stream,
        "Stream": lambda device: stream,
        "stream": contextlib.nullcontext,
        "CUDAGraph": Graph,
        "graph": capturing,
    }


@contextlib.contextmanager
def stand_in_gpu():
    """JAX's second CPU device, which conftest.py asks for, passes for its GPU."""
    gpu, from_dlpack = StandInGpu(), torch.from_dlpack

    def shared(source):
        if isinstance(source, Tensor):
            with torch._C.DisableTorchFunction():
                return _marked(from_dlpack(source), _place(source))
        return _marked(from_dlpack(source), "gpu" if source.device.id else "host")

    def exported(tensor, **options):
        with torch._C.DisableTorchFunction():
            return to_dlpack(tensor, **options)

    def exported_device(tensor):
        with torch._C.DisableTorchFunction():
            return dlpack_device(tensor)

    to_dlpack, dlpack_device = Tensor.__dlpack__, Tensor.__dlpack_device__
    with pytest.MonkeyPatch.context() as patch:
        for name, function in _cuda_functions(gpu).items():
            patch.setattr(torch.cuda, name, function)
        patch.setattr(torch.backends.cuda, "is_built", lambda: True)
        patch.setattr(torch, "from_dlpack", shared)
        patch.setattr(Tensor, "__dlpack__", exported)
        patch.setattr(Tensor, "__dlpack_device__", exported_device)
        place = property(lambda memory: GPU if getattr(memory, "place", None) == "gpu" else CPU)
        patch.setattr(torch.UntypedStorage, "device", place, raising=False)
        with _Calls(gpu), _Kernels(gpu):
            yield gpu


class RealGpu:
    @contextlib.contextmanager
    def forbidding_waits(self):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
