# shellcheck shell=bash
# The habits of the real libmlx5. The cases are in programs/provider_case.c.

# Runs a case untraced, preloaded and recorded. Its output and status must be the same each time.
unchanged() { # STATUS PROGRAM CASE [ARGUMENT]
  local way
  for way in untraced preloaded recorded; do
    "$way" 1 "${@:2}" >$way.out 2>$way.log
    equal $? "$1" "exit status when $way"
    equal "$(<$way.out)" "$(<untraced.out)" "output when $way"
  done
  report trace
}

# The one finding, with every value that the recorded program expected.
found() { # FINDING
  local values
  findings_are "$1"
  mapfile -t values < <(sed -n 's/^expect //p' recorded.log)
  ((${#values[@]})) || fail "the program expected no value"
  has_values "${values[@]}"
}

found_overrun() {
  has preloaded.log "IBV_WC_REM_ACCESS_ERR (status 10)"
  findings_are "error confirmed remote.out-of-bounds"
  has_value bytes_past=96
}

test_provider_partial_post() {
  hosts 1
  unchanged 0 provider_case partial_post
  has untraced.out "bad - chain: 4"
  found_overrun
  equal "$(snapshot_total trace qp_snapshot send_posted)" 5 "requests"
}

test_provider_post_too_early() {
  hosts 1
  unchanged 1 provider_case post_too_early
  findings_are "error confirmed post.wrong-state"
}

test_provider_mlx5_qp() {
  hosts 1
  unchanged 0 provider_case mlx5_qp
  found_overrun
  equal "$(snapshot_total trace qp_snapshot send_posted)" 2 "requests"
}

test_provider_extended_queues() {
  hosts 1
  unchanged 0 provider_case extended_queues
  found_overrun
}

test_provider_raw_wqe_is_no_receive() {
  hosts 1
  unchanged 0 provider_case raw_wqe
  findings_are ""
  equal "$(snapshot_total trace qp_snapshot recv_completed)" 0 "receives"
  equal "$(snapshot_total trace qp_snapshot send_completed)" 1 "sends"
}

fault_and_twin() { # CASE ID
  hosts 1
  step faulty
  unchanged 0 provider_case "$1"
  found "error confirmed $2"
  has preloaded.log "[$2]"
  step fixed
  keep twin recorded 1 provider_case "$1" fixed
  all_is_well twin
  findings_are ""
}

test_provider_unknown_lkey() { fault_and_twin lkey_unknown local.lkey-unknown; }
test_provider_local_region_gone() { fault_and_twin local_region_gone local.mr-deregistered; }
test_provider_local_overrun() { fault_and_twin local_overrun local.out-of-bounds; }

test_provider_runs_nothing_hookable_under_the_lock() {
  local name
  hosts 1
  export RDMATRACE_MUTE='post.*'
  for name in partial_post post_too_early mlx5_qp extended_queues; do
    passes_lock_audit provider_case $name
  done
}

# tests/programs/lock_audit.c says what this checks.
passes_lock_audit() { # COMMAND...
  local way libraries=$BUILD/lib/librdmatrace.so:$BUILD/tests/bin/liblock_audit.so:$BUILD/tests/bin/libmlx5emu_host.so
  for way in untraced recorded; do
    keep audit $way 1 env LD_PRELOAD="$libraries" "$@"
    matches audit.out 'lock audit: [1-9][0-9]+ holds'
    lacks audit.out 'was called'
  done
}
