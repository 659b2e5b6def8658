# shellcheck shell=bash
# What `./dev demo` shows.
# Devices: rxe
HOSTS=2 CPUS=1

# shellcheck source=tests/demo/mpi.sh
. "$TESTS/demo/mpi.sh"

cases() {
  printf '%s\n' loopback overrun hang mpi_{healthy,killed,hung,hung_over_libfabric,deadlock,straggler,attached}
}

run_loopback() { [[ $NAME == b ]] || preloaded rping -c -a 127.0.0.1; }
check_loopback() { has a.out "[cm.loopback-address]"; }

# The program reads its own live log, to know when it has hung for long enough.
both_sides() { # SCENARIO
  local role=client
  [[ $NAME == a ]] || role=server
  RDMATRACE_STALL=3 RDMATRACE_LOG=$NAME.log \
    recorded scenario "$1" $role "$SELF" "$PEER" "$PORT" --quiet 2>/dev/null
  cat "$NAME.log"
}

run_overrun() { both_sides out_of_bounds; }
check_overrun() {
  has a.out "[remote.access]"
  report trace
  findings_are "error confirmed remote.out-of-bounds"
}

run_hang() { both_sides receive_not_reposted; }
check_hang() {
  has a.out "[hang.no-progress]"
  report trace
  findings_are "error confirmed hang.rnr-forever"
}
