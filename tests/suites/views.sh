# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# The views, on real traces from two hosts whose clocks disagree: rank 0 on a, rank 1 on b. And the
# two ways to install, which share this boot.
# Devices: rxe
HOSTS=2

# shellcheck source=tests/lib/views.sh
. "$TESTS/lib/views.sh"
# shellcheck source=tests/views/installed.sh
. "$TESTS/views/installed.sh"

cases() { echo overrun perftest two_connections rping no_listener package clone | tr ' ' '\n'; }

prepare_case() { ! declare -F "prepare_$1" >/dev/null || "prepare_$1"; }

prepare_guest() {
  [[ $NAME == a ]] || date -s '-1 hour' >/dev/null
  export RANK=0
  [[ $NAME == a ]] || RANK=1
  start_system_daemon
}

both_sides() { # LEVEL PORT "SERVER" "CLIENT"
  local words
  read -ra words <<<"$([[ $NAME == b ]] && echo "$3" || echo "$4")"
  words=(rdmatrace record -o "trace-$NAME" --level "$1" -- timeout -k 5 "$LIMIT" "${words[@]}")
  if [[ $NAME == b ]]; then
    start_server "$2" "${words[@]}"
    meet listening
    wait "$server"
  else
    meet listening
    "${words[@]}"
  fi
}

run_overrun() {
  rdmatrace record -o "trace-$NAME" -- \
    scenario out_of_bounds "$([[ $NAME == a ]] && echo client || echo server)" "$SELF" "$PEER" "$PORT"
}
run_perftest() {
  local write="ib_write_bw -x 1 -F -n 20 -p $PORT"
  both_sides errors "tcp:$PORT" "$write -s 1024" "$write -s 65536 $PEER"
}
run_two_connections() {
  local pingpong="ibv_srq_pingpong -g 1 -n 10 -q 2 -r 20 -p $PORT"
  both_sides full "tcp:$PORT" "$pingpong" "$pingpong $PEER"
}
run_rping() { both_sides errors cm:7174 "rping -s -C 3 -S 100" "rping -c -a $PEER -C 3 -S 100"; }
run_no_listener() {
  [[ $NAME == b ]] || TRACE=trace-a recorded rping -c -a "$PEER" -p 7999
  meet ended
}

check_overrun() {
  local rkey
  show_json trace-?
  rkey=$(jq 'first(.[] | select(.name == "ibv_reg_mr" and .rank == 1).args.rkey)' show.json)
  json_is show.json 'map(select(.name == "request" and .rank == 0 and .args.queue == "send").args | [.rkey, .length])' "[[$rkey,4096]]"
  json_is show.json 'map(select(.type == "finding") | [.rank, .consequence_of // .finding.id]) | unique' \
    '[[0,"remote.out-of-bounds"],[1,"remote.out-of-bounds"]]'
  json_is show.json 'map(select(.type == "finding" and .rank == 0).finding | [.device, .port, .peer.host, .peer.rank, .peer.address]) | unique' \
    '[["rxe0",1,"b",1,"198.51.100.2"]]'
  # Host b's clock is an hour behind.
  json_is show.json '[.[] | select(.args.event | values | test("ROUTE_RESOLVED|CONNECT_REQUEST")) | select(.name == "rdma_get_cm_event").rank]' '[0,1]'
  json_is show.json 'map(.time) | [. == sort, last < 1000]' '[true,true]'
  rdmatrace show --host a trace-? >show.txt
  lacks show.txt ' r1 b:[0-9]'
  # A nested call is indented below its caller, and the finding follows the completion.
  matches <(grep -A1 ' rdma_disconnect(' show.txt) '^ +r0 a:[0-9]+ {4,}ibv_modify_qp\(qp#1, .*qp_state=IBV_QPS_ERR\) = 0 <'
  matches <(grep -A1 'completion_error: .*IBV_WC_REM_ACCESS_ERR' show.txt) '\| error: .*\[remote.out-of-bounds\]'
  matches show.txt 'rdma_connect\(id#[0-9], src=198.51.100.1:[0-9]+, dst=198.51.100.2:[0-9]+, .*rnr_retry_count=7 \(forever\).* at connect.c:[0-9]+$'
  has show.txt "dgid=::ffff:198.51.100.2"
  show_json --failed --rank 0 trace-?
  json_is show.json '[all(.failed or .type == "finding"), any(.args.status == "IBV_WC_REM_ACCESS_ERR")]' '[true,true]'

  timeline trace-?
  json_is timeline.json '[.traceEvents[] | select(.cat == "verdict") | [.name, .args.rank]]' '[["error: remote.out-of-bounds",0]]'
  json_is timeline.json '[.traceEvents[] | select(.cat == "connection" and .ph != "X") | [.name, .ph, .pid]]' \
    '[["connect request","s",2],["connect request","f",3],["accept","s",3],["accept","f",2]]'

  page 1 trace-?
  json_is page.json .verdict "\"The RDMA write ends 96 bytes past the peer's memory region.\""
  json_is page.json '[.ends[][:14]]' '["rank 0 (host a","rank 1 (host b"]'
  json_is page.json '[.steps[] | select(.marked and .side == "left").title]' '["IBV_WC_REM_ACCESS_ERR"]'
  json_is page.json '[.steps[].arrow | values]' '["connect request ->","accept <-","RDMA write ->"]'
  json_is page.json '[.steps[] | select(.title == "ibv_reg_mr") | [.side, (.details | contains("length=4096"))]]' '[["right",true]]'
  json_is page.json '[.bars[] | [.kind, .label, .label_fits]]' \
    '[["registered","4096 bytes",true],["inside","4000 bytes",true],["outside","96 bytes",true]]'
  json_is page.json '.bars | [.[0].left < .[1].left, .[0].right == .[2].left]' '[true,true]'
  json_is page.json .links '{"a to a":"none","a to b":"failed ✕ 1","b to a":"followed ! 1","b to b":"none"}'
  json_is page.json '.hosts | [contains("::ffff:198.51.100.1", "::ffff:198.51.100.2", "rxe0", "IBV_PORT_ACTIVE")] | all' true
}

