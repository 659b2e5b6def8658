# shellcheck shell=bash
# The program behaves as it does untraced, and the trace is still right.

# Runs a case untraced, preloaded and recorded. Its output and status must be the same each time.
unchanged() { # CASE [ARGUMENT]
  local mode
  for mode in limited preloaded recorded; do
    # The pipe also waits for a child that outlives the command.
    { "$mode" standin_case "$@" 2>"$mode.log"; echo "status $?" >status; } | cat >"$mode.out"
    cat status >>"$mode.out"
  done
  lacks limited.out '^failed'
  equal "$(cat preloaded.out)" "$(cat limited.out)" "output with the library"
  equal "$(cat recorded.out)" "$(cat limited.out)" "output under record"
  report trace
}

found_overrun() {
  matches preloaded.log 'IBV_WC_REM_ACCESS_ERR \(status 10\).* \[remote.access]'
  findings_are "error confirmed remote.out-of-bounds"
  has report.txt "ends 96 bytes past"
}

test_inline_verbs() {
  unchanged inline_verbs
  has limited.out "status 0"
  babeltrace2 trace | grep -oP 'rdmatrace:\Kibv_\w+' | sort -u >seen.txt
  equal "$(grep ^ibv_ limited.out | sort | comm -23 - seen.txt)" "" "verbs that are not in the trace"
  preloaded standin_case short_table >a.out 2>&1 || fail "the tracer wrote outside the table"
}

test_provider_opcodes_are_no_receives() {
  unchanged provider_opcodes
  findings_are ""
  equal "$(snapshot_total trace qp_snapshot recv_completed)" 0 "receives"
  equal "$(snapshot_total trace cq_snapshot completions)" 3 "completions"
}

test_regions() {
  unchanged regions
  found_overrun
  has report.txt "4096 bytes at 0x70000"
}

test_xrc() {
  unchanged xrc
  findings_are ""
  equal "$(snapshot_total trace qp_snapshot send_completed)" 1 "completions"
  equal "$(snapshot_total trace srq_snapshot recv_posted)" 1 "receives"
}

test_threads() {
  unchanged threads
  found_overrun
  equal "$(snapshot_total trace qp_snapshot send_completed)" 21500 "completions"
}

test_threads_under_tsan() {
  # Some kernels place mappings where ThreadSanitizer does not expect them.
  limited setarch -R standin_case_tsan threads >a.out 2>&1 || fail "it failed"
  has a.out "[remote.access]"
  lacks a.out ThreadSanitizer
}

test_cancel() {
  unchanged cancel
  has limited.out "status 0"
}

test_forks() {
  unchanged forks
  findings_are ""
  equal "$(jq '[.processes[].pid] | unique | length' report.json)" 21 "processes"
  no_gaps
}

test_daemonize() {
  unchanged daemonize
  has preloaded.log "[remote.access]"
}

test_abort() {
  unchanged overrun abort
  has limited.out "status 134"
  found_overrun
}

test_exit_at_once() {
  unchanged overrun _exit
  has limited.out "status 7"
  found_overrun
}

test_close_all() {
  local how
  for how in close close_range closefrom; do
    rm -rf trace
    unchanged close_all $how
    found_overrun
    no_gaps
  done
}

test_file_in_place_of_stderr() {
  unchanged file_in_place_of_stderr
  findings_are "error confirmed remote.out-of-bounds"
}

test_broken_stderr() { unchanged broken_stderr; }
test_signals() { unchanged signals; }
test_main_thread_exits() { unchanged main_thread_exits; }

test_out_of_memory() {
  unchanged out_of_memory
  has preloaded.log "out of memory; recording less"
  has report.txt "recorded less"
  findings_are ""
}

test_no_rdma_no_trace() {
  # shellcheck disable=SC2016 # for the inner shell
  local census='set -- /proc/$$/task/* /proc/$$/fd/*; echo $#; grep -c lttng /proc/$$/maps'
  export RDMATRACE_LOG=$PWD/made.log RDMATRACE_STALL=nonsense
  equal "$(recorded bash -c "$census" 2>a.log)" "$(limited bash -c "$census")" "threads, descriptors and mappings"
  lacks a.log RDMATRACE_STALL
  [[ ! -e made.log ]] || fail "a log was made"
  report trace
  has report.txt "made no RDMA call"
}

test_descriptor_numbers() {
  unchanged descriptor_numbers
  has limited.out "status 0"
  found_overrun
  no_gaps
}

test_outside_main() {
  unchanged outside_main
  found_overrun
}

test_stack_use() {
  local mode
  unchanged stack_use
  for mode in preloaded recorded; do
    (($(sed -n 's/^stack: //p' $mode.log) <= 32)) || fail "too much stack when $mode"
  done
}

# The moment differs from run to run.
test_exit_at_any_moment() {
  # shellcheck disable=SC2016 # for the inner shell
  rdmatrace record -o trace --level full -- bash -c \
    'for _ in {1..15}; do for how in in_handler while_busy; do timeout -s KILL 5 standin_case exit_$how; echo $?; done; done' >a.out 2>a.log
  equal "$(sort -nu a.out | xargs)" "3 14" "exit statuses"
}

test_slower_exit_keeps_its_status() {
  preloaded standin_case straggler >a.out 2>a.log
  equal $? 0 "status, with a thread that fails during the exit"
  unchanged straggler joined
  has limited.out "status 0"
}

test_second_exit_waits_for_the_findings() {
  mkfifo errors
  exec {pipe}<>errors
  preloaded standin_case two_exits >a.out 2>&$pipe
  equal $? 3 status
  dd if=errors iflag=nonblock 2>/dev/null | tr -d '\0' >a.log
  has a.log "rdmatrace: error: ibv_create_cq"
}

test_address_sanitizer() {
  cc -g -fsanitize=address -D_GNU_SOURCE -I"$TESTS/.." "$TESTS"/host/{main,rig,hardware_cases}.c "$STANDIN"/libibverbs.so.1 \
    -o sanitized >a.out 2>&1 || fail "it did not build"
  # Some kernels place mappings where the sanitizer does not expect them.
  printf '#!/bin/sh\nexec setarch -R ./sanitized "$@"\n' >standin_case
  chmod +x standin_case
  PATH=$PWD:$PATH unchanged overrun
  found_overrun
  lacks <(cat ./*.log) 'ERROR: (Address|Leak)Sanitizer'
}
