#!/bin/bash
# A real Slurm cluster on one machine, for trying rlrun and for its tests. It listens on the loopback interface only,
# keeps everything in DIR, and touches no system service. Its GPUs are scheduled like real ones but compute nothing.
#
#   slurm/cluster.sh start /tmp/trial && . /tmp/trial/env.sh
#   rlrun train -m seed=0,1,2 launcher=slurm
#   slurm/cluster.sh stop /tmp/trial
#
# Jobs go to the partition `gpu`. One in the partition `urgent` preempts them.
set -euo pipefail
PATH=$PATH:/usr/sbin

usage() {
  cat >&2 <<'TEXT'
usage: cluster.sh start DIR [--nodes 2] [--cpus 8] [--gpus 2] [--mem-mb 16000] [--max-array 1001]
                            [--requeue-delay 10] [--accounting] [--conf 'Key=Value']...
       cluster.sh stop DIR

Sizes are for each node. --accounting starts a database, so that sacct works. --conf adds a line to slurm.conf.
Debian packages: slurmctld slurmd slurm-client munge. A Slurm built from source needs --enable-multiple-slurmd.
With --accounting also: slurmdbd mariadb-server-core mariadb-client-core
TEXT
  exit 2
}

fail() {
  echo "cluster.sh: $*" >&2
  exit 2
}

# retry SECONDS COMMAND...: succeed as soon as the command does.
retry() {
  local tenths=$(($1 * 10))
  shift
  while ! "$@" &>/dev/null; do
    ((tenths--)) || return 1
    sleep 0.1
  done
}

# A daemon is recognised by this variable in its environment, so a process that has reused its id is never signalled.
is_ours() { grep -qzxF "RLRUN_TRIAL_CLUSTER=$home" "/proc/$1/environ" 2>/dev/null; }
has_exited() { ! is_ours "$1"; }

daemon() {
  local log=$home/logs/$1.txt
  shift
  RLRUN_TRIAL_CLUSTER=$home setsid "$@" >"$log" 2>&1 </dev/null &
  echo $! >>"$home/daemons"
}

no_jobs_left() { [[ -z $(squeue --noheader) ]]; }
accepts_connections() { : <>"/dev/tcp/127.0.0.1/$1"; }
all_nodes_idle() { [[ $(sinfo --noheader --partition=gpu --format='%D %t') == "$nodes idle" ]]; }

free_ports() {
  python3 - "$1" <<'PYTHON'
import socket, sys
held = [socket.socket() for _ in range(int(sys.argv[1]))]
for each in held:
    each.bind(("127.0.0.1", 0))
    print(each.getsockname()[1])
PYTHON
}

check_machine() {
  local program programs=(slurmctld slurmd sbatch munged python3)
  if $accounting; then programs+=(slurmdbd mariadbd mariadb); fi
  for program in "${programs[@]}"; do
    command -v "$program" >/dev/null || fail "$program is not installed. Run cluster.sh alone to see the packages."
  done
  [[ $home =~ ^[[:alnum:]_./-]{1,80}$ ]] || fail "$home holds sockets, so it needs a short path of plain characters."
  [[ ! -e $home || -z $(ls -A "$home") ]] || fail "$home is not empty. Choose a new folder."
  # Slurm binds the address of the host's name, and this cluster is not meant for a network.
  [[ $(getent --service=files ahostsv4 "$HOSTNAME") == 127.* ]] ||
    fail "/etc/hosts does not give $HOSTNAME a loopback address."
}

write_config() {
  local node gpu host=${HOSTNAME%%.*}
  cat <<CONFIG
# Who and where
ClusterName=trial
SlurmUser=$user
SlurmdUser=$user
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller_port
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
# A requeued job waits for its credential to expire, which takes 120 s by default.
AuthInfo=cred_expire=$requeue_delay,socket=$home/munge/socket

# Files
StateSaveLocation=$home/controller
SlurmctldPidFile=$home/controller/pid
SlurmdSpoolDir=$home/nodes/%n
SlurmdPidFile=$home/nodes/%n.pid
MailProg=/bin/true

# No cgroups, which need privileges: processes are tracked by group, and memory is polled.
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=task=2

# Scheduling, tuned to react within a second or two
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
DefMemPerCPU=1024
MaxArraySize=$max_array
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=3
PreemptMode=REQUEUE
PreemptType=preempt/partition_prio
KillWait=20
ReturnToService=1

# The nodes claim more than the machine has.
SlurmdParameters=config_overrides
NodeName=DEFAULT CPUs=$cpus RealMemory=$mem_mb Gres=gpu:$gpus
CONFIG
  for ((node = 1; node <= nodes; node++)); do
    mkdir -p "$home/nodes/n$node"
    echo "NodeName=n$node NodeHostname=$host NodeAddr=127.0.0.1 Port=${ports[node + 1]}"
  done
  echo "PartitionName=DEFAULT Nodes=ALL MaxTime=24:00:00"
  echo "PartitionName=gpu PriorityTier=1 Default=YES"
  echo "PartitionName=urgent PriorityTier=9 PreemptMode=OFF"
  if $accounting; then
    printf 'AccountingStorage%s\n' Type=accounting_storage/slurmdbd Host=127.0.0.1 "Port=$database_port" \
      "Pass=$home/munge/socket" TRES=gres/gpu
  fi
  printf '%s\n' "${extra_lines[@]}"
  # Slurm sets CUDA_VISIBLE_DEVICES only for GPUs whose file is a device.
  for ((gpu = 0; gpu < gpus; gpu++)); do ln -s /dev/null "$home/nodes/gpu$gpu"; done
  echo "Name=gpu File=$home/nodes/gpu[0-$((gpus - 1))]" >"$home/gres.conf"
}

