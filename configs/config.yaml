# Later entries win. `env` comes before `algo` so that an algorithm can choose its default environment.
defaults:
  - _self_
  - env: cartpole
  - algo: ppo
  - logger: wandb
  - launcher: local
  - optional tuned: ${algo}_${env}

seed: 0
device: auto    # cpu, cuda or cuda:N; auto takes a GPU if the work is large enough
threads: auto
compile: auto   # auto compiles the runs that are long enough to repay it
run_dir: null   # default: a new folder under runs/
release: null   # default: git describe, else dev
case: null      # the run's name in wandb; default: <algorithm>_<environment>

env:
  kwargs: {}
  num_envs: 1
  max_episode_steps: null   # default: the environment's own limit
  normalize_observations: false
  normalize_rewards: false
  from_pixels: false   # observe rendered frames
  transforms: []       # such as [grayscale, {frame_stack: 4}]; docs/training/environments.md lists them
  action_encoding: auto   # an integer Box of actions is learned as unordered choices, or as floats that are rounded
  action_mask: auto    # keep to the environment's mask of legal actions; true insists on one, false ignores it
  find_images: true    # images inside a Dict, and small grids, go through convolutions; false flattens them
  workers: 0           # processes that step the environments; 0 steps them in this one
  worker_timeout_seconds: 300
  spec: null           # filled in from a dataset that names its environment

dataset:
  id: null            # a Minari id, or a D4RL file; null learns from the environment
  hash: null          # refuse any data but that with this hash; a run stores it
  storage: auto       # tensor or memmap; auto maps a large dataset from a file
  storage_dir: null   # for that file; default: the temporary folder

train:
  frames: 100_000
  updates: null     # the budget of a run that learns from a dataset
  log_every: 1000   # between two rows of metrics; this and each `every` count in the budget's unit
  asynchronous: false   # learn from one rollout while workers collect the next

eval:
  every: 10_000       # 0 or null leaves only the final evaluation
  episodes: 10
  max_steps: 10_000   # ends an episode in an environment that has no limit of its own
  greedy: true        # false scores the policy as it explores

checkpoint:
  every_seconds: 300   # null saves only on a signal
  keep: policy         # what a finished run keeps: policy, or all to allow a larger budget later

video:
  enabled: auto
  every: null   # between clips; null films only the final policy
  max_frames: 500
  skip: 1       # keep one frame in this many
  episodes: 1   # side by side
