# Checks a project's script across the TorchRL versions that its requirements.txt pins.
setup:
  command:
    - [pip, install, -r, requirements.txt]   # neighbouring versions need different tensordicts
    - [pip, install, --ignore-installed, --no-deps, -r, requirements.txt]   # even if the inherited one would do
  inherit: true
imports: [torchrl]
watch: [requirements.txt]

cases:
  ppo_cartpole:
    command: [python, checks/ppo.py, "{seed}"]
    seeds: 3
    timeout_min: 10
    # The script writes to ./csv_logs/<a random name>/, in a file without a header.
    score: {file: "csv_logs/*/scalars/episode_reward.csv", last: 2, expected_step: 4096}
    random: 22
    floor: 40
