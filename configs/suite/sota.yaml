# MuJoCo at the published budget of a million steps. It needs the mujoco extra, and is meant for a cluster.
#
# A floor says "it learns at all". Each is a third of the lower of two published means, rounded down:
#   RL Zoo3, benchmark.md: one seed, v3 environments, deterministic policy.
#   CleanRL, docs/benchmark/*.md: three seeds, v4 environments, returns while exploring.
# Neither is for the v5 environments that run here, hence the wide margin.
seeds: 5
cases:
  ppo:
    train: [algo=ppo, "env={matrix.env}", train.frames=1_000_000]
    timeout_min: 120
    matrix:
      env:
        halfcheetah: {floor: 450}   # Zoo 5819, CleanRL 1443
        hopper: {floor: 750}        # Zoo 2410, CleanRL 2383
        walker2d: {floor: 750}      # Zoo 3479, CleanRL 2288
  sac:
    train: [algo=sac, "env={matrix.env}", train.frames=1_000_000]
    timeout_min: 480
    matrix:
      env:
        halfcheetah: {floor: 3000}  # Zoo 9535, CleanRL 9635
        hopper: {floor: 750}        # Zoo 2326, CleanRL 2310
        walker2d: {floor: 1150}     # Zoo 3863, CleanRL 3591
