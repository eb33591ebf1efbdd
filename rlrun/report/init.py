"""Tell the user of `rlrun init` what was written, what the trial showed, and what to type next."""

import importlib.util
import math
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.prompt import IntPrompt

from rlrun.errors import install_line
from rlrun.release.scores.scoring import Scoring
from rlrun.release.verdict.sequential import MIN_CONFIRM_SEEDS
from rlrun.release.verdict.timing import ROUNDS
from rlrun.report.console import stderr, stdout
from rlrun.report.formatting import command_text, counted, number, printable
from rlrun.runs.provenance import usable_cores

if TYPE_CHECKING:
    from rlrun.scaffold.calling import Script
    from rlrun.scaffold.initializing import InitResult
    from rlrun.scaffold.trial import Failure, Findings

_SEEDS = 5  # as in the suite's template


def choose_script(scripts: "Sequence[Script]") -> "Script":
    stderr.print("These look like training scripts, the likeliest first. For another, use --script FILE.")
    for place, script in enumerate(scripts, 1):
        stderr.print(f"  {place}  {printable(script.path)}")
    choices = [str(place) for place in range(1, len(scripts) + 1)]
    answer = IntPrompt.ask(
        "Which one should be checked?", console=stderr, choices=choices, show_choices=False, default=1
    )
    return scripts[answer - 1]


def show_init(result: "InitResult") -> None:
    for name, is_new in result.written.items():
        stdout.print(printable(f"{'wrote' if is_new else 'kept '}  {result.root / name}"))
    if result.written["rlrun-suite.yaml"]:
        stdout.print(printable("\n".join(["", *_summary(result)])))
        for warning in _warnings(result):
            stderr.print(printable(f"\nwarning: {warning}"), style="yellow")
    if result.failed and result.findings and result.findings.failure:
        stderr.print(printable(f"\nerror: {_failure(result, result.findings.failure)}"), style="red")
    else:
        stdout.print(printable("\n".join(["", "Next:", *_steps(result)])))


def _again(result: "InitResult", *more: str, script: str | None = None, python: bool = True) -> str:
    """The command that repeats this `init` with something changed."""
    options, own = result.options, result.draft.script
    path = script or (own and own.path)
    words = ["rlrun", "init", "--force", *(["--script", os.path.relpath(result.root / path)] if path else [])]
    words += ["--python", options.python] if python and options.python else []
    words += ["--rlrun-source", options.source] if options.source else []
    before, after = (more[: more.index("--")], more[more.index("--") + 1 :]) if "--" in more else (more, ())
    arguments = [*(() if script else options.arguments), *after]
    return shlex.join([*words, *before, *(["--", *arguments] if arguments else [])])


