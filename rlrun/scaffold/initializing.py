"""All of `rlrun init`: pick a script, try it, write the files, and gather what the user has to be told."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.launcher import Display
from rlrun.runs.provenance import code_version
from rlrun.scaffold import project
from rlrun.scaffold.budget import untried_budget
from rlrun.scaffold.calling import Script
from rlrun.scaffold.scripts import likely_scripts, read_script
from rlrun.scaffold.trial import Findings, try_draft
from rlrun.scaffold.workflow import Workflow, checked_source, own_source, plan_workflow
from rlrun.scaffold.writing import STARTER, SUITE, Draft, files_to_write, scaffold, takes_starter, write_starter

log = logging.getLogger(__name__)

MAX_OFFERED = 8

_SEED_EDITS = {
    True: "two seeds gave the very same run. Make the script use its seed for every random number.",
    False: 'the script takes no seed, and all of its runs are the same. Give it a seed option, and pass "{seed}".',
}


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    script: Path | None = None
    arguments: Sequence[str] = ()  # for the script
    python: str | None = None
    source: str | None = None
    trial: bool = True
    minutes: float = 3
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class InitResult:
    root: Path
    options: InitOptions
    written: dict[str, bool]
    draft: Draft
    others: Sequence[Script]  # the next likeliest
    python: project.Python
    workflow: Workflow
    findings: Findings | None  # None: it was not tried
    unmet: Sequence[str]  # the project's requirements that its Python does not meet
    commit: str | None  # HEAD, if the suite can run it
    tag: str | None  # an earlier release that the suite can probably run

    @property
    def failed(self) -> bool:
        return self.findings is not None and self.findings.learning is None


def initialize(
    root: Path,
    options: InitOptions,
    choose: Callable[[Sequence[Script]], Script] | None = None,
    display: Display = nullcontext,
) -> InitResult:
    """`choose` picks among several likely scripts. Without it, the likeliest is taken."""
    new_suite = files_to_write(root, options.force)[SUITE]
    if not os.access(root, os.W_OK):
        raise UsageError(f"Cannot write {SUITE} into {root}: the folder is read-only.")
    source = checked_source(options.source, root) if options.source else own_source()
    scripts, starter = _scripts(root, options), False
    if not scripts and new_suite and (starter := write_starter(root)):
        scripts = _scripts(root, replace(options, script=root / STARTER))
    script = choose(scripts) if choose and new_suite and len(scripts) > 1 else next(iter(scripts), None)
    imports = script.packages if script else ()
    python = project.project_python(root, options.python, imports)
    draft = _draft(root, script and replace(script, given=tuple(options.arguments)), python)

    findings = None
    if options.trial and new_suite and draft.script and not (draft.script.unknown or draft.script.forces_tracking):
        findings = _tried(root, draft, options.minutes, display)
        draft = findings.draft
        if findings.seed == "ignored" and draft.script:
            draft = replace(draft, edits=[_SEED_EDITS[draft.script.seeded]])
    workflow = plan_workflow(root, python, imports, source)
    in_history = script is None or bool(draft.overlay) or project.is_committed(root, script.path)
    return InitResult(
        root=root,
        options=options,
        written=({STARTER: True} if starter else {}) | scaffold(root, draft, workflow, options.force),
        draft=draft,
        others=[] if choose else [other for other in scripts if other is not script],
        python=python,
        workflow=workflow,
        findings=findings,
        unmet=project.unmet_requirements(root, python),
        commit=code_version(root).commit if in_history else None,
        tag=project.last_usable_tag(root, script, python, bool(draft.overlay)) if script else None,
    )


def _scripts(root: Path, options: InitOptions) -> list[Script]:
    if options.script is None:
        log.info("Looking for training scripts.")
        found = likely_scripts(root, lambda names: project.project_python(root, options.python, names).missing(names))
        return found[:MAX_OFFERED]
    path = options.script.resolve()
    if not (path.is_relative_to(root) and (script := read_script(path, root))):
        raise UsageError(f"--script {options.script}: name a Python file under {root}.")
    return [script]


def _draft(root: Path, script: Script | None, python: project.Python) -> Draft:
    draft = Draft(script=script, python=python.in_suite(root))
    if script is None:
        return draft
    # Any other script is itself under test: as an overlay, a bug in it would be in the baseline too.
    is_starter = script.path == STARTER and takes_starter(root)
    return replace(
        draft,
        overlay=[STARTER] if is_starter else [],
        exclude=project.bulky_folders(root, script),
        budget=untried_budget(script.budget),
        score=script.score,
    )


def _tried(root: Path, draft: Draft, minutes: float, display: Display) -> Findings:
    """The trial's files are kept, outside the repository, only if there is a log to look at."""
    folder, findings = Path(tempfile.mkdtemp(prefix="rlrun-init-")), None
    try:
        findings = try_draft(root, draft, folder, minutes, display)
    finally:
        if not (findings and findings.failure and findings.failure.log):
            shutil.rmtree(folder, ignore_errors=True)
    if findings.learning is None and findings.draft.script:  # its short budget has shown nothing
        budget, edits = untried_budget(findings.draft.script.budget), ["the trial of this command gave no score."]
        return replace(findings, draft=replace(findings.draft, budget=budget, edits=edits))
    return findings
