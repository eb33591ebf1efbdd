# Checks Stable-Baselines3. Copy this file and checks/ into the root of its repository.
setup:
  command: [pip, install, "{snapshot}"]
  inherit: true   # borrow torch from the Python that runs rlrun; what a release pins is installed on top
imports: [stable_baselines3]
overlay: [checks]   # no release has this folder, so all of them run today's
exclude: [docs, tests]
watch: [setup.py]

defaults:
  seeds: 5
  max_confirm_seeds: 10
  timeout_min: 10
  score: {file: evaluations.npz, key: results, step: timesteps, last: 2, expected_step: 8192}

cases:
  "{matrix.algo}_cartpole":
    matrix:
      algo: [ppo, a2c]
    command: [python, checks/train.py, "{matrix.algo}", CartPole-v1, --steps, 8192, --seed, "{seed}", --out, "{out}"]
    random: 22
