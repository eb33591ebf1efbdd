# @package _global_
# The replay buffer's settings, for every algorithm that has one.
algo:
  n_step: 1                  # rewards summed before bootstrapping
  storage: tensor            # tensor, memmap or list
  storage_dir: null          # for memmap; default: the temporary folder
  sampler: uniform           # uniform, without_replacement, prioritized or slices
  priority_exponent: 0.6
  importance_exponent: 0.4   # rises to 1 over train.frames
  slice_steps: 8
