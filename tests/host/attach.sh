# shellcheck shell=bash disable=SC2154 # lib/recorder.sh sets $application
# Asking processes that are already running.

preloaded_obeying() { start_obeying env LD_PRELOAD="$LIBRARY" "$@"; }
attach() { rdmatrace attach --for 1 -o "$1" 2>attach.log; }
footprint() { echo "$(find "/proc/$application"/{fd,task} -mindepth 1 -maxdepth 1 | wc -l) $(grep -c lttng "/proc/$application/maps")"; }
has_footprint() { [[ $(footprint) == "$1" ]]; }
trace_has() { grep -q "$2" <(rdmatrace report --json "$1" 2>/dev/null); }

test_attach_finds_failures_from_long_before() {
  local before
  preloaded_obeying
  before=$(footprint)
  order oc
  attach first || fail "attach failed"
  report first
  findings_are "error confirmed remote.out-of-bounds"
  has_value bytes_past=96
  equal "$(ends)" running "its end"
  has_gap 'come from a state dump'
  wait_until has_footprint "$before"

  order cqwc
  attach second || fail "the second attach failed"
  report first second
  equal "$(jq -c '[.findings[] | [.id, .confidence, .count]], (.processes | length)' report.json | xargs)" \
    "[[remote.out-of-bounds,confirmed,2]] 1" "both failures, of one process"
  rdmatrace stats --json second >stats.json 2>/dev/null
  equal "$(jq '[.qps[].send_requests] | max' stats.json)" 10000 "the counts"
  equal "$(jq '[.leaks[] | select(.kind == "mr").count] | add' stats.json)" 3 "the live regions"
  rdmatrace show --json second 2>/dev/null | jq -se 'map(.time) | . == sort' >/dev/null || fail "show is out of order"
  stop_obeying || fail "the program failed"
}

test_attach_as_a_flight_recorder() {
  local recording
  rdmatrace attach -o trace 2>attach.log &
  recording=$!
  wait_until grep -q 'until interrupted' attach.log
  ! rdmatrace attach -o other 2>second.log || fail "two ran at once"
  has second.log "is recording this host"
  RANK=1 WORLD_SIZE=2 rdmatrace attach -o other || fail "a launcher's further task failed"

  LD_PRELOAD=$LIBRARY standin_case flood 100 >/dev/null 2>&1
  # In a network namespace of its own, as a container is.
  preloaded_obeying unshare --net
  wait_until trace_has trace "\"pid\": *$application,"
  order b
  kill -KILL "$application"
  wait_until trace_has trace vanished
  kill -TERM $recording
  wait $recording || fail "attach failed"
  report trace
  findings_are "error confirmed remote.out-of-bounds, error confirmed mr.access-flags"
  equal "$(ends)" "exited vanished" "their ends"
  no_gaps
}

test_attach_says_why_it_found_nothing() {
  attach none
  equal $? 2 "exit status"
  has attach.log "no process uses RDMA"

  start_obeying env
  attach untraced
  has attach.log "pid $application (standin_case) uses libibverbs, but was started without LD_PRELOAD"
  stop_obeying

  preloaded_obeying
  wait_until grep -qx rdmatrace "/proc/$application"/task/*/comm
  kill -STOP "$application"
  attach stopped
  kill -CONT "$application"
  report stopped
  has_gap "pid $application .* is stopped"
  stop_obeying
}

test_late_lttng_session_gets_a_dump() {
  mark_processes
  export LTTNG_HOME
  LTTNG_HOME=$(mktemp -d)
  trap 'signal_marked TERM ^lttng-sessiond; rm -r "$LTTNG_HOME"' EXIT
  preloaded_obeying
  order o
  lttng-sessiond --daemonize --no-kernel --quiet {orders}>&-
  {
    lttng create late --output="$PWD/trace" && lttng enable-channel -u metadata --switch-timer=100000 &&
      lttng enable-channel -u control --switch-timer=100000 && lttng enable-event -u -c control 'rdmatrace:*' && lttng start
  } >lttng.log || fail "lttng failed"
  wait_until trace_has trace remote.out-of-bounds
  stop_obeying
  lttng destroy >>lttng.log
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  no_gaps
}
