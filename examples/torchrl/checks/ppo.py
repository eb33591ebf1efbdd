"""A short PPO in TorchRL, logged by its own CSVLogger. Nothing here knows of rlrun."""

import sys

import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import ExplorationType, GymEnv, RewardSum, TransformedEnv, set_exploration_type
from torchrl.modules import MLP, OneHotCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from torchrl.record.loggers import CSVLogger, generate_exp_name

FRAMES, BATCH, EPOCHS = 4096, 512, 20

seed = int(sys.argv[1])
torch.manual_seed(seed)
env = TransformedEnv(GymEnv("CartPole-v1"), RewardSum())
env.set_seed(seed)

logits = TensorDictModule(MLP(4, 2, num_cells=[64, 64]), ["observation"], ["logits"])
actor = ProbabilisticActor(logits, in_keys=["logits"], distribution_class=OneHotCategorical, return_log_prob=True)
critic = ValueOperator(MLP(4, 1, num_cells=[64, 64]), in_keys=["observation"])
advantage = GAE(gamma=0.98, lmbda=0.8, value_network=critic, average_gae=True)
objective = ClipPPOLoss(actor, critic, entropy_bonus=False)
optimizer = torch.optim.Adam(objective.parameters(), lr=3e-3)
logger = CSVLogger(generate_exp_name("ppo", "cartpole"), log_dir="csv_logs")

for frames in range(BATCH, FRAMES + 1, BATCH):
    with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
        batch = advantage(env.rollout(BATCH, actor, break_when_any_done=False))
    for _ in range(EPOCHS):
        losses = objective(batch)
        optimizer.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"]).backward()
        optimizer.step()
    returns = batch["next", "episode_reward"][batch["next", "done"]]
    logger.log_scalar("episode_reward", returns.mean().item(), step=frames)
