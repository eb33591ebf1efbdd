name: local
max_parallel: null   # default: as many runs as the cores allow
cpus: 1              # threads for each run
batch_seeds: auto    # seeds of one setting in one process; auto batches GPU runs, and a suite's short cases
timeout_min: null
