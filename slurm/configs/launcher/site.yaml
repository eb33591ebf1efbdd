# A site's Slurm settings. Copy this folder, edit this file, and use it with:
#
#   rlrun train -m seed=0,1,2 --config-dir slurm/configs launcher=site
#
# As it stands it fits the trial cluster of slurm/cluster.sh. Any key can be overridden: launcher.mem_gb=16.
name: slurm

# Where jobs go. null leaves the choice to Slurm.
partition: gpu
cpu_partition: null   # for jobs that need no GPU: tiny networks, and `release-check --detach`; default: `partition`
account: null
qos: null
constraint: null      # one kind of node keeps times comparable and resumed runs exact

# What one run gets.
gpus: 1
cpus: 2
mem_gb: 3
timeout_min: 60       # for one attempt; a training run that reaches it saves, is requeued and carries on

# Small networks leave a GPU mostly idle. N runs then share one job's GPUs, with N times its CPUs and memory.
runs_per_gpu: 1
# Up to N seeds of one setting train in one process, which gets what one run does. auto batches short cases and GPU runs.
batch_seeds: auto

# Caps on the Slurm jobs of one submission. null is no cap.
max_parallel: null    # running at once
max_queued: null      # running and pending; keep it under the site's MaxSubmitJobs

max_requeues: 5         # for each run: time limits, preemptions, lost nodes and nodes' faults together
grace_seconds: 90       # how long before the time limit a run is told to save (at most a quarter of the limit)
file_delay_seconds: 60  # how late the shared file system may show a new file
snapshot_mb: 200        # a larger snapshot is refused

# Shell lines that run on the node first. Jobs inherit the submitting shell's variables, so credentials belong there.
setup: []
#  - module load cuda
#  - export MUJOCO_GL=egl

# Further sbatch options, by their long names. `true` is an option without a value, and `false` turns one off.
sbatch: {}
#  gres: gpu:a100:1   # takes the place of `gpus`
#  mail-type: FAIL
#  exclusive: true
