"""Start rlrun in a new process that need not import torch: a fork of a server that has, and has done nothing else."""

import itertools
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from rlrun.cli.app import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["rlrun.cli.single_run", "rlrun.training.run", "pytest"])


def start(arguments, output, die_in_checkpoint=None):
    """With `die_in_checkpoint`, the process is killed half way through writing its checkpoint of that number."""
    process = _CONTEXT.Process(target=_run, args=(arguments, output, die_in_checkpoint, dict(os.environ)))
    process.start()
    return process


def _run(arguments, output, die_in_checkpoint, variables):
    write_bytes, count = Path.write_bytes, itertools.count(1)

    def dying(path, data):
        if b"metrics_size" in data and next(count) == die_in_checkpoint:
            write_bytes(path, data[: len(data) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return write_bytes(path, data)

    Path.write_bytes = dying
    os.environ.update(variables)
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    sys.argv[1:] = arguments
    main()
