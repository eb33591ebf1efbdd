"""Write down what a run is, and hold a resumed run to it."""

import dataclasses
import logging
import secrets
from pathlib import Path
from typing import Any

import torch

from rlrun import __version__
from rlrun.config.schema import MAX_RELEASE_LENGTH, RunConfig
from rlrun.errors import UsageError
from rlrun.runs import continuity
from rlrun.runs.folder import Manifest
from rlrun.runs.provenance import code_version, hardware, package_versions
from rlrun.runs.redaction import redact
from rlrun.training.core.trainer import BaseTrainer

log = logging.getLogger(__name__)

HORIZON = "schedule_frames"
UNCOMPILED = "uncompilable"  # `compile=true` was asked for, and could not be had
# Their versions stand for their code.
_LIBRARIES = ("gymnasium.", "ale_py.", "brax.", "minigrid.", "pettingzoo.", "mpe2.", "vmas.")


def describe(config: RunConfig, trainer: BaseTrainer) -> Manifest:
    """The manifest of a run that starts now, in this process."""
    code, agent = code_version(Path.cwd()), trainer.agent
    release = config.release or code.description[:MAX_RELEASE_LENGTH]
    gpu = torch.cuda.get_device_name(agent.device) if agent.device.type == "cuda" else None
    users_modules = [type(agent.algorithm).__module__, trainer.env.description.module]
    users_modules += [wrapper.value for wrapper in config.env.listed("wrapper")]
    manifest = Manifest(
        id=secrets.token_hex(8),
        release=release,
        commit=code.commit,
        dirty=code.dirty,
        case=config.case_name,
        config=redact(dataclasses.replace(config, release=release).to_dict()),
        derived={
            "observation_size": trainer.env.observations.size,
            "action_size": trainer.env.actions.size,
            "parameters": sum(weight.numel() for weight in agent.parameters() if weight.requires_grad),
            "frames_per_phase": trainer.phase_frames,
            "updates_per_phase": trainer.learner.batches.updates_per_phase,
            HORIZON: trainer.horizon,
            **trainer.derived(),
        },
        packages={"rlrun": __version__} | package_versions(),
        hardware=hardware(gpu),
        sources=continuity.source_hashes([name for name in users_modules if not name.startswith(_LIBRARIES)]),
    )
    return inexact(manifest, "it runs on a GPU") if gpu else manifest


def with_hash(config: RunConfig, trainer: BaseTrainer) -> RunConfig:
    """`config`, bound to the very data that `trainer` has loaded."""
    if trainer.data is None:
        return config
    return dataclasses.replace(config, dataset=dataclasses.replace(config.dataset, hash=trainer.data.summary.hash))


def inexact(manifest: Manifest, reason: str) -> Manifest:
    reasons = manifest.inexact_reasons + [reason] * (reason not in manifest.inexact_reasons)
    return dataclasses.replace(manifest, exact=False, inexact_reasons=reasons)


def as_settled(config: RunConfig, stored: Manifest) -> RunConfig:
    """`config`, with each `auto` replaced by what the run settled on when it started."""
    kept: dict[str, Any] = {
        key: stored.config[key] for key in continuity.SETTLED_KEYS if getattr(config, key) == "auto"
    }
    if config.device == "cuda" and stored.config["device"] == "cuda:0":
        kept["device"] = "cuda:0"
    if config.compile is True and stored.derived.get(UNCOMPILED):  # the same command again, which fell back
        kept["compile"] = False
    env: dict[str, Any] = {key: None for key in ("action_mask", "find_images") if stored.config["env"].get(key) is None}
    if config.env.action_encoding == "auto":
        env["action_encoding"] = stored.config["env"].get("action_encoding")
    kept["env"] = dataclasses.replace(config.env, **env)
    if config.dataset.id and config.dataset.hash is None:
        kept["dataset"] = dataclasses.replace(config.dataset, hash=stored.config.get("dataset", {}).get("hash"))
    return dataclasses.replace(config, release=stored.release, **kept)


def refuse_changes(changes: list[str], folder: Path, force: bool) -> None:
    if changes and not force:
        listing = "\n".join(f"  {change}" for change in changes)
        raise UsageError(
            f"The run in {folder} started with other code or settings:\n{listing}\n"
            "Undo the change, choose another run_dir, or go on anyway with --force."
        )


def continued(stored: Manifest, present: Manifest, folder: Path, force: bool) -> Manifest:
    """The manifest of a run that began as `stored` and goes on as `present`."""
    changes = [
        *continuity.setting_changes(stored.config, present.config),
        *continuity.package_changes(stored.packages, present.packages),
        *continuity.source_changes(stored.sources, present.sources),
    ]
    refuse_changes(changes, folder, force)
    reasons = [f"it was resumed by force after a change: {'; '.join(changes)}"] if changes else []
    if any(stored.hardware.get(part) != present.hardware[part] for part in ("cpu", "gpu")):
        reasons.append(f"it was resumed on other hardware: {present.hardware['gpu'] or present.hardware['cpu']}")
    manifest = dataclasses.replace(
        stored, config=present.config, derived=present.derived, packages=present.packages, sources=present.sources
    )
    for reason in reasons:
        log.warning("This run is no longer exactly repeatable: %s.", reason)
        manifest = inexact(manifest, reason)
    return manifest
