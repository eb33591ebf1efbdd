"""Export one run: play its policy, trace it, write the file, and keep the file only if it passes the check."""

import contextlib
import dataclasses
import io
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError
from rlrun.export.check import ActionJudge, Checked, MismatchError, check
from rlrun.export.episodes import Recording, record
from rlrun.export.formats import Format, Runner, format_of
from rlrun.export.interface import Interface
from rlrun.export.module import PolicyModule
from rlrun.export.notes import notes_on
from rlrun.export.reference import Reference
from rlrun.export.tracing import trace
from rlrun.export.transforms import require_exportable
from rlrun.runs.continuity import stored_config
from rlrun.runs.files import replacing
from rlrun.runs.folder import RunFolder
from rlrun.training.device import tuned_process
from rlrun.training.rng import separate_globals

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Exported:
    path: Path
    format: Format
    size: int  # in bytes
    interface: Interface
    checked: Checked
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        file = {"file": str(self.path), "format": self.format.name, "bytes": self.size}
        return file | self.interface.to_json() | {"check": dataclasses.asdict(self.checked), "notes": self.notes}


def export_run(folder: RunFolder, out: Path, overrides: Sequence[str] = ()) -> Exported:
    """Raises `UsageError` for what cannot be exported, and `MismatchError` if the file fails its check."""
    kind, config = format_of(out), stored_config(folder, overrides)
    # What an environment prints is no part of the result.
    with tuned_process(), separate_globals("export"), contextlib.redirect_stdout(sys.stderr):
        module, recording, judge = prepare(folder, config, overrides)
        interface = module.interface
        rows = [interface.row(step, np.zeros(interface.state_size)) for step in recording.steps[:2]]
        with _quiet():
            program = trace(module, [torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)])
            with _refusing(f"write this policy as .{kind.name}", kind):
                content = kind.dump(program, interface)
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            with replacing(out) as partial:
                partial.write_bytes(content)
                checked = check(_load(kind, partial.read_bytes()), interface, judge, recording.steps)
        except MismatchError as error:
            raise MismatchError(f"The exported file failed its check, so {out} was not written: {error}.") from error
        except OSError as error:
            raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
    return Exported(out, kind, len(content), interface, checked, notes_on(config, recording))


def prepare(
    folder: RunFolder, config: RunConfig, overrides: Sequence[str] = ()
) -> tuple[PolicyModule, Recording, ActionJudge]:
    """The module to export, and what to check it by."""
    require_exportable(config.env)
    reference = Reference(folder, overrides)
    recording, space = record(reference, config.env), reference.action_space
    module = PolicyModule(reference.agent.requires_grad_(False), config.env, recording, space)
    return module, recording, ActionJudge(space, config.env.action_encoding)


def _load(kind: Format, content: bytes) -> Runner:
    with _quiet(), _refusing(f"load this policy in {kind.runtime}", kind):
        return kind.load(content)


@contextlib.contextmanager
def _refusing(action: str, kind: Format) -> Iterator[None]:
    """A format may lack an operation or a type. Exporters wrap that cause in pages of advice."""
    try:
        yield
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        fix = " A .pt2 file may hold it: --out policy.pt2" * (kind.name == "onnx")
        reason = str(cause).strip().partition("\n")[0][:400].rstrip(".")
        raise UsageError(f"Cannot {action}: {reason}.{fix}") from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """torch's exporters warn of their own internals, and print whole graphs when they fail. `--debug` shows it."""
    if log.isEnabledFor(logging.DEBUG):
        yield
        return
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
