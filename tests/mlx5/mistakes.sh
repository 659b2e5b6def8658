# shellcheck shell=bash
# Crashes, leaks and limits of one process. The cases are in programs/mistake_case.c.

mistake_is() { # CASE FINDING
  step "$1"
  recorded 1 mistake_case "$1" >recorded.out 2>recorded.log
  report trace
  found "$2"
  step "$1-fixed"
  keep twin recorded 1 mistake_case "$1" fixed
  all_is_well twin
  matches report.txt ': no errors'
}

test_crash_with_a_null_device() { hosts 1 && mistake_is null_device "error confirmed process.crashed"; }
test_crash_with_a_destroyed_region() { hosts 1 && MALLOC_PERTURB_=165 mistake_is destroyed_twice "error confirmed process.crashed"; }
test_unchecked_failures_fold() { hosts 1 roce && mistake_is unchecked "error confirmed qp.grh-required"; }
test_leak_below_any_limit() { hosts 1 && mistake_is region_for_each_connection "warning likely leak.objects"; }
test_map_count() { hosts 1 && mistake_is map_count "error likely mr.map-count"; }
test_page_lost_to_a_child() { hosts 1 && mistake_is page_lost "error likely fork.page-lost"; }

pingpong_with_gid_indexes() { # SERVER CLIENT
  local port server
  step "$1-$2"
  port=$(fabric port) || exit
  keep server recorded 1 ibv_rc_pingpong -g "$1" -p "$port" &
  server=$!
  wait_until listening_or_ended "$port"
  keep client recorded 2 ibv_rc_pingpong -g "$2" -p "$port" 127.0.0.1
  wait "$server"
  report trace
}

test_pingpong_with_an_empty_gid_slot() {
  hosts 2 roce
  pingpong_with_gid_indexes 7 7
  findings_are "error confirmed qp.gid-index"
  has_values sgid_index=7 usable_gid_index=3
  pingpong_with_gid_indexes 3 7
  findings_are "error likely qp.gid-index"
  has_values peer_sgid_index=7 peer.host=node2
}

test_a_bad_exit_is_stated_and_is_no_error() {
  hosts 1
  recorded 1 ibv_devinfo -d no_such_adapter >a.out 2>&1
  report trace
  findings_are ""
  matches report.txt 'no RDMA error was seen, but .* exited with status [1-9]'
}
