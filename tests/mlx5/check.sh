# shellcheck shell=bash
# RDMATRACE_CHECK, and stacks. The mistakes are in programs/check_case.c and programs/store.cc.

checked() { RDMATRACE_CHECK=1 recorded "$@"; }

check_finds() { # CASE FINDING [not-live]
  step "$1"
  untraced 1 rdmatrace record --check -o trace -- check_case "$1" >recorded.out 2>recorded.log
  has recorded.out "done"
  report trace
  found "$2"
  [[ ${3:-} ]] || has recorded.log "[${2##* }]"
  step "$1-fixed"
  keep twin checked 1 check_case "$1" fixed
  all_is_well twin
}

test_check_stale_regions() {
  local way
  hosts 1
  for way in munmap mmap madvise mremap free trimming; do check_finds "stale_by_$way" "error confirmed check.stale-region"; done
  check_finds stale_at_the_peer "error confirmed check.stale-region" not-live
  equal "$(jq -c '.findings[0].other_stacks | map(.stack[0].function)' ../stale_by_munmap/report.json)" \
    '["register_at","by_munmap"]' "the calls behind the finding"
}

test_check_buffers_and_queues() {
  hosts 1
  check_finds source_changed "error likely check.buffer-reused"
  check_finds one_receive_buffer "error likely check.overlapping-receives" not-live
  check_finds stream_into_one_buffer "error likely check.overlapping-receives"
  check_finds receives_overlap "error likely check.overlapping-receives"
  check_finds reads_overlap "error likely check.overlapping-receives"
  check_finds small_cq "warning confirmed check.cq-too-small"
  check_finds receive_past_its_region "error confirmed local.out-of-bounds"
}

test_check_runs_nothing_hookable_under_a_lock() {
  hosts 1
  RDMATRACE_CHECK=1 passes_lock_audit check_case stale_by_free
  RDMATRACE_INJECT=completion:status=12 passes_lock_audit store good
}

test_check_is_silent_on_healthy_jobs() {
  local command
  two_rails
  healthy_allreduce checked
  all_is_well rank{0,1,2}
  for command in "ib_send_bw -n 300 -s 64" "ib_send_bw -n 300 -s 8192 -q 2 --use-srq" "ib_send_bw -n 300 -s 128 -c UD" \
    "ib_send_bw -n 300 -b" "ib_read_bw -n 300 -s 256" "ib_write_bw -n 300 -b" "ib_write_lat -n 100 -s 1024" "ibv_rc_pingpong -n 100 -c"; do
    step "${command// /_}"
    # shellcheck disable=SC2086 # a command and its arguments
    stock_pair checked $command
    all_is_well server client
  done
}

functions_in() { jq -r "$1 | map(.function | sub(\"[(].*\"; \"\")) | join(\" \")" "${2:-report.json}"; }

test_stacks_name_the_caller_behind_helpers() {
  hosts 1
  step checked
  keep store checked 1 store overrun
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  equal "$(functions_in '.findings[0].stack')" "kv::Store::post kv::Store::write kv::Store::put kv::save_value main" stack
  equal "$(jq -c '.findings[0] | [.stack_is_first, .stack[1].inlined, .stack[3].line]' report.json)" \
    "[false,true,$(grep -n 'put(BUFFER_SIZE' "$TESTS/mlx5/programs/store.cc" | cut -d: -f1)]" "the frames' details"
  matches store.out '#2 kv::save_value\(kv::Store&\) at store\+0x'
  has report.txt 'where the region was registered:'

  step first
  keep store recorded 1 store overrun
  report trace
  has_value stack_is_first=true
  has report.txt 'the first post from that place'

  step control
  RDMATRACE_FORMAT=json RDMATRACE_LOG=$PWD/live.json keep store recorded 1 store register
  equal "$(functions_in .stack live.json)" "kv::Store::pin kv::open_log main" "the live stack"
  matches <(rdmatrace show --failed --stacks trace) '^ +#1 kv::open_log.* at store.cc:'

  step leak
  keep store recorded 1 store leak
  rdmatrace stats --json trace >stats.json
  equal "$(jq -c '[.leaks[] | select(.stack[0].function | test("pin")) | "\(.stack[1].function | sub("[(].*"; "")) \(.count)"] | sort' stats.json)" \
    '["kv::open_index 2","kv::open_log 1"]' "leaks by stack"

  step coroutine
  keep a recorded 1 check_case coroutine
  succeeded

  step off
  RDMATRACE_STACKS=0 keep store recorded 1 store register
  report trace
  equal "$(jq -c '.findings[0].stack' report.json)" '[]' stack
}
