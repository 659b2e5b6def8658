# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# Mistakes with unmodified programs, on one host. Each `record` here starts its own daemon.
# Devices: rxe siw
HOSTS=1 CPUS=1
ADDRESS=198.51.100.1

cases() {
  echo loopback_rping loopback_rdma_client wildcard_rping loopback_fixed no_listener_rping \
    no_listener_libfabric no_listener_as_user plain_lttng | tr ' ' '\n'
  [[ $DEVICE == siw ]] || printf 'loopback_pingpong\nmemlock_limit\n'
}

gives_loopback() { # CALL ADDRESS
  matches a.out "^rdmatrace: error: $1 failed .*\[cm.loopback-address\]"
  has a.out "fix: connect to $ADDRESS (${DEVICE}0 port 1, eth0)"
  report trace
  findings_are "error confirmed cm.loopback-address"
  has_values "address=$2" "usable_address=$ADDRESS"
  has report.txt "connect to $ADDRESS"
  # Debian's programs are stripped.
  matches <(jq -r '.findings[0].site' report.json) '^(rping|rdma_client)\+0x[0-9a-f]+$'
}
resolving_call() { [[ $DEVICE == rxe ]] && echo rdma_resolve_route || echo rdma_resolve_addr; }

run_loopback_rping() { recorded rping -c -a 127.0.0.1; }
check_loopback_rping() { gives_loopback "$(resolving_call)" 127.0.0.1; }

run_wildcard_rping() { recorded rping -c -a 0.0.0.0; }
check_wildcard_rping() { gives_loopback "$(resolving_call)" 0.0.0.0; }

run_loopback_rdma_client() { recorded rdma_client; }
check_loopback_rdma_client() { gives_loopback rdma_create_ep 127.0.0.1; }

# Uses the address that the finding itself names, with no daemon.
run_loopback_fixed() {
  local address
  address=$(preloaded rping -c -a 127.0.0.1 2>&1 | sed -n 's/.*fix: connect to \([^ ]*\) .*/\1/p')
  start_server cm:7174 preloaded rping -s -C 2
  preloaded rping -c -a "$address" -C 2 -v && wait "$server" || return
  start_server cm:7471 preloaded rdma_server
  preloaded rdma_client -s "$address" && wait "$server"
}
check_loopback_fixed() {
  succeeded
  has a.out "ping data: rdma-ping-1"
  has a.out "rdma_client: end 0"
  lacks a.out rdmatrace
}

run_loopback_pingpong() {
  start_server tcp:18515 preloaded ibv_rc_pingpong -g 1 -n 5
  preloaded ibv_rc_pingpong -g 1 -n 5 127.0.0.1 && wait "$server"
}
check_loopback_pingpong() {
  succeeded
  lacks a.out rdmatrace
}

run_memlock_limit() {
  as_user rdmatrace record -o /tmp/memlock-trace -- prlimit --memlock=65536 ibv_rc_pingpong -g 1 -s 1048576
  cp -r /tmp/memlock-trace trace
}
check_memlock_limit() {
  has a.out "Couldn't register MR"
  has a.out "[mr.memlock-limit]"
  report trace
  findings_are "error confirmed mr.memlock-limit"
}

gives_no_listener() {
  local file
  report "$1"
  findings_are "error confirmed cm.no-listener"
  has_values "peer.address=$ADDRESS" peer.port=7174
  for file in a.out report.txt; do
    matches "$file" "error: .*\[cm.no-listener\]"
    has "$file" "$ADDRESS port 7174"
    matches "$file" "8.* a reject reason.* not an errno"
    has "$file" "RDMA does not wait for a listener"
    matches "$file" "rdma resource show cm_id.*not in netstat"
  done
}

run_no_listener_rping() { refused_client recorded rping -c -a "$SELF"; }
check_no_listener_rping() { gives_no_listener trace; }

run_no_listener_libfabric() { recorded fabric_client "$SELF" 7174; }
check_no_listener_libfabric() {
  if [[ $DEVICE == rxe ]]; then
    has a.out "prov_errno: -8"
    has a.out "fi_eq_strerror: Exec format error"
  fi
  gives_no_listener trace
}

run_no_listener_as_user() {
  refused_client as_user rdmatrace record -o /tmp/user-trace -- rping -c -a "$SELF"
  cp -r /tmp/user-trace trace
  grep -lE 'lttng|rdmatrace' /proc/[0-9]*/comm | xargs -r dirname | xargs -rI{} grep -L ') Z' {}/stat >left.txt
}
check_no_listener_as_user() {
  gives_no_listener trace
  equal "$(cat left.txt)" "" "processes left behind"
}

run_plain_lttng() {
  start_system_daemon
  lttng create plain --output="$PWD/trace"
  lttng enable-event -u 'rdmatrace*'
  lttng start
  # A kill in mid-event would hang `lttng destroy`.
  BEFORE_KILL='lttng stop' refused_client preloaded rping -c -a "$SELF"
  limited lttng destroy
  local daemon
  daemon=$(cat /var/run/lttng/lttng-sessiond.pid)
  TRACE=same refused_client recorded rping -c -a "$SELF"
  kill "$daemon"
  wait_until test ! -e /var/run/lttng/lttng-sessiond.pid
}
check_plain_lttng() {
  local essence='[.findings[] | {id, severity, confidence, site, count, summary, cause, evidence, fix, consequences}] |
    walk(if type == "string" then gsub("(?<what>pid|QP) [0-9a-fx]+"; .what) else . end)'
  report same
  jq "$essence" report.json >recorded.json
  gives_no_listener trace
  equal "$(jq "$essence" report.json)" "$(cat recorded.json)" "findings of the plain trace"
  babeltrace2 trace >events.txt
  has events.txt 'event = ( "RDMA_CM_EVENT_ROUTE_RESOLVED"'
  matches events.txt 'rdmatrace:finding: .*id = "cm.no-listener", severity = \( "error"'
  matches events.txt 'rdmatrace:rdma_connect: .*dst_port = 7174.* duration = [1-9].* caller = 0x[1-9A-F]'
}
