# shellcheck shell=bash
# What cases use inside a guest. Every program gets a time limit, so one hang costs one case.
LIMIT=120
export LTTNG_UST_WITHOUT_BADDR_STATEDUMP=1 # two thirds of the system calls at start-up

declare -F nap >/dev/null || nap() { sleep "$1"; } # a guest has a cheaper one

limited() { timeout -k 5 "$LIMIT" "$@"; }
preloaded() { limited env LD_PRELOAD="$LIBRARY" "$@"; }
recorded() { rdmatrace record -o "${TRACE:-trace}" -- timeout -k 5 "$LIMIT" "$@"; }
as_user() { setpriv --reuid=1234 --regid=1234 --clear-groups "$@"; }

wait_until() { # COMMAND...
  local deadline=$((SECONDS + LIMIT)) tenths=0
  until "$@"; do
    ((SECONDS < deadline)) || { echo "timed out waiting for: $*"; return 1; }
    # In a guest, each try takes CPU time from what it waits for.
    ((tenths == 4)) || tenths=$((tenths + 1))
    nap 0.$tenths
  done
}

listening() { # cm:PORT | tcp:PORT
  local hex
  printf -v hex %04X "${1#*:}"
  if [[ $1 == cm:* ]]; then
    rdma resource show cm_id | grep -Eq "LISTEN.*:${1#*:}( |\$)"
  else
    grep -Eqs ":$hex 0+:0000 0A" /proc/net/tcp /proc/net/tcp6
  fi
}

# For perftest with -R: programs/listen_first.c says why.
listen_first() { # PORT COMMAND...
  LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$BUILD/tests/bin/liblisten_first.so "${@:2}" || return
  [[ -e /job/listened.$1.2 ]] || { echo "the second listen was not seen"; return 1; }
}

listening_or_gone() { listening "$1" || ! kill -0 "$server" 2>/dev/null; }

start_server() { # PORT COMMAND...; sets $server
  "${@:2}" >server.out 2>&1 &
  server=$!
  wait_until listening_or_gone "$1"
}

# Ends the program at the bottom of the server's chain of wrappers, so that they all see it end.
stop_server() {
  local pid=$server child
  while child=''; read -r child _ <"/proc/$pid/task/$pid/children" || [[ $child ]]; do pid=$child; done 2>/dev/null
  kill "-${1:-TERM}" "$pid" 2>/dev/null
  wait "$server"
}

errors_printed() { grep -c '^rdmatrace: error' "$NAME.out"; }
more_errors_than() { (($(errors_printed) > $1)); }

# On siw, an rping that is refused never ends, traced or not. This stops it once it is diagnosed,
# and after the command in BEFORE_KILL.
refused_client() { # COMMAND...
  local before server
  [[ $DEVICE == siw ]] || { "$@"; return; }
  before=$(errors_printed)
  "$@" &
  server=$!
  wait_until more_errors_than "$before"
  ${BEFORE_KILL:-}
  stop_server TERM
}

# Both hosts wait here for each other.
meet() { barrier "${PWD##*/}.$1"; }

# Sharing one daemon saves each `record` from starting its own.
# By default it drops a process that takes 5 s to answer, whose trace then begins late.
start_system_daemon() { LTTNG_APP_SOCKET_TIMEOUT=120 lttng-sessiond --daemonize --no-kernel --quiet; }
