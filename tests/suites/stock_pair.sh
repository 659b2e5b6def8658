# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# Mistakes with unmodified programs on two hosts: the client on a, the server on b.
# Devices: rxe siw
HOSTS=2 CPUS=1

cases() {
  printf '%s\n' write_bw_sizes rping_other_port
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
  has report.txt "RDMA write of 65536 bytes"
  matches report.txt "on host b registered rkey 0x[0-9a-f]+ as 8192 bytes"
  [[ $DEVICE == siw ]] && return
  has a.out "IBV_WC_REM_ACCESS_ERR (status 10) [remote.access]"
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
  has report.txt "The server listened on another port, 7175"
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
  has report.txt "4096 bytes"
  has report.txt "1024 bytes"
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
  has report.txt "host b"
  alone_confirms_only peer.exited trace-a trace-b
  equal "$(jq -c '[.findings[].id, (.processes[] | select(.host == "a").end)]' running.json)" \
    '["peer.exited","running"]' "the report while the client ran"
}
