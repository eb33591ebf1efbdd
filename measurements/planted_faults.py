"""Plant five bugs in a clone of this repository, and see which the release check catches and bisect finds.

Usage: python measurements/planted_faults.py SCRATCH_FOLDER [key=value ...]

It needs the mujoco extra and a C++ compiler. Given the same folder again, it resumes. docs/bisect.md has the results.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
OVERRIDES = ["logger=none", "video.enabled=false", "compile=true", "eval.every=0", *sys.argv[2:]]
SMALL_SAC = "algo=sac, 'algo.hidden=[64,64]', algo.batch_size=64, algo.lr=3e-3, algo.gamma=0.98, algo.tau=0.02"
SMALL_DQN = "algo=dqn, 'algo.hidden=[64,64]', algo.batch_size=64, algo.lr=2e-3, algo.target_every=50"
SUITE = f"""\
seeds: 3
defaults: {{max_confirm_seeds: 10}}
cases:
  ppo_cartpole:
    train: [algo=ppo, env=cartpole, train.frames=40_000]
  dqn_cartpole:
    train: [{SMALL_DQN}, env=cartpole, algo.rollout_steps=4, algo.gradient_steps=1, train.frames=20_000]
  sac_pendulum:
    train: [{SMALL_SAC}, env=pendulum, algo.warmup_frames=1000, train.frames=4000, eval.episodes=20]
  sac_reacher:
    train: [{SMALL_SAC}, env=reacher, algo.warmup_frames=1000, train.frames=6000, eval.episodes=20]
"""


@dataclass(frozen=True)
class Bug:
    name: str
    case: str  # where it should show
    file: str
    correct: str
    faulty: str
    measure: str = "score"


BUGS = [
    Bug(
        "lambda is used as the discount",
        "ppo_cartpole",
        "rlrun/algorithms/ppo.py",
        "hp.gamma",
        "hp.gae_lambda",
    ),
    Bug(
        "the target network is frozen",
        "dqn_cartpole",
        "rlrun/algorithms/dqn.py",
        "self.settings.target_every == 0",
        "self.settings.target_every < 0",
    ),
    Bug(
        "a time limit ends the bootstrap",
        "sac_pendulum",
        "rlrun/algorithms/sac.py",
        "alpha() * next_log_prob)",
        "alpha() * next_log_prob)\n"
        '            target = target.where(~batch["next", "truncated"], batch["next", "reward"])',
    ),
    Bug(
        "the target entropy ignores the action size",
        "sac_reacher",
        "rlrun/algorithms/sac.py",
        "-float(size) if",
        "-1.0 if",
    ),
    Bug(
        "on-policy training takes 30% longer",
        "ppo_cartpole",
        "rlrun/training/loop.py",
        "self.counters.train_seconds += time.perf_counter() - began",
        "time.sleep(0.3 * (not trainer.learner.batches.storages) * (time.perf_counter() - began))\n"
        "            self.counters.train_seconds += time.perf_counter() - began",
        measure="time",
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
    """A history from v1 to v2 with the bugs, a harmless commit after each, and one commit that does not run."""
    subprocess.run(["git", "clone", "-q", "--no-tags", CHECKOUT, clone], check=True)
    (clone / "rlrun-suite.yaml").write_text(SUITE)
    git("add", "rlrun-suite.yaml")
    git("commit", "-qm", "Add a suite")
    git("tag", "v1")
    for bug in BUGS:
        source = (clone / bug.file).read_text()
        if source.count(bug.correct) != 1:
            sys.exit(f"{bug.file} no longer has {bug.correct!r} once. Update this script, and delete {clone}.")
        source = source.replace(bug.correct, bug.faulty)
        commit(bug.name, bug.file, source)
        if bug is BUGS[-1]:
            commit("Break the loop", bug.file, source + "(\n")
        commit("Add a comment", bug.file, source + "# A comment.\n")
    git("tag", "v2")


def rlrun(*arguments: str) -> dict:
    """Run the clone's own rlrun, so that edits to this checkout change nothing meanwhile."""
    command = [sys.executable, "-m", "rlrun", *arguments, "--json", *OVERRIDES]
    done = subprocess.run(command, cwd=clone, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


if not clone.exists():
    plant()
# Case by case, so that each bug has to be caught by its own case and not by the pooled test.
for name in dict.fromkeys(bug.case for bug in BUGS):
    rlrun("release-check", "--tag", "v1", "--only", name)
    case = rlrun("release-check", "--tag", "v2", "--only", name)["cases"][name]
    print(f"{name}: {case['verdict']}, time {case['time_verdict']}. {case.get('reason', '')}", flush=True)
    for bug in [bug for bug in BUGS if bug.case == name]:
        found = rlrun("bisect", "--good", "v1", "--bad", "v2", "--case", name, "--measure", bug.measure)
        subjects = [candidate["subject"] for candidate in found["candidates"]]
        outcome = "found" if subjects == [bug.name] else f"blamed {subjects}" if subjects else "missed"
        print(f"  {bug.name}: bisect {outcome}. {found['reason']}", flush=True)
