name: local
max_parallel: null   # default: as many runs as the cores allow
cpus: 1              # threads for each run
timeout_min: null
