"""Checkpoints on disk: atomic, checksummed, and free of pickled code.

Every file is safetensors, with a format number, JSON values and a SHA-256 in its header. The replay buffer is cut
into blocks, each in a file that never changes: a checkpoint writes the blocks that have new rows and refers to the
rest. A file is removed only when neither of the last two checkpoints needs it.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.data.storage import Storage, bytes_per_row
from rlrun.errors import UsageError
from rlrun.runs.files import DamagedError, replacing

log = logging.getLogger(__name__)

FORMAT = 1
POLICY = "policy.safetensors"
BLOCK_BYTES = 2**20
MAX_BLOCKS = 256
UNSIZED = "unsized."  # names a tensor whose shape changes as the run goes on


@dataclass(frozen=True)
class State:
    tensors: Mapping[str, Tensor]
    values: dict[str, Any]  # JSON


def _checksum(tensors: Mapping[str, Tensor], values: str) -> str:
    digest = hashlib.sha256(values.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_state(path: Path, state: State) -> None:
    tensors = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in state.tensors.items()}
    values = json.dumps(state.values)
    header = {"format": str(FORMAT), "values": values, "sha256": _checksum(tensors, values)}
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, header))


def read_state(path: Path) -> State:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version, values, checksum = int(header["format"]), header["values"], header["sha256"]
    except (FileNotFoundError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise DamagedError(f"{path.name} cannot be read ({error})") from None
    if version > FORMAT:
        raise UsageError(f"{path} has format {version}, and this rlrun reads up to {FORMAT}. Upgrade.")
    if checksum != _checksum(tensors, values):
        raise DamagedError(f"{path.name} fails its checksum")
    return State(tensors, json.loads(values))


def check_shapes(stored: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    for name in sorted({name for name in stored if not name.startswith(UNSIZED)} | expected.keys()):
        old, new = (list(each[name].shape) if name in each else "absent" for each in (stored, expected))
        if old != new:
            raise UsageError(f"The checkpoint does not fit this code and config: {name} was {old}, and is {new}.")


class Checkpoints:
    """The checkpoints of one run. Its caller holds the run's lock."""

    def __init__(self, folder: Path, storages: Mapping[str, Storage]) -> None:
        self.folder = folder
        self._storages = storages
        self._latest: set[str] = set()  # the files of the checkpoint last saved or loaded

    def exist(self) -> bool:
        return any(self.folder.glob("state-*.safetensors"))

    def save(self, step: int, state: State) -> None:
        name = f"state-{step:015d}.safetensors"
        written = {kind: storage.written for kind, storage in self._storages.items()}
        blocks = []
        for block, storage, start, stop in self._blocks(written):
            blocks.append(block)
            if block not in self._latest:
                write_state(self.folder / block, State(storage[torch.arange(start, stop)].flatten_keys().to_dict(), {}))
        values = state.values | {"written": written, "capacities": self._capacities()}
        write_state(self.folder / name, State(state.tensors, values))
        if name not in self._latest:  # the same step saved again leaves the one before in place
            _sync_folder(self.folder)  # the new names must reach the disk before old files leave it
            previous, self._latest = self._latest, {name, *blocks}
            self._keep_only(previous | self._latest)

    def load(self, expected: Mapping[str, Tensor]) -> State | None:
        """The newest whole checkpoint, with its replay rows put in the storages.

        `expected` has the names and shapes to be restored.
        """
        candidates = sorted(self.folder.glob("state-*.safetensors"), reverse=True)
        for path in candidates:
            try:
                state = read_state(path)
                check_shapes(state.tensors, expected)
                if state.values["capacities"] != self._capacities():
                    raise UsageError("A run cannot change algo.buffer_size, even by force.")
                self._latest = {path.name, *self._load_replay(state.values["written"])}
                return state
            except DamagedError as error:
                then = "The run starts again." if path == candidates[-1] else "Trying the one before."
                log.warning("The checkpoint %s is damaged: %s. %s", path.name, error, then)
        return None

    def _capacities(self) -> dict[str, int]:
        return {kind: storage.capacity for kind, storage in self._storages.items()}

    def _load_replay(self, written: Mapping[str, int]) -> list[str]:
        blocks = list(self._blocks(written))
        for name, storage, start, stop in blocks:
            storage.put(start, TensorDict(read_state(self.folder / name).tensors, [stop - start]).unflatten_keys("."))
        for kind, storage in self._storages.items():
            storage.written = written[kind]
        return [name for name, *_ in blocks]

    def _blocks(self, written: Mapping[str, int]) -> Iterator[tuple[str, Storage, int, int]]:
        """Each block's file name and place, once so many rows have been appended to each storage."""
        for kind, storage in self._storages.items():
            capacity, row = storage.capacity, bytes_per_row(storage[torch.arange(1)])
            size = max(1, BLOCK_BYTES // row, -(-capacity // MAX_BLOCKS))
            laps, position = divmod(written[kind], capacity)
            for start in range(0, min(written[kind], capacity), size):
                stop = min(start + size, capacity, written[kind])
                # The name counts the rows appended when the block last changed, so equal names mean equal content.
                version = laps * capacity + min(stop, position) if start < position else (laps - 1) * capacity + stop
                yield f"{kind}-{start:012d}-{version:015d}.safetensors", storage, start, stop

    def set_aside(self) -> None:
        """Before a run starts again: a checkpoint that cannot be loaded may still hold whole weights, or be mended."""
        if self.exist():
            aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=self.folder))
            for path in self.folder.glob("*-*.safetensors"):
                path.rename(aside / path.name)
            log.warning("The checkpoints that could not be loaded are kept in %s.", aside)

    def clear(self) -> None:
        """Remove all that serves only to resume."""
        self._keep_only(set())

    def _keep_only(self, names: set[str]) -> None:
        for pattern in ("*-*.safetensors", ".*.partial"):
            for path in self.folder.glob(pattern):
                if path.name not in names:
                    path.unlink()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
