# shellcheck shell=bash
# A program that drives a QP's rings itself. The cases are in programs/direct_case.c, which also
# checks that the tracer writes nothing to the rings.

direct_case() { # STATUS CASE [ARGUMENT]
  hosts 1
  unchanged "$1" direct_case "${@:2}"
}

has_gap() { matches <(jq -r '.gaps[]' report.json) "$1"; }

test_direct_healthy() {
  direct_case 0 healthy
  no_alarm preloaded.log
  findings_are ""
  no_gaps
  # The rings go round between two looks, so only the CQ's last lap is sure to be counted.
  local posted
  posted=$(snapshot_total trace qp_snapshot send_posted)
  ((posted >= 255 && posted <= 1000)) || fail "$posted of 1000 requests were counted"
}

direct_overrun() { # STATUS CASE [ARGUMENT]
  direct_case "$@"
  has preloaded.log "IBV_WC_REM_ACCESS_ERR (status 10)"
  found "error confirmed remote.out-of-bounds"
}

test_direct_error_then_exit() { direct_overrun 0 overrun exit && no_gaps; }
test_direct_error_then_abort() { direct_overrun 134 overrun abort; }
test_direct_error_then_reset() { direct_overrun 0 overrun reset && no_gaps; }
test_direct_error_then_destroy() { direct_overrun 0 overrun destroy && no_gaps; }
test_direct_error_after_many_wraps() { direct_overrun 0 wrapped; }
test_direct_wide_cqes() { direct_overrun 0 wide_cqes && no_gaps; }

# The program makes no further call, so only the heartbeat can find the error.
test_direct_error_then_waiting() {
  hosts 1
  recorded 1 direct_case overrun wait 2>recorded.log &
  wait_until grep -qs IBV_WC_REM_ACCESS_ERR recorded.log
  touch seen.note
  wait $! || fail "the program failed"
  report trace
  found "error confirmed remote.out-of-bounds"
}

is_only_a_gap() { # PATTERN CASE [ARGUMENT]
  direct_case 0 "${@:2}"
  no_alarm preloaded.log
  findings_are ""
  has_gap "$1"
}

test_direct_unmapped_rings() { is_only_a_gap 'queue' lost_rings unmapped; }
test_direct_protected_rings() { is_only_a_gap 'queue' lost_rings protected; }
test_direct_compressed_cqes() { is_only_a_gap 'queue' compressed_cqes; }

test_direct_reused_rings() {
  direct_case 0 lost_rings reused
  no_alarm preloaded.log
  findings_are ""
}

test_direct_unknown_rkey() {
  direct_case 0 unknown_rkey
  found "error confirmed remote.rkey-unknown"
  no_gaps
}

test_direct_unknown_rkey_beside_a_umr_key() {
  direct_case 0 unknown_rkey umr
  found "error possible remote.access"
  has_gap 'key'
}

refused_by_the_firmware() { # CASE CALL
  hosts 1
  fabric 1 mlx5_0 limit qp 0
  unchanged 1 direct_case "$1"
  has preloaded.log "rdmatrace: error: $2"
  equal "$(jq -c '[.findings[].severity]' report.json)" '["error"]' findings
}

test_direct_failed_command() {
  refused_by_the_firmware failed_command "the DEVX command CREATE_QP"
  found "error confirmed host.out-of-resources"
}

test_direct_bad_command() {
  hosts 1
  unchanged 1 direct_case failed_command
  found "error confirmed call.firmware-refused"
  has_values command=CREATE_QP "firmware_status=BAD_*"
}

test_direct_failed_create_qp() { refused_by_the_firmware failed_create_qp mlx5dv_create_qp; }

test_direct_runs_nothing_hookable_under_the_lock() {
  hosts 1
  passes_lock_audit direct_case overrun destroy
  has audit.out IBV_WC_REM_ACCESS_ERR
}
