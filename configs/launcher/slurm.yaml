# These fit the trial cluster of slurm/cluster.sh. slurm/configs/launcher/site.yaml explains every key.
name: slurm
partition: null   # default: the cluster's own default
gpus: 1
cpus: 2
mem_gb: 3
timeout_min: 60
