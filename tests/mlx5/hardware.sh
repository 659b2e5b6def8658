# shellcheck shell=bash
# Hosts and adapters as clusters have them. The cases are in programs/hardware_case.c.

exhausted() { # ID CASE LIMIT...
  step "$(tr -d ' ' <<<"${*:2}")"
  fabric 1 mlx5_0 limit "${@:3}"
  unchanged 1 hardware_case "$2"
  found "error likely $1"
}

test_out_of_resources() {
  hosts 1
  step twin
  keep twin recorded 1 hardware_case many_qps
  all_is_well twin
  exhausted "host.out-of-resources" many_qps qp 3 no-resources
  has_value errno=EAGAIN
  exhausted "host.out-of-resources" many_qps qp 3
  has_value errno=ENOMEM
}

test_a_harmless_unread_event_is_no_overrun() {
  hosts 1 timer-floor=2000
  RDMATRACE_STALL=2 keep case recorded 1 hardware_case busy_then_stalled &
  wait_until test -e warm.note
  fabric 1 mlx5_0 link down
  fabric 1 mlx5_0 link up
  fabric 1 mlx5_0 lose 1
  touch cut.note
  wait_until grep -q 'rdmatrace: ' case.out
  touch seen.note
  wait $!
  has case.out '[hang.no-progress]'
  report trace
  lacks report.txt 'cq.overrun'
}

# The client's write is lost, and the server gives up 2 s later. The client's adapter retries for
# 3.2 s, although its QP asks for 0.5 s.
test_a_peer_that_gave_up_is_not_blamed() {
  hosts 2 timer-floor=400
  fault_pair recorded verbs_fault give-up &
  wait_until test -e warm.note
  fabric 1 mlx5_0 lose 1
  touch cut.note
  wait $!
  succeeded client
  report trace
  findings_are "error likely network.link-lost"
}

# The tracer reads the port's counters before it records an error, and each read can be a firmware
# command. Here one takes so long that the heartbeat looks at the failed QP meanwhile.
test_slow_counters_do_not_hide_the_wait_for_an_error() {
  # shellcheck disable=SC2317 # fault_pair calls it
  with_a_slow_counter() {
    recorded "$1" strace -o /dev/null -e inject=read:delay_exit=300ms \
      -P "$MLX5EMU_FABRIC/node2/sys/class/infiniband/mlx5_0/ports/1/hw_counters/req_cqe_error" "${@:2}"
  }
  hosts 2 timer-floor=400
  fault_pair with_a_slow_counter verbs_fault give-up &
  wait_until test -e warm.note
  fabric 1 mlx5_0 lose 1
  touch cut.note
  wait $!
  succeeded client
  rdmatrace show --all --call qp_snapshot trace | grep -F reason=error >snapshot.txt
  grep -Eq 'waited_ms=[0-9]{4}' snapshot.txt || fail "the error has no wait of a second or more: $(<snapshot.txt)"
}

test_a_killed_peer_is_blamed_despite_the_timer_floor() { verbs_fault_is kill peer.exited timer-floor=400; }

# Beside a process that computes, one that yields gets next to nothing of their CPU.
test_a_process_that_yields_is_not_asleep() {
  local cpu
  cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
  activities() { rdmatrace show --all --call activity trace 2>/dev/null | grep -o 'doing=[a-z]*' >doing.txt; }
  hosts 1
  taskset -c "$cpu" sh -c 'until test -e seen.note; do :; done' &
  keep case recorded 1 taskset -c "$cpu" hardware_case yielding &
  wait_until activities
  touch seen.note
  wait $!
  activities
  equal "$(sort -u doing.txt)" doing=running activity
}

# In a pod, the slots of other network namespaces read as empty.
test_gids_beyond_a_hole() {
  verbs_fault_is kill peer.exited roce gid-hole=18
  NCCL_IB_GID_INDEX=21 untraced 1 rdmatrace doctor --json >doctor.json
  equal "$(jq -c '[.devices[0].ports[0].gids[-1].index, any(.findings[]; .id == "qp.gid-index")]' doctor.json)" '[21,false]' doctor
  lose_everything() { wait_until test -e warm.note && fabric 1 mlx5_0 lose 1 && touch cut.note; }
  step cut
  lose_everything &
  fault_pair recorded verbs_fault give-up
  report trace
  findings_are "error likely network.link-lost"
  has_value source=198.18.0.2
}

test_doctor_in_a_pod() {
  local index
  for index in {0..7}; do fabric 1 "mlx5_$index" add; done
  rm "$MLX5EMU_FABRIC"/node1/dev/infiniband/uverbs[0-24-7]
  fabric 1 mlx5_0 link down
  keep doctor untraced 1 rdmatrace doctor --json
  equal "$(jq -c '[.findings[] | select(.severity != "info" and (.id | startswith("host.")))]' doctor.out)" '[]' findings
  keep text untraced 1 rdmatrace doctor
  has text.out 'mlx5_5: has no device node here'
}

files_opened() { # HOST ADAPTERS
  local index
  for ((index = 0; index < $2; index++)); do fabric "$1" "mlx5_$index" add roce; done
  untraced "$1" strace -f -o "opens$1" -e trace=openat \
    -E LD_PRELOAD="$BUILD/lib/librdmatrace.so:$BUILD/tests/bin/libmlx5emu_host.so" hardware_case every_adapter >/dev/null ||
    fail "the adapters could not be opened"
  wc -l <"opens$1"
}

test_opening_every_adapter_costs_no_more_for_each() {
  local few many
  few=$(files_opened 1 8) && many=$(files_opened 2 32) || exit
  ((few > 8 * 20 && many <= 4 * few)) || fail "8 adapters take $few opens, and 32 take $many"
}
