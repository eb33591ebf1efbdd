"""Train many seeds of a PPO workload in rejax, and print its speed as JSON. Its CartPole is gymnax's, inside JAX.

Usage, in the peers' environment: python train_rejax.py WORKLOAD SEEDS FRAMES
"""

import json
import sys
import time

import jax
import rejax
from workloads import WORKLOADS


def main(name: str, seeds: int, frames: int) -> None:
    work = WORKLOADS[name]
    learner = rejax.PPO.create(
        env=work.env_id,
        total_timesteps=frames,
        eval_freq=frames,
        skip_initial_evaluation=True,
        num_envs=work.num_envs,
        num_steps=work.rollout_steps,
        num_epochs=work.epochs,
        num_minibatches=work.num_envs * work.rollout_steps // work.batch_size,
        learning_rate=work.lr,
        agent_kwargs={"hidden_layer_sizes": work.hidden, "activation": "tanh"},
    ).replace(eval_callback=lambda *_: 0.0)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    train = jax.jit(jax.vmap(learner.train)).lower(keys).compile()
    began = time.perf_counter()
    jax.block_until_ready(train(keys))
    print(json.dumps({"fps": seeds * frames / (time.perf_counter() - began)}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
