# shellcheck shell=bash
# What rdmatrace says when a UCX job fails on the direct path.

# UCX aborts at an error that has no handler, and that must be listed under the one finding.
abort_is_a_consequence() {
  [[ $(<client.status) != 134 ]] || has_value aborted=1
}

ucp_faults_are_explained() { # TRANSPORT devx|verbs [handler]
  local fault faults=(bounds burst) confidence=confirmed
  hosts 2
  use_ucx "$1" "$2"
  [[ $2 == verbs || ${3:-} ]] || faults+=(atomic) # through UCX's indirect key
  for fault in "${faults[@]}"; do
    ucp_fault_fires recorded "$fault" "${@:3}"
    report trace
    findings_are "error confirmed remote.out-of-bounds"
    has_value vendor_err=0x88
    has report.txt 'vendor code 0x88 (136: '
    has_both_sides_bounds
    abort_is_a_consequence
    no_gaps
  done
  ucp_fault_fires recorded kill "${@:3}"
  report trace
  # DC has no handshake that would tie the two hosts' clocks.
  [[ $1 == rc ]] || confidence=likely
  findings_are "error $confidence peer.exited"
  names_the_killed_server
  abort_is_a_consequence
}

test_ucx_faults_rc_devx() { ucp_faults_are_explained rc devx; }
test_ucx_faults_rc_devx_handler() { ucp_faults_are_explained rc devx handler; }
test_ucx_faults_rc_verbs() { ucp_faults_are_explained rc verbs; }
test_ucx_faults_rc_verbs_handler() { ucp_faults_are_explained rc verbs handler; }
test_ucx_faults_dc_devx() { ucp_faults_are_explained dc devx; }
test_ucx_faults_dc_devx_handler() { ucp_faults_are_explained dc devx handler; }
test_ucx_faults_dc_verbs() { ucp_faults_are_explained dc verbs; }
test_ucx_faults_dc_verbs_handler() { ucp_faults_are_explained dc verbs handler; }

test_ucx_views() {
  hosts 2
  use_ucx dc devx
  ucp_fault_fires recorded burst
  rdmatrace show trace >show.out || fail "show failed"
  matches show.out 'devx_create_qp'
  matches show.out 'devx_modify_qp.*RTR'
  matches show.out 'devx_create_key'
  rdmatrace stats trace >stats.out || fail "stats failed"
  matches stats.out ' DCI .* >=[1-9]'
  rdmatrace stats --json trace >stats.json || fail "stats failed"
  equal "$(jq '[.. | objects | select(.direct == true)] | length > 0' stats.json)" true "direct queues"
}
