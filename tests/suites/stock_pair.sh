# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# Mistakes with unmodified programs on two hosts: the client on a, the server on b.
# Devices: rxe siw
HOSTS=2 CPUS=1

cases() {
  printf '%s\n' write_bw_sizes rping_other_port rping_injected_{call,completion}
  [[ $DEVICE == siw ]] || printf '%s\n' pingpong_no_gid pingpong_gid_families pingpong_sizes write_bw_server_killed
}

prepare_guest() {
  start_system_daemon
}

# Each host records to a folder of its own. The server is stopped once the client has ended.
pair() { # PORT "SERVER" "CLIENT" [CLIENT_WRAPPER]
  local command
  TRACE=trace-$NAME
  if [[ $NAME == b ]]; then
    read -ra command <<<"$2"
    start_server "$1" recorded "${command[@]}"
    meet listening
    meet ended
    stop_server
  else
    read -ra command <<<"$3"
    meet listening
    "${@:4}" recorded "${command[@]}"
    meet ended
  fi
}

confirms() { # ID
  report trace-a trace-b
  findings_are "error confirmed $1"
  alone_confirms_only "$1" trace-a trace-b
}

run_write_bw_sizes() {
  if [[ $DEVICE == siw ]]; then
    listen_first 18515 pair cm:18515 "ib_write_bw -R -F -n 20 -s 1024" "ib_write_bw -R -F -n 20 -s 65536 $PEER"
  else
    pair tcp:18515 "ib_write_bw -x 1 -F -n 20 -s 1024" "ib_write_bw -x 1 -F -n 20 -s 65536 $PEER"
  fi
}
check_write_bw_sizes() {
  confirms remote.out-of-bounds
  has_values opcode=IBV_WR_RDMA_WRITE length=65536
  has_values peer.host=b 'peer_rkey=[0-9]*' peer_mr_length=8192
  [[ $DEVICE == siw ]] && return
  matches a.out 'IBV_WC_REM_ACCESS_ERR \(status 10\).* \[remote.access]'
  babeltrace2 trace-a >events.txt
  has events.txt 'status = ( "IBV_WC_REM_ACCESS_ERR"'
  has events.txt 'opcode = ( "IBV_WR_RDMA_WRITE"'
  report trace-a
  findings_are "error possible remote.access"
  has report.txt "no trace of the peer"
}

run_rping_other_port() { pair cm:7175 "rping -s -p 7175" "rping -c -a $PEER" refused_client; }
check_rping_other_port() {
  confirms cm.no-listener
  has_values peer_state=listened_on_other_port peer_listen_port=7175
}

run_pingpong_no_gid() { pair tcp:18515 ibv_rc_pingpong "ibv_rc_pingpong $PEER"; }
check_pingpong_no_gid() {
  has server.out "Failed to modify QP to RTR"
  has server.out "[qp.grh-required]"
  confirms qp.grh-required
}

run_pingpong_gid_families() { pair tcp:18515 "ibv_rc_pingpong -g 0" "ibv_rc_pingpong -g 1 $PEER"; }
check_pingpong_gid_families() {
  has server.out "Failed to modify QP to RTR"
  has server.out "[qp.gid-index]"
  confirms qp.gid-index
}

run_pingpong_sizes() { pair tcp:18515 "ibv_rc_pingpong -g 1 -s 1024" "ibv_rc_pingpong -g 1 -s 4096 $PEER"; }
check_pingpong_sizes() {
  confirms recv.too-small
  has_values message_length=4096 recv_length=1024
}

# The client prints nothing and spins, so it is stopped once the tracer has spoken.
run_write_bw_server_killed() {
  local command=(ib_write_bw -x 1 -F -s 1024 -D 60)
  export RDMATRACE_STALL=2
  TRACE=trace-$NAME
  if [[ $NAME == b ]]; then
    start_server tcp:18515 recorded "${command[@]}"
    meet listening
    wait_until more_received_than "$(($(received) + 500))"
    stop_server KILL
    meet dead
  else
    meet listening
    RDMATRACE_LOG=/tmp/client.log recorded "${command[@]}" "$PEER" &
    server=$!
    wait_until grep -Eqs 'rdmatrace: (error|warning)' /tmp/client.log
    meet dead
    wait_until has_verdict_while_running
    stop_server
    cp /tmp/client.log .
  fi
  meet ended
}
has_verdict_while_running() {
  rdmatrace report --json trace-a trace-b >running.json
  (($? == 1))
}
received() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts; }
more_received_than() { (($(received) > $1)); }
check_write_bw_server_killed() {
  report trace-a trace-b
  matches <(findings) '^error (confirmed|likely) peer.exited$'
  has_values host=b
  alone_confirms_only peer.exited trace-a trace-b
  equal "$(jq -c '[.findings[].id, (.processes[] | select(.host == "a").end)]' running.json)" \
    '["peer.exited","running"]' "the report while the client ran"
}

injecting() { RDMATRACE_INJECT=$FAULT "$@"; }
rping_with() { FAULT=$2 pair "cm:$1" "rping -s -C 5 -a $SELF -p $1" "rping -c -C 5 -a $PEER -p $1" injecting; }
only_the_fault_is_named() { # RPING'S_MESSAGE
  has a.out "$1"
  report trace-a trace-b
  findings_are "error confirmed injected"
}

run_rping_injected_call() { rping_with 7301 ibv_create_qp:error=ENOMEM; }
check_rping_injected_call() { only_the_fault_is_named "rdma_create_qp: Cannot allocate memory"; }

run_rping_injected_completion() { rping_with 7302 completion:status=RETRY_EXC_ERR:when=3; }
check_rping_injected_completion() { only_the_fault_is_named "cq completion failed status 12"; }
