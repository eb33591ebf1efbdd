"""Judge how an attempt ended, from plain facts about it."""

import re
import signal
from dataclasses import dataclass
from typing import Literal

from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.state import FAILED, JobStatus, State, log_tail

StopReason = Literal["cancel", "timeout", "signal"]

_OUT_OF_MEMORY = re.compile(r"MemoryError|can't allocate memory|std::bad_alloc")
_FULL_GPU = re.compile(
    r"(CUDA|HIP)( error:)? out of memory|(CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_\w*ALLOC\w*_FAILED"
    r"|RESOURCE_EXHAUSTED|ResourceExhaustedError|CUDA_ERROR_OUT_OF_MEMORY|GB, and the GPU has"
    r"|CU(BLAS|DNN)_STATUS_NOT_INITIALIZED"
)
_BROKEN_GPU = re.compile(
    r"uncorrectable (ECC|NVLink) error|CUDA driver initialization failed|CUDA unknown error|fallen off the bus"
    r"|devices? (is/are|are) busy or unavailable|No CUDA GPUs are available|no CUDA-capable device"
    r"|[Dd]river (on your system )?is too old|driver version is insufficient|Found no NVIDIA driver|no kernel image"
    r"|Unexpected error from cudaGetDeviceCount|CUDA_ERROR_(NO_DEVICE|ECC_\w+|SYSTEM_\w+)|GPU cannot be used"
    r"|CUDA error: unknown error|system not yet initialized|DeferredCudaCallError"
)
_BROKEN_DISK = re.compile(
    r"Stale file handle|Transport endpoint is not connected|Input/output error|its snapshot .* is not there"
)
_ERROR_LINE = re.compile(r"^(error: |[\w.]*(Error|Exception)\b)")
_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2)
# What Python or a shell prints when a program dies, and the tracebacks that do not end one.
_CRASH = re.compile(
    r"^Traceback \(most recent call last\)"
    r"|(^|line \d+: +\d+ )(Segmentation fault|Bus error|Killed|Aborted)( \(core dumped\))?($|  | .*python)",
    re.MULTILINE,
)
_SURVIVED = re.compile(r"^(Exception ignored|Exception in thread|Error in atexit).*\n.*", re.MULTILINE)
_LAST_LINES = 3  # a wrapper may add a word or two


@dataclass(frozen=True)
class ExitInfo:
    exit_code: int  # negative: killed by that signal
    tail: str = ""  # the end of its log
    stopped_for: StopReason | None = None
    oom_killed: bool = False  # the kernel killed something for memory meanwhile


def classify_exit(exit_info: ExitInfo, resumable: bool) -> tuple[State, str]:
    """The state and its cause."""
    code = exit_info.exit_code
    # Some scripts catch a signal, save and exit 0 as if they were done.
    if code == 0 and (resumable or exit_info.stopped_for is None):
        return "finished", ""
    if exit_info.stopped_for == "timeout":
        return "failed", "ran out of time (launcher.timeout_min)"
    if exit_info.stopped_for:
        return "cancelled", "cancelled" if exit_info.stopped_for == "cancel" else "interrupted"
    if code == -signal.SIGKILL and exit_info.oom_killed:
        return "out_of_memory", "killed for using too much memory"
    if -code in _SENT_FROM_OUTSIDE:
        return "lost", f"killed by {signal.Signals(-code).name}"
    if resumable and code == NoAnswerError.exit_code:
        return "lost", "stopped without an answer (exit code 3)"
    how = f"exit code {code}" if code > 0 else f"crashed ({signal.strsignal(-code)})"
    error = error_line(exit_info.tail)
    cause = f"{how}: {error}" if error else how
    if is_full_gpu(error) or _OUT_OF_MEMORY.search(error):
        return "out_of_memory", cause
    return "lost" if is_node_fault(error) else "failed", cause


def crash_in_output(status: JobStatus) -> str:
    """The error that ends the output of a job, if one does. Some wrappers exit with 0 after a crash."""
    tail = _SURVIVED.sub("", log_tail(status.log, lines=100, start=status.output_start))
    if not (found := list(_CRASH.finditer(tail))):
        return ""
    after = tail[tail.rfind("\n", 0, found[-1].start()) + 1 :].splitlines()
    ending = [line for line in after if not line.startswith((" ", "Traceback"))]  # the error, and what came after it
    return ending[0][:300] if 0 < len(ending) <= _LAST_LINES + 1 else ""


def is_node_fault(cause: str) -> bool:
    """Whether a failure's cause points at the machine rather than at the code."""
    return is_broken_gpu(cause) or _BROKEN_DISK.search(cause) is not None


def is_broken_gpu(cause: str) -> bool:
    return _BROKEN_GPU.search(cause) is not None


def is_full_gpu(cause: str) -> bool:
    return _FULL_GPU.search(cause) is not None


def is_own_failure(status: JobStatus) -> bool:
    """Whether a job's end may be held against its code. What else fills a GPU cannot be known."""
    return status.state in FAILED and not is_full_gpu(status.cause)


def gave_answer(status: JobStatus) -> bool:
    return status.state == "finished" or is_own_failure(status)


def error_line(tail: str) -> str:
    """The line of a log's end that most likely says what went wrong."""
    lines = tail.splitlines() or [""]
    return next((line for line in reversed(lines) if _ERROR_LINE.match(line)), lines[-1]).strip()[:300]
