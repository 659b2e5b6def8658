# shellcheck shell=bash
# What tests use to build a fabric and run programs on its hosts. Host N is called nodeN.

LIMIT=${LIMIT:-120} # seconds, for each program and each wait
ulimit -c 0

wait_until() { # COMMAND...
  local deadline=$((SECONDS + LIMIT))
  until "$@"; do
    ((SECONDS < deadline)) || fail "timed out waiting for: $*"
    sleep 0.05
  done
}

start_fabric() {
  MLX5EMU_FABRIC=$(mktemp -d -p /dev/shm) || exit
  export MLX5EMU_FABRIC
  mlx5emu serve >fabric.log 2>&1 &
  trap stop_fabric EXIT
  wait_until fabric_answers
}
fabric_answers() { mlx5emu port &>/dev/null; }

# Ends the emulator, and whatever a test that failed has left running.
stop_fabric() {
  local job
  for job in $(jobs -pr); do
    # shellcheck disable=SC2046 # a list of pids
    kill $(cat "/proc/$job/task/$job/children") "$job"
  done 2>/dev/null
  wait
  rm -rf "$MLX5EMU_FABRIC"
}

fabric() { mlx5emu "$@" || fail "mlx5emu $*"; } # HOST ADAPTER COMMAND...

# Gives each of the hosts 1 to COUNT an adapter, mlx5_0.
hosts() { # COUNT [OPTION]...
  local host
  for ((host = 1; host <= $1; host++)); do fabric "$host" mlx5_0 add "${@:2}"; done
}

# The three ways to run a program: WAY HOST COMMAND...
untraced() { timeout -k 5 "$LIMIT" on-host "$@"; }
preloaded() { untraced "$1" env LD_PRELOAD="$BUILD/lib/librdmatrace.so:$BUILD/tests/bin/libmlx5emu_host.so" "${@:2}"; }
recorded() { untraced "$1" rdmatrace record -o trace -- "${@:2}"; }

# Leaves the output in NAME.out and the exit status in NAME.status.
keep() { # NAME COMMAND...
  "${@:2}" >"$1.out" 2>&1
  echo $? >"$1.status"
}

# Goes on in a new folder beside the others of this test.
step() { # NAME
  : "${test_folder:=$PWD}"
  mkdir "$test_folder/$1" && cd "$test_folder/$1" || exit
}

listening_or_ended() { grep -q "0100007F:$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp || [[ -e server.status ]]; }

# A stock program, which takes its port with -p: the server on host 1, and the client on host 2.
stock_pair() { # WAY COMMAND...
  local port server
  port=$(fabric port) || exit
  keep server "$1" 1 "${@:2}" -p "$port" &
  server=$!
  wait_until listening_or_ended "$port"
  keep client "$1" 2 "${@:2}" -p "$port" 127.0.0.1
  wait "$server"
}

# The same for verbs_fault and ucp_fault. The server is let go even if the client was aborted.
fault_pair() { # WAY PROGRAM FAULT [OPTION]
  local server
  keep server "$1" 1 "$2" server "${@:3}" &
  server=$!
  keep client "$1" 2 "$2" client "${@:3}"
  touch warm.note done.note
  wait "$server"
}

printed() { sed -n "s/^$2=//p" "$1.out" | grep . || echo "$1 printed no $2"; } # NAME KEY

# These compare the report on a fault_pair with what its two programs printed.
has_both_sides_bounds() {
  has_value host=node2
  has_value peer.host=node1
  has_value "remote_addr=$(printed client address)"
  has_value "length=$(printed client length)"
  has_value "peer_mr_addr=$(printed server region_address)"
  has_value "peer_mr_length=$(printed server region_length)"
}
names_the_killed_server() {
  has_value host=node1
  has_value "pid=$(printed server pid)"
  has_value signal=9
}

# Every program ended well, and neither it nor the report, if there is a trace, complained.
all_is_well() { # NAME...
  local name
  for name; do
    succeeded "$name"
    no_alarm "$name.out"
    lacks "$name.out" 'UCX +(ERROR|WARN)'
  done
  [[ -e trace ]] || return 0
  report trace
  equal "$(jq -c '[.findings[] | select(.severity == "error" or .severity == "warning").id]' report.json)" '[]' alarms
}

# Runs a job untraced and then recorded. Its output must be the same, apart from numbers and from
# what perftest says of the clock on a busy machine.
same_when_recorded() { # NAME RUNNER ARGUMENT...; the runner takes the way first
  local way outputs
  for way in untraced recorded; do
    step "$1-$way"
    "$2" "$way" "${@:3}"
    outputs=(*.out)
    all_is_well "${outputs[@]%.out}"
    grep -hv -e '^rdmatrace: ' -e '^Conflicting CPU frequency' -e '^Correlation coefficient' -- *.out |
      sed -E 's/[-+.:x0-9a-f]*[0-9][-+.:x0-9a-f]*/N/g' | tr -s ' \t' ' ' | sed 's/ $//' | sort -u >shape
  done
  diff "../$1-untraced/shape" shape || fail "the output differs when recorded"
  (($(jq '[.processes[].host] | unique | length' report.json) >= 2)) || fail "a host was not recorded"
}
