# shellcheck shell=bash
# The instructions that a program's own threads run in its data path. `./dev bench` uses this too.

# Prints Callgrind's count in the functions counted_*, for each operation. The program prints the
# number of operations last.
instructions() { # WAY PROGRAM [ARGUMENT]...
  rm -rf trace
  # The session daemon gives up on a process that answers slowly, as one under Valgrind can.
  LTTNG_APP_SOCKET_TIMEOUT=120 "$1" 1 valgrind -q --fair-sched=yes --tool=callgrind \
    --callgrind-out-file=callgrind.txt --toggle-collect='counted_*' "${@:2}" >counted.out 2>counted.log || return
  [[ $1 == untraced ]] || (($(rdmatrace report --json trace | jq '.processes | length') == 1)) || return
  awk -v total="$(sed -n 's/^summary: //p' callgrind.txt)" 'END { if (!total) exit 1; print total / $NF }' counted.out
}

test_direct_path_costs_nothing() {
  local plain traced
  hosts 1
  use_ucx rc devx
  plain=$(instructions untraced bench_ucx 200) || fail "it failed untraced"
  traced=$(instructions recorded bench_ucx 200) || fail "it failed when recorded"
  awk "BEGIN { exit $traced > 1.01 * $plain }" || fail "an operation takes $traced instructions, and $plain untraced"
}
