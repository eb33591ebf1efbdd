"""An algorithm of your own: Q-learning with a softmax policy and a soft maximum in its target."""

import torch

import rlrun


@rlrun.settings
class SoftQSettings(rlrun.ReplaySettings):
    temperature: float
    tau: float


class SoftQ(rlrun.Algorithm):
    Settings = SoftQSettings
    needs = "discrete"

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.q = rlrun.Network(task.observations.shape, settings.hidden, task.actions.size)
        self.q_target = rlrun.target_of(self.q)
        self.optimizer = rlrun.Adam(self.q.parameters())
        self.act_noise = rlrun.Noise("gumbel", (task.actions.size,))

    def act(self, step, explore):
        q = self.q(step["observation"])
        return {"action": (q + self.hp.temperature * step["noise"] if explore else q).argmax(-1)}

    def update(self, batch):
        hp = self.hp  # the float settings, as tensors
        with torch.no_grad():
            next_q = self.q_target(batch["next", "observation"])
            target = self.bootstrap(batch, hp.temperature * (next_q / hp.temperature).logsumexp(-1))
        q = self.q(batch["observation"]).gather(-1, batch["action"][:, None]).squeeze(-1)
        loss = (q - target).square().mean()
        self.optimizer.step(loss, hp.lr)
        rlrun.polyak_update(self.q_target, self.q, hp.tau)
        return {"loss/q": loss, "algo/q": q.mean()}
