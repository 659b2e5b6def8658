# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# Mistakes with unmodified programs on two hosts: the client on a, the server on b.
# Devices: rxe siw
HOSTS=2

cases() { echo write_bw_sizes rping_other_port | tr ' ' '\n'; }
prepare_guest() { start_system_daemon; }

# Each host records to a folder of its own. The server is stopped once the client has ended.
pair() { # PORT "SERVER" "CLIENT"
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
    recorded "${command[@]}"
    meet ended
  fi
}

run_write_bw_sizes() {
  if [[ $DEVICE == siw ]]; then
    pair cm:18515 "ib_write_bw -R -F -n 20 -s 1024" "ib_write_bw -R -F -n 20 -s 65536 $PEER"
  else
    pair tcp:18515 "ib_write_bw -x 1 -F -n 20 -s 1024" "ib_write_bw -x 1 -F -n 20 -s 65536 $PEER"
  fi
}
check_write_bw_sizes() {
  report trace-a trace-b
  findings_are "error confirmed remote.out-of-bounds"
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

run_rping_other_port() { pair cm:7175 "rping -s -p 7175" "rping -c -a $PEER"; }
check_rping_other_port() {
  report trace-a trace-b
  findings_are "error confirmed cm.no-listener"
  has report.txt "The server listened on another port, 7175"
}
