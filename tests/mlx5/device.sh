# shellcheck shell=bash
# The emulated adapter itself, with no tracer. The cases are in programs/device_case.c.

device_case() { # NAME [OPTION]...; the options are for mlx5_0, and $far has those for mlx5_1
  fabric 1 mlx5_0 add "${@:2}"
  fabric 1 mlx5_1 add ${far:+"$far"}
  keep case untraced 1 device_case "$1"
  succeeded case
}

test_device_moves_data() { device_case data; }
test_device_frees_send_slots_at_the_poll() { device_case send_slots; }
test_device_access_error() { device_case access_error; }
test_device_solicited_event() { device_case solicited_event; }
test_device_cq_overrun() { device_case cq_overrun; }
test_device_srq_events() { device_case srq_events; }
test_device_lost_link() { device_case lost_link; }
test_device_lost_packets() { device_case lost_packets; }
test_device_delay() { device_case delay; }
test_device_timer_floor() { device_case timer_floor timer-floor=200; }
test_device_fatal() { device_case fatal; }
test_device_resources() { device_case resources; }
test_device_counters() { device_case counters; }
test_device_bad_command() { device_case bad_command; }
test_device_bad_transition() { device_case bad_transition; }
test_device_closed_context() { device_case closed_context; }
test_device_other_subnet() { far=subnet=1 device_case other_subnet; }
test_device_gid_holes() { far=roce device_case gid_holes roce gid-hole=20; }
test_device_memory() {
  fabric 1 mlx5_2 add memory=used
  far=memory=absent device_case device_memory
}

test_device_frees_what_a_killed_process_had() {
  hosts 2
  fault_pair untraced verbs_fault kill
  succeeded client
  equal "$(<server.status)" 137 "the server's exit status"
  equal "$(fabric 1 mlx5_0 objects)$(fabric 2 mlx5_0 objects)" "" "objects left"
}

test_device_hosts_have_their_own_identity() {
  local host
  hosts 2
  fabric 2 mlx5_1 add roce
  for host in 1 2; do
    keep $host untraced $host sh -c 'uname -n; cat /proc/sys/kernel/random/boot_id; ibv_devinfo'
    succeeded $host
    equal "$(head -n 1 $host.out)" node$host "the host's name"
    matches $host.out "^0000000$host-"
    matches $host.out "port_lid:\s+$host\$"
  done
  lacks 1.out mlx5_1
  matches 2.out 'link_layer:\s+Ethernet'
}

test_device_without_devx() {
  hosts 2 no-devx
  use_ucx dc verbs
  unset UCX_IB_MLX5_DEVX
  fault_pair untraced ucp_fault none
  all_is_well server client
  UCX_IB_MLX5_DEVX=y keep info untraced 1 ucx_info -d
  has info.out "DEVX requested but not supported"
}

test_device_refuses_a_bad_order() {
  hosts 1
  ! mlx5emu 1 mlx5_0 count no_such_counter 1 || fail "a counter that does not exist was moved"
  ! mlx5emu 2 mlx5_0 fatal || fail "an adapter that does not exist was harmed"
  ! mlx5emu 1 mlx5_0 add || fail "an adapter was added twice"
}