# Without rdma_cm, and the failure that docs/walkthrough.md goes through.
check_perftest() {
  page 1 trace-?
  json_is page.json '[.steps[].arrow | values] | sort' '["QP number ->","QP number <-","RDMA write ->"]'
  json_is page.json '[.bars[] | [.kind, .label]] | [first, last[0]]' '[["registered","8192 bytes"],"outside"]'
  show_json --call ibv_reg_mr --rank 1 trace-?
  json_is show.json 'map(.args.length)' '[8192]'
  stats_json --rank 0 trace-?
  json_is stats.json '[.qps[] | [.send_requests, .send_bytes, .failed_completions, .peer.rank]]' "[[20,$((20 * 65536)),1,1]]"
}

traced() { babeltrace2 "$1" | grep -c "rdmatrace_data:$2: "; } # TRACE EVENT

# How many messages are under way when this program stops is up to chance, so ask Babeltrace.
check_two_connections() {
  local number sends=("$(traced trace-a send_wr)" "$(traced trace-b send_wr)")
  ((sends[0] >= 10 && sends[1] >= 10)) || fail "only ${sends[*]} messages were sent"
  stats_json trace-?
  json_is stats.json '[.pairs[] | [.rank, .peer.rank, .qps, .send_requests, .send_bytes / 4096, .recv_bytes == .recv_completions * 4096, .exact]] | sort' \
    "[[0,1,2,${sends[0]},${sends[0]},true,true],[1,0,2,${sends[1]},${sends[1]},true,true]]"
  json_is stats.json '[.qps[] | [.deepest_send_queue, .latency.count == .send_completions, .latency.min_ns > 0]] | unique' '[[1,true,true]]'
  json_is stats.json '[[.srqs[].deepest_recv_queue], [.latency[].opcode], .leaks]' '[[20,20],["IBV_WR_SEND"],[]]'
  json_is stats.json .totals.empty_polls "$(($(snapshot_total trace-a cq_snapshot empty_polls) + $(snapshot_total trace-b cq_snapshot empty_polls)))"

  number=$(jq '.qps[] | select(.rank == 1 and .name == "qp#2").qp_num' stats.json)
  show_json --rank 1 --qp "$(printf %#x "$number")" trace-?
  json_is show.json 'map([.rank, .args.qp]) | unique' '[[0,"qp#2"],[1,"qp#2"]]'
  json_is show.json '[map(select(.name == "send_wr")), map(select(.name == "wc"))] | map(length)' \
    "$(jq -c '[.qps[] | select(.name == "qp#2")] | [(map(.send_requests) | add), (map(.completions) | add)]' stats.json)"
  rdmatrace show --json --host a --qp 'qp#2' trace-? | cmp - show.lines || fail "the two ends give different lines"
  timeline trace-?
  json_is timeline.json '[.traceEvents[] | select(.ph == "s" or .ph == "b").name] | group_by(.) | map([.[0], length])' \
    "$(jq -c '[["QP number", 4]] + (.qps | group_by(.name) | map([.[0].name + " send", (map(.send_completions) | add)]))' stats.json)"
}

# For each ping, the client sends twice, and the server reads, writes and sends twice.
check_rping() {
  stats_json trace-?
  json_is stats.json '[.qps[] | [.rank, .peer.rank, .send_requests, .recv_completions, .send_bytes, .failed_completions]] | sort' \
    '[[0,1,6,6,96,0],[1,0,12,6,696,0]]'
  json_is stats.json '[.setup[] | select(.p50_ns > 0) | [.phase, .count]]' \
    '[["resolve_addr",1],["resolve_route",1],["connect",1],["prepare",1],["accept",1],["qp_to_rtr",2],["qp_to_rts",2]]'
  json_is stats.json '[.pinned[] | [.rank, .peak_bytes]]' '[[0,232],[1,132]]'
  timeline trace-?
  json_is timeline.json '[.traceEvents[] | select(.cat == "finding")]' '[]'
  page 0 trace-?
  json_is page.json '[.verdict, .links["a to b"], .links["b to a"], .steps]' '["No errors","sound 1","sound 1",[]]'
}

check_no_listener() {
  show_json --failed trace-a
  json_is show.json 'map(.finding | values | [.id, .peer.address, .peer.port, .peer.pid])' '[["cm.no-listener","198.51.100.2",7999,null]]'
  json_is show.json 'map(select(.args.event == "RDMA_CM_EVENT_REJECTED") | [.args.dst_port, .args.status])' '[[7999,8]]'
  page 1 trace-a
  json_is page.json '[.ends[1], .steps[-1].title, .steps[-1].marked, .links["a to 198.51.100.2"]]' \
    '["198.51.100.2 port 7999, never connected","RDMA_CM_EVENT_REJECTED",true,"failed ✕ 1"]'
}
