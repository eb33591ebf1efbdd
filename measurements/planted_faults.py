"""Plant five bugs in a clone of this repository, and see which the release check catches and bisect finds.

Usage: python measurements/planted_faults.py SCRATCH_FOLDER [TAG ...]

Each bug has a branch of its own. It needs a C++ compiler. Given the same folder again, it resumes.
docs/checking/bisect.md has the results.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
OVERRIDES = ["logger=none", "video.enabled=false"]


@dataclass(frozen=True)
class Bug:
    tag: str
    name: str
    case: str  # of `quick`, where it should show
    file: str
    correct: str
    faulty: str
    bisect: tuple[str, ...] = ()


BUGS = [
    Bug(
        "lambda",
        "lambda is used as the discount",
        "ppo_cartpole",
        "rlrun/algorithms/ppo.py",
        "hp.gamma",
        "hp.gae_lambda",
    ),
    Bug(
        "frozen",
        "the target network is frozen",
        "dqn_cartpole",
        "rlrun/algorithms/dqn.py",
        "self.settings.target_every == 0",
        "self.settings.target_every < 0",
    ),
    Bug(
        "timeout",
        "a time limit ends the bootstrap",
        "sac_probes",
        "rlrun/algorithms/sac.py",
        "alpha() * next_log_prob)",
        "alpha() * next_log_prob)\n"
        '            target = target.where(~batch["next", "truncated"], batch["next", "reward"])',
    ),
    Bug(
        "entropy",
        "the target entropy ignores the action size",
        "sac_probes",
        "rlrun/algorithms/sac.py",
        "-float(size) if",
        "-1.0 if",
    ),
    Bug(
        "slower",
        "training takes 30% longer",
        "ppo_cartpole",
        "rlrun/training/loop.py",
        "        counters = self.loop.counters\n",
        "        time.sleep(0.3 * seconds)\n        counters, seconds = self.loop.counters, 1.3 * seconds\n",
        ("--measure", "time"),
    ),
]

clone = Path(sys.argv[1]).absolute()


def git(*arguments: str) -> str:
    identity = ["-c", "user.name=planted", "-c", "user.email=planted@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=clone, text=True).strip()


def commit(subject: str, file: str, text: str) -> None:
    (clone / file).write_text(text)
    git("commit", "-qam", subject)


def plant() -> None:
    """From v1, a branch for each bug. The bug lies among harmless commits, and one that does not run."""
    subprocess.run(["git", "clone", "-q", "--no-tags", CHECKOUT, clone], check=True)
    git("rm", "-qr", "releases")
    git("commit", "-qm", "Remove the records")
    git("tag", "v1")
    for bug in BUGS:
        git("checkout", "-q", "v1")
        source = (clone / bug.file).read_text()
        if source.count(bug.correct) != 1:
            sys.exit(f"{bug.file} no longer has {bug.correct!r} once. Update this script, and delete {clone}.")
        for place in range(8):
            source = source.replace(bug.correct, bug.faulty) if place == 4 else f"{source}# Comment {place}.\n"
            commit(bug.name if place == 4 else "Add a comment", bug.file, source + "(\n" * (place == 1))
        git("tag", bug.tag)


def rlrun(*arguments: str) -> dict:
    """Run the clone's own rlrun, so that edits to this checkout change nothing meanwhile."""
    command = [sys.executable, "-m", "rlrun", *arguments, "--json", *OVERRIDES]
    done = subprocess.run(command, cwd=clone, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


if not clone.exists():
    plant()
# One case at a time, so that each bug has to be caught by its own case and not by the pooled test.
for bug in [bug for bug in BUGS if bug.tag in sys.argv[2:] or not sys.argv[2:]]:
    git("checkout", "-q", bug.tag)
    case = rlrun("release-check", "--tag", bug.tag, "--baseline", "v1", "--only", bug.case)["cases"][bug.case]
    print(f"{bug.name}: {case['verdict']}, time {case.get('time_verdict')}. {case.get('reason', '')}", flush=True)
    found = rlrun("bisect", "--good", "v1", "--bad", bug.tag, "--case", bug.case, *bug.bisect)
    subjects = [candidate["subject"] for candidate in found["candidates"]]
    outcome = "found it" if subjects == [bug.name] else f"blamed {subjects}" if subjects else "missed it"
    print(f"  bisect {outcome}. {found['reason']}", flush=True)