def _minutes(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def _score_text(score: Scoring) -> str:
    values = "the last value" if score.last == 1 else f"the mean of the last {score.last} values"
    return f"{values} of {score.pattern or score.key} in {score.file or 'its output'}"


def _summary(result: "InitResult") -> Iterator[str]:
    draft, findings = result.draft, result.findings
    if draft.script is None:
        yield "No training script was found."
        return
    words = draft.script.command(draft.budget)
    yield "Command  " + " ".join(shlex.quote(word) if " " in word else word for word in words)
    yield f"Python   {result.python.path}"
    if draft.score and not result.failed:
        yield f"Score    {_score_text(draft.score)}" + ("" if findings else " (a guess from the script's text)")
        if draft.training:
            yield f"Training {_score_text(draft.training)}, which is judged too"
    if findings and findings.learning:
        yield f"Trial    The score went from {number(findings.learning.start)} to {number(findings.learning.end)}."
        if findings.seed == "works":
            yield "Seed     It has an effect: two seeds gave different runs."
        cores = usable_cores()
        screen, confirm = (2 * math.ceil(n / cores) * findings.seconds for n in (_SEEDS, MIN_CONFIRM_SEEDS))
        yield (
            f"Cost     A run takes {_minutes(findings.seconds)}, so a check of {2 * _SEEDS} runs takes about "
            f"{_minutes(screen)} on {counted(cores, 'core')}. Confirming a drop adds {_minutes(confirm)} or more."
        )
        fewest, most = (_minutes(2 * pairs * findings.seconds) for pairs in (ROUNDS[0].stop, ROUNDS[-1].stop))
        yield f"         If the release looks slower, as it may on a busy machine, timing it adds {fewest} to {most}."
    if draft.overlay:
        yield f"\nThis repository has no training script, so the suite runs {draft.script.path}. It checks only PPO."
        yield "To check A2C, DQN, SAC or TD3 too, uncomment its case in the suite."
    if env := draft.script.env:
        yield (
            f"\nThe script takes an environment id ({env.spelling or env.name}), so the suite proposes the probe case "
            f"{draft.probe_case}."
        )
        yield "It is commented out, since probes add minutes to a check, and fail it even for an old bug."
    if result.others:
        yield "\nTo check another script instead:"
        yield from (f"  {_again(result, script=other.path)}" for other in result.others)


def _warnings(result: "InitResult") -> Iterator[str]:
    script, findings = result.draft.script, result.findings
    if script is None:
        return
    if findings and findings.learning:
        yield from _trial_warnings(result, script, findings)
    elif not script.seeded and not result.failed:
        yield (
            f"No seed option was found in {script.path}. If it fixes its own seed, all runs are one and the same, "
            f"and any change to its random numbers looks real. "
            f"To name the option: {_again(result, '--', 'OPTION', '{seed}')}"
        )
    if script.forces_tracking:
        yield f"{script.path} was not tried: its code puts wandb online, which would upload every run of a check."


def _trial_warnings(result: "InitResult", script: "Script", findings: "Findings") -> Iterator[str]:
    assert findings.learning is not None
    if findings.seed == "ignored":
        cause = "ignores its seed: two seeds gave" if script.seeded else "takes no seed and fixes its own: it gave"
        fix = "Make it use that seed for every random number" if script.seeded else "Give it a --seed option"
        yield (
            f"{script.path} {cause} the very same run twice. A check would have one sample, and any change to the "
            f"random numbers would look real. {fix}, commit that, and run: {_again(result)}"
        )
    elif findings.seed == "unrepeatable":
        cause = "gave two different runs for one seed, so it ignores the seed in part or whole"
        yield (
            f"{script.path} {cause if script.seeded else 'takes no seed'}. Its runs differ, so a check is sound, "
            "but it cannot show that unchanged code is identical, and may need more seeds to pass it."
        )
    elif findings.seed == "unclear":
        yield f"Two runs of {script.path} gave the same score, so it is not known whether the seed has an effect."
    if findings.failure:
        cause = findings.failure.cause or "it left no score"
        yield f"A longer run did not work ({cause}), so the budget stays short. Its log is {findings.failure.log}"
    if not findings.learning.shows:
        fix = f"Raise {script.budget.spelling or script.budget.name} in the suite" if script.budget else "Train longer"
        yield (
            "The trial showed no clear learning, and a check can only see a drop in what was learned. "
            f"{fix}, or choose an easier task."
        )


def _failure(result: "InitResult", failure: "Failure") -> str:
    assert result.draft.script is not None
    script, python = result.draft.script, result.python.path
    if failure.kind == "refused":
        return f"The suite could not be tried. {failure.cause}"
    if failure.kind == "missing_package":
        lines = [f"{script.path} needs the module {failure.cause}, which {python} lacks."]
        if result.workflow.install[:1] in (["."], ["-r"]):
            install = shlex.join([python, "-m", "pip", "install", *result.workflow.install])
            lines += ["Install the project's packages:", f"  {install}"]
        lines += ["With the module installed, run:", f"  {_again(result)}", "If another Python has it, name that one:"]
        return "\n".join([*lines, f"  {_again(result, '--python', 'PYTHON', python=False)}"])
    if failure.kind == "timeout":
        lines = [f"{script.path} did not end within {result.options.minutes:g} minutes.", *_tail(failure)]
        lines += ["Give it arguments that shorten it, or allow it more time:", f"  {_again(result, '--', 'ARGUMENTS')}"]
        lines += [f"  {_again(result, '--trial-minutes', f'{10 * result.options.minutes:g}')}"]
    elif failure.kind == "crash":
        lines = [f"{script.path} crashed: {failure.cause}", *_tail(failure), *_unmet(result)]
        lines += ["Mend that, or give it the arguments that it needs:", f"  {_again(result, '--', 'ARGUMENTS')}"]
    else:
        values = ", ".join(failure.values[:20]) or "no named number"
        lines = [
            f"{script.path} ran, but reported no return, reward or score that could be read.",
            f"It reported: {values}. {failure.cause}".rstrip(),
        ]
        if "stable_baselines3" in script.packages:
            lines += ["Stable-Baselines3 prints its returns if the model is made with verbose=1."]
        if "SummaryWriter" in script.text and not importlib.util.find_spec("tensorboard"):
            lines += [f"To read its TensorBoard files, rlrun needs: {install_line('tensorboard')}"]
        lines += [*_unmet(result), "If one of those is the score, name it under `score` in rlrun-suite.yaml, and run:"]
        lines += ["  rlrun release-check --tag before"]
        lines += [
            "Otherwise have the script print a line such as `return: 123.4`, commit that, and run:",
            f"  {_again(result)}",
        ]
    return "\n".join([*lines, f"The trial's log is {failure.log}"])


def _tail(failure: "Failure") -> list[str]:
    return [f"  | {line}" for line in failure.tail.splitlines()]


def _unmet(result: "InitResult") -> list[str]:
    listing = ", ".join(result.unmet[:8])
    return [f"The cause may be that {result.python.path} does not meet the project's {listing}."] * bool(listing)


def _steps(result: "InitResult") -> Iterator[str]:
    script, case = result.draft.script, result.draft.case

    if not result.written["rlrun-suite.yaml"]:
        case = "CASE"
    elif script is None:
        yield _step("Name the script, or fill in the suite's lines marked EDIT:", _again(result, script="FILE"))
    elif script.unknown:
        needed = [word for name in script.unknown for word in _placeholder(name)]
        yield _step("The script was not tried. Give it its required arguments:", _again(result, "--", *needed))
    elif not result.draft.score:
        yield _step("Fill in the lines marked EDIT in rlrun-suite.yaml.")
    if Path.cwd() != result.root:
        yield _step("Go to the folder of the suite:", f"cd {shlex.quote(str(result.root))}")
    if result.commit:
        # By its hash, since HEAD moves on when a change is committed.
        base = result.commit[:10]
        text = "Change the code. Committed or not, this judges it against today's commit:"
        yield _step(text, f"rlrun release-check --tag next --baseline {base}")
        if result.tag:
            command = f"rlrun release-check --tag next --baseline {shlex.quote(result.tag)}"
            yield _step("Or judge all changes since the last release:", command)
        text = "If a check fails, this finds the commit:"
        yield _step(text, f"rlrun bisect --good {base} --bad HEAD --case {shlex.quote(case)}")
    else:
        yield _step("Record today's scores:", "rlrun release-check --tag before")
        yield _step("Change the code, and judge it against them:", "rlrun release-check --tag after --baseline before")
    if result.written["rlrun-suite.yaml"] and script and (probing := _probe_command(result, script)):
        in_checks = f"To have every check do that, uncomment {result.draft.probe_case}:"
        yield _step(f"See whether the algorithm is right at all. {in_checks}", probing)
    yield _step("To check pull requests on GitHub, commit the files above.")
    if result.written[".github/workflows/rlrun.yml"] and not result.workflow.source:
        yield _step("First set RLRUN_SOURCE in the workflow: GitHub cannot reach the place that this rlrun is from.")


def _probe_command(result: "InitResult", script: "Script") -> str | None:
    """What the suite's probe case would run, as a command of its own."""
    if (words := script.probe_command) is None or script.unknown or script.forces_tracking:
        return None
    variables = [f"{name}={value}" for name, value in result.draft.variables.items()]
    # `env` sets them for the script alone, and lets a probe fill in a {seed} among them.
    program = ["env", *variables] if script.seed_variable or "wandb" in script.text else []
    gamma = ["--gamma", str(script.gamma)] if script.gamma else []
    return command_text(["rlrun", "probe", *gamma, "--", *program, result.python.path, *words[1:]])


def _step(text: str, command: str = "") -> str:
    return f"  {text}\n    {command}".rstrip()


def _placeholder(name: str) -> list[str]:
    if name.endswith("="):
        return [f"{name}VALUE"]
    return [name, "VALUE"] if name.startswith("-") else [name.upper()]
