import pytest

from rlrun.launch.jobs.exit_status import ExitInfo, classify_exit, error_line, is_own_failure
from rlrun.launch.jobs.state import JobStatus


@pytest.mark.parametrize(
    ("exit_info", "resumable", "state"),
    [
        (ExitInfo(0), False, "finished"),
        (ExitInfo(0, stopped_for="signal"), True, "finished"),
        (ExitInfo(0, stopped_for="signal"), False, "cancelled"),
        (ExitInfo(0, stopped_for="timeout"), False, "failed"),
        (ExitInfo(3), True, "lost"),
        (ExitInfo(3), False, "failed"),
        (ExitInfo(-9), False, "lost"),
        (ExitInfo(-9, oom_killed=True), False, "out_of_memory"),
        (ExitInfo(-11, oom_killed=True), False, "failed"),
        (ExitInfo(1, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"), True, "out_of_memory"),
        (ExitInfo(1, "MemoryError\nretrying with less\nValueError: bad shape"), True, "failed"),
    ],
)
def test_an_exit_gives_its_state(exit_info, resumable, state):
    assert classify_exit(exit_info, resumable)[0] == state


def test_the_cause_is_the_error_and_not_the_farewell_after_it():
    assert error_line("Traceback:\n  File x\nKeyError: 'lr'\nwandb: run saved") == "KeyError: 'lr'"
    assert error_line("step 1\nstep 2") == "step 2"


@pytest.mark.parametrize(
    ("error", "state"),
    [
        ("RuntimeError: No CUDA GPUs are available", "lost"),
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 11040).", "lost"),
        ("torch.AcceleratorError: CUDA error: no kernel image is available for execution on the device", "lost"),
        ("RuntimeError: CUDA error: out of memory\nCompile with `TORCH_USE_CUDA_DSA`", "out_of_memory"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "out_of_memory"),
        ("jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate", "out_of_memory"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate`", "out_of_memory"),
        ("RuntimeError: CUDA error: unknown error", "lost"),
        ("torch.cuda.DeferredCudaCallError: CUDA call failed lazily at initialization", "lost"),
        ("RuntimeError: CUDA error: device-side assert triggered", "failed"),
    ],
)
def test_a_broken_or_full_gpu_is_not_held_against_the_code(error, state):
    found, cause = classify_exit(ExitInfo(1, error), resumable=False)
    assert found == state
    assert is_own_failure(JobStatus(folder=None, name="", state=found, cause=cause)) == (state == "failed")
