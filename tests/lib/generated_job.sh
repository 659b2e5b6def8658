# shellcheck shell=bash
# Generates the traces of a large job. It needs the stand-in provider in LD_LIBRARY_PATH.

# Records the two ranks that all others are copied from, once for each number of QPs.
record_ranks() { # QPS
  local port=ranks-$1/sys/class/infiniband/standin0/ports/1
  [[ -s ranks-$1/metadata ]] && return
  rm -rf "ranks-$1"
  mkdir -p "$port"
  echo '4: ACTIVE' >"$port/state"
  echo InfiniBand >"$port/link_layer"
  echo 0x7 >"$port/lid"
  (
    cd "ranks-$1" && export SYSFS_PATH=$PWD/sys &&
      rdmatrace record -o healthy -- bench_rank "$1" &&
      rdmatrace record -o failing -- bench_rank "$1" overrun &&
      babeltrace2 -o ctf-metadata failing/*/ust/uid/*/* >metadata
  ) 2>"ranks-$1.log"
}

record_hung_rank() ( # QPS MODE
  cd "ranks-$1" && ulimit -c 0 || exit
  [[ -d $2 ]] || SYSFS_PATH=$PWD/sys rdmatrace record -o "$2" -- bench_rank "$1" "$2"
  [[ -d $2 ]]
) 2>>"ranks-$1.log"

generate_job() { # OUT HOSTS QPS FAULT; bench_job lists the faults
  local most=healthy one=failing
  record_ranks "$3" || return
  if [[ $4 == absent ]]; then
    most=waiting one=absent
    record_hung_rank "$3" waiting && record_hung_rank "$3" absent || return
  fi
  bench_job "ranks-$3/metadata" "ranks-$3/$most"/*/ust/uid/*/* "ranks-$3/$one"/*/ust/uid/*/* "$2" "$4" "$1"
}
