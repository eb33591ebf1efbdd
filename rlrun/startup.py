"""Keep the garbage collector out of the large imports with which rlrun's own processes begin."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """What the block makes lasts as long as the process, so no collection looks at it, now or at the exit.

    With torch and TensorDict, those collections would be a third of the time of a short command.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
