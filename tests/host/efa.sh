# shellcheck shell=bash
# SRD on the stand-in EFA. The cases are in adapter/efa.c.

# Runs a command with the sysfs of an EFA whose GID is fe80::HOST.
on_efa() { # HOST COMMAND...
  local port=sys$1/class/infiniband/standin0/ports/1
  mkdir -p "$port/gids"
  echo '4: ACTIVE' >"$port/state"
  echo Unknown >"$port/link_layer"
  echo "fe80:0000:0000:0000:0000:0000:0000:000$1" >"$port/gids/0"
  SYSFS_PATH=$PWD/sys$1 "${@:2}"
}

recorded_on_efa() { # STATUS CASE [ARGUMENT]
  rm -rf trace
  on_efa 1 recorded efa_case "${@:2}" >a.out 2>a.log
  equal $? "$1" "exit status"
  lacks a.out ^failed
  report trace
}

remote_qpns() { babeltrace2 trace | grep -oP "rdmatrace:$1:.* remote_qpn = \K\w+" | xargs; } # EVENT

test_efa_peers_are_recorded() {
  recorded_on_efa 0 three_peers
  findings_are ""
  no_gaps
  equal "$(remote_qpns datagram)" "0x21 0x22 0x31" "peers"
  equal "$(snapshot_total trace qp_snapshot send_completed)" 30 "completions"
}

test_efa_rnr_is_routine() {
  recorded_on_efa 0 rnr
  no_alarm a.log
  findings_are ""
  equal "$(snapshot_total trace qp_snapshot send_failed)" 10 "failed requests"
}

test_efa_failed_request_names_its_peer() {
  recorded_on_efa 1 peer_qp_gone
  findings_are "error possible peer.no-response"
  has_values peer.address=fe80::3 peer.qp=0x31 vendor_err=9 "vendor_meaning=the peer's QP is gone*"
}

test_efa_killed_peer() {
  on_efa 2 rdmatrace record -o trace -- efa_case victim 2>victim.log | on_efa 1 recorded efa_case killer >a.out 2>a.log
  lacks a.out ^failed
  report trace
  findings_are "error confirmed peer.exited"
  has_value "pid=$(<a.out)"
}

test_efa_refused_qp() {
  local call
  for call in efadv_create_qp_ex efadv_create_driver_qp; do
    recorded_on_efa 1 refused $call
    has a.log "rdmatrace: error: $call"
    equal "$(value_of severity)" error findings
  done
}