start_munge() {
  local place=$home/munge
  install -m 600 <(head --bytes=256 /dev/urandom) "$place/key"
  daemon munged munged --foreground --origin=127.0.0.1 --key-file="$place/key" --socket="$place/socket" \
    --pid-file="$place/pid" --seed-file="$place/seed"
  retry 20 test -S "$place/socket"
}

start_accounting() {
  local place=$home/database
  # The database has no passwords and no port. Its one socket is in a folder that only this user can enter.
  install -d -m 700 "$place" "$place/data"
  daemon mariadbd mariadbd --no-defaults --user="$user" --skip-grant-tables --skip-networking --socket="$place/socket" \
    --datadir="$place/data" --tmpdir="$place" --pid-file="$place/pid" --innodb-log-file-size=8M \
    --innodb-flush-log-at-trx-commit=0
  retry 60 mariadb --no-defaults --socket="$place/socket" --execute='do 0'
  install -m 600 /dev/stdin "$home/slurmdbd.conf" <<CONFIG
SlurmUser=$user
AuthInfo=socket=$home/munge/socket
PidFile=$place/slurmdbd.pid
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort=$database_port
CommunicationParameters=NoInAddrAny
StorageType=accounting_storage/mysql
StorageUser=$user
StorageHost=localhost
CONFIG
  MYSQL_UNIX_PORT=$place/socket daemon slurmdbd slurmdbd -D
  retry 60 accepts_connections "$database_port"
}

start() {
  local node
  nodes=2 cpus=8 gpus=2 mem_mb=16000 max_array=1001 requeue_delay=10 accounting=false extra_lines=() user=$(id -un)
  while (($#)); do
    case $1 in
      --accounting) accounting=true ;;
      --conf) (($# > 1)) || usage; extra_lines+=("$2"); shift ;;
      --nodes | --cpus | --gpus | --mem-mb | --max-array | --requeue-delay)
        [[ ${2-} =~ ^[1-9][0-9]*$ ]] || fail "$1 takes a whole number above 0."
        local name=${1#--}
        printf -v "${name//-/_}" %s "$2"
        shift ;;
      *) usage ;;
    esac
    shift
  done
  ((requeue_delay >= 5)) || fail "--requeue-delay takes 5 or more: Slurm turns less into 120."
  check_machine
  mkdir -p "$home"/{controller,logs,munge,nodes}
  touch "$home/daemons"
  trap 'stop_daemons; grep -rhiE "error|fatal" "$home/logs" | tail -n 3 >&2 || true; fail "The cluster did not start. Its logs are in $home/logs."' EXIT
  mapfile -t ports < <(free_ports $((nodes + 2)))
  controller_port=${ports[0]} database_port=${ports[1]}
  write_config >"$SLURM_CONF"
  start_munge
  if $accounting; then start_accounting; fi
  daemon slurmctld slurmctld -D
  retry 60 accepts_connections "$controller_port"
  for ((node = 1; node <= nodes; node++)); do daemon "n$node" slurmd -D -N "n$node"; done
  retry 60 all_nodes_idle
  trap - EXIT
  echo "export SLURM_CONF=$SLURM_CONF" >"$home/env.sh"
  echo "The cluster is up. To use it from a shell: . $home/env.sh"
}

stop_daemons() {
  local pid
  for pid in $(tac "$home/daemons"); do
    if is_ours "$pid"; then
      kill "$pid"
      retry 20 has_exited "$pid" || kill -KILL "$pid"
    fi
  done
  : >"$home/daemons"
}

stop() {
  [[ -f $home/daemons ]] || fail "There is no cluster in $home."
  # A job's processes would outlive the daemons.
  if [[ -s $home/daemons ]] && scontrol ping &>/dev/null; then
    scancel --quiet --partition=gpu
    scancel --quiet --partition=urgent
    retry 60 no_jobs_left || echo "cluster.sh: Some jobs did not end." >&2
  fi
  stop_daemons
}

(($# >= 2)) && [[ $1 == start || $1 == stop ]] || usage
home=$(realpath --canonicalize-missing "$2")
export SLURM_CONF=$home/slurm.conf
"$1" "${@:3}"
