"""Judge how an attempt ended, from plain facts about it."""

import re
import signal
from dataclasses import dataclass
from typing import Literal

from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.state import JobStatus, State, log_tail

StopReason = Literal["cancel", "timeout", "signal"]

_OUT_OF_MEMORY = re.compile(r"MemoryError|CUDA out of memory|can't allocate memory|std::bad_alloc")
_NODE_FAULT = re.compile(
    r"uncorrectable ECC error|CUDA driver initialization failed|CUDA unknown error|fallen off the bus"
    r"|devices? (is/are|are) busy or unavailable|Stale file handle|Transport endpoint is not connected"
    r"|Input/output error|its snapshot .* is not there"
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
    return "out_of_memory" if _OUT_OF_MEMORY.search(error) else "failed", f"{how}: {error}" if error else how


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
    return _NODE_FAULT.search(cause) is not None


def error_line(tail: str) -> str:
    """The line of a log's end that most likely says what went wrong."""
    lines = tail.splitlines() or [""]
    return next((line for line in reversed(lines) if _ERROR_LINE.match(line)), lines[-1]).strip()[:300]
