"""The learners that the probes are measured on, as arguments of `rlrun probe`."""

from rlrun.release.suite.cases import CaseSpec
from rlrun.release.suite.load import find_suite, load_suite

QUICK = load_suite(find_suite("quick")).cases.values()
PLACEHOLDERS = ["--env-id", "{env_id}", "--seed", "{seed}", "--steps", "{steps}"]
SB3_SMALL = ['policy_kwargs={"net_arch":[64,64]}', "batch_size=64", "learning_rate=1e-3"]
DISCRETE, CONTINUOUS, SOFT = ["--actions", "discrete"], ["--actions", "continuous"], ["--target-entropy", "-1"]


def sb3(options: list[str], *arguments: str) -> list[str]:
    return ["--gamma", "0.99", *options, "--", "python", "sb3_train.py", *arguments, *PLACEHOLDERS]


def own(case: CaseSpec) -> list[str]:
    actions = case.probe.options.actions
    return [*case.train, *(["--actions", actions] if actions else [])]


# Stable-Baselines3's defaults, except for small networks in SAC and TD3; and the probe cases of the suite `quick`.
RIGHT = {
    "sb3 ppo": sb3(DISCRETE, "PPO"),
    "sb3 ppo continuous": sb3(CONTINUOUS, "PPO"),
    "sb3 a2c": sb3(DISCRETE, "A2C"),
    "sb3 dqn": sb3(DISCRETE, "DQN"),
    "sb3 small sac": sb3(CONTINUOUS + SOFT, "SAC", *SB3_SMALL),
    "sb3 small td3": sb3(CONTINUOUS, "TD3", *SB3_SMALL),
    **{f"rlrun {case.name.removesuffix('_probes')}": own(case) for case in QUICK if case.probe},
}
# Other right learners, which some of the planted bugs need.
VARIANTS = {
    "rlrun dqn 3-step": ["algo=dqn", "algo.n_step=3"],
    "rlrun dqn 0.9": ["algo=dqn", "algo.gamma=0.9"],
    "rlrun sac 0.9": [*RIGHT["rlrun sac"], "algo.gamma=0.9"],
    "rlrun ppo stack": ["algo=ppo", "env.transforms=[{frame_stack:2}]", "--memory", *DISCRETE],
}
