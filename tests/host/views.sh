# shellcheck shell=bash
# show, stats, export and the HTML report, on programs whose every figure is known (views/cases.c).

record_case() { # TRACE LEVEL CASE [ARGUMENT]
  rdmatrace record -o "$1" --level "$2" -- view_case "${@:3}" >>a.out 2>>a.log
}

test_views_count_exactly() {
  local level line
  line=$(grep -n 'the leak' "$TESTS/views/cases.c" | cut -d: -f1)
  for level in errors full; do
    record_case $level $level known 100
    stats_json $level
    json_is stats.json '.totals | [.send_requests, .recv_requests, .completions, .send_bytes, .recv_bytes, .empty_polls, .exact]' \
      '[1632,3,105,104448,300,7,true]'
    json_is stats.json '[.qps[] | [.name, .send_requests, .send_completions, .recv_completions]]' '[["qp#1",1600,100,3],["qp#1",32,2,0]]'
    json_is stats.json '[.pairs[] | [.qps, .send_requests, .empty_polls, .peer.pid == .pid]]' '[[2,1632,7,true]]'
    json_is stats.json '.calls[] | select(.name == "ibv_dereg_mr") | [.count, .errors, .total_ns >= .max_ns, .max_ns > 0]' '[3,0,true,true]'
    json_is stats.json '[.pinned[] | [.peak_bytes, .peak_regions, .end_bytes]]' "[[$((3 * 1048576 + 4096)),4,1048576]]"
    json_is stats.json '[.leaks[].kind] | sort' '["dev","list","mr","pd"]'
    json_is stats.json '.leaks[0] | [.count, .bytes, .site, .alive_at]' "[1,1048576,\"cases.c:$line\",\"exit\"]"
    json_is stats.json '[.setup[] | [.phase, .count]]' '[["qp_to_rtr",2],["qp_to_rts",2]]'
    json_is stats.json '[.qps[], .pairs[] | [.deepest_send_queue, .deepest_recv_queue, .depth_exact]]' '[[16,3,true],[16,0,true],[16,3,true]]'
  done
  json_is stats.json '.qps[0] | [.fully_traced, .latency.count]' '[true,100]'
  rdmatrace stats full >stats.txt
  has stats.txt "sends 1632 (102 KiB), receives 3 (300 B received), completions 105 (0 failed, 0 flushed), empty polls 7"
  matches stats.txt "mr +1 +1.00 MiB +ibv_reg_mr +cases.c:$line "
  lacks stats.txt '>='
}

test_views_count_exactly_when_destroying_is_slow() {
  record_case trace errors slow_to_destroy
  stats_json trace
  json_is stats.json '[.totals.send_requests, .totals.exact, .qps[0].exact, .cqs[0].exact]' '[32,true,true,true]'
}

test_views_find_the_deepest_queue() {
  record_case trace errors random_depths
  stats_json trace
  json_is stats.json '[.qps | sort_by(.qp_num)[].deepest_send_queue]' "[$(grep -E '^[0-9]+$' a.out | paste -sd,)]"
}

test_views_admit_what_is_not_known() {
  record_case killed errors killed
  stats_json killed
  json_is stats.json '[.totals.exact, .qps[0].exact, .qps[0].send_requests > 0, .leaks[0].alive_at]' '[false,false,true,"end of trace"]'
  rdmatrace stats killed >stats.txt
  has stats.txt "Counts with >= are lower bounds"
  matches <(rdmatrace show --failed killed) ' command_exit: signaled \(Killed\)$'
  # Without a last snapshot, the traffic's own events still give the counts.
  record_case traced full killed
  stats_json traced
  json_is stats.json '.totals | [.send_requests, .completions, .exact]' '[80,5,false]'
  record_case control control known 1
  rdmatrace stats control >stats.txt
  has stats.txt "level counts no traffic"
}

test_views_give_latency_percentiles() {
  record_case trace full slow_tail
  stats_json trace
  json_is stats.json '[.latency[] | [.opcode, .count, .p50_ns < 25e6, .p90_ns < 25e6, .p99_ns > 49e6, .max_ns >= 50e6]]' \
    '[["IBV_WR_RDMA_WRITE",100,true,true,true,true]]'
  timeline trace
  json_is timeline.json '[.traceEvents[] | select(.cat == "request")] | group_by(.id2.local) | [length, (map(select(.[1].ts - .[0].ts >= 50000)) | length >= 5)]' '[100,true]'
}

test_views_show_and_filter() {
  local time
  record_case trace full known 3
  rdmatrace show trace >show.txt
  matches show.txt 'ibv_modify_qp\(qp#1, .*attr_mask=IBV_QP_STATE\|IBV_QP_AV\|IBV_QP_DEST_QPN, qp_state=IBV_QPS_RTR, .*dlid=7.*\) = 0 <[0-9.]+ [num]?s> at rig.c:[0-9]+$'
  lines_are show.txt '^ *[0-9.]+ [^ ]+:[0-9]+/[0-9]+ +ibv_reg_mr\(pd#1, .*length=1048576, .*\) = mr#[234] ' 3
  lines_are show.txt 'send_wr: qp#1, opcode=IBV_WR_RDMA_WRITE, ' 80
  lines_are show.txt 'wc: qp#1, cq#1, status=IBV_WC_SUCCESS' 8
  lacks show.txt $'\033'
  TERM=xterm NO_COLOR='' script -qec "rdmatrace show trace" /dev/null >terminal.txt </dev/null
  has terminal.txt $'\033[1mibv_dereg_mr\033[0m'

  show_json --call 'ibv_dereg_*,ibv_destroy_qp' trace
  json_is show.json 'map(.args.mr // .args.qp)' '["mr#2","mr#3","qp#1","mr#1"]'
  show_json --call ibv_post_recv trace
  json_is show.json 'map(.args.length)' '[100,100,100]'
  show_json --failed trace
  json_is show.json length 0
  time=$(awk '/ibv_destroy_qp/ { print $1 }' show.txt)
  show_json --from "$time" --call 'ibv_de*' trace
  json_is show.json 'map(.name)' '["ibv_destroy_qp","ibv_destroy_cq","ibv_dereg_mr"]'
  show_json --to "$time" --call 'ibv_destroy*' trace
  json_is show.json 'map(.name)' '["ibv_destroy_qp"]'

  timeline trace
  json_is timeline.json '[.traceEvents[] | select(.name == "thread_name") | .args.name[:11]] | sort | map(sub(" \\(.*"; ""))' '["main thread","qp#1","view_case"]'
  json_is timeline.json '[.traceEvents[] | select(.cat == "qp_state").name]' '["RESET","RTR","RTS","RESET","RTR","RTS"]'
  json_is timeline.json '[.traceEvents[] | select(.ph == "C").args.bytes] | max' $((3 * 1048576 + 4096))
  rdmatrace export trace | cmp - timeline.json || fail "export differs on standard output"
  page 0 trace
  json_is page.json '[.verdict, .links[]]' '["No errors","sound 2"]'
}

view_refuses() { # MESSAGE ARGUMENT...
  rdmatrace "${@:2}" >refused.out 2>refused.log
  equal "$? $(wc -c <refused.out)" "2 0" "exit status and bytes of output of: ${*:2}"
  has refused.log "$1"
}

test_views_refuse_bad_usage() {
  local view
  record_case trace errors known 1
  mkdir empty
  for view in show stats export; do
    view_refuses "$view needs the folder" $view
    view_refuses "no trace found in empty" $view empty
    view_refuses "--rank x is not a number" $view --rank x trace
    view_refuses "no process matches" $view --host no-such-host trace
    rdmatrace $view trace >/dev/full 2>full.log && fail "$view ignored a full disk"
    has full.log "cannot write the output"
  done
  view_refuses "--call ibv_reg_rm matches no call" show --call ibv_reg_rm trace
  view_refuses "there is no QP qp#9" show --qp 'qp#9' trace
  view_refuses "--qp eleven is neither" show --qp eleven trace
  view_refuses "--from is later than --to" show --from 2 --to 1 trace
  view_refuses "--from 1,5 is not a number of seconds" export --from 1,5 trace
  view_refuses "cannot write missing/t.json" export -o missing/t.json trace
  view_refuses "cannot write /dev/full" report --html /dev/full trace
  view_refuses "trace is a folder" report --html trace
  view_refuses "either --json or --html" report --json --html report.html trace
  echo precious >kept
  view_refuses "no trace found" export -o kept empty
  view_refuses "no trace found" report --html kept empty
  has kept precious
}

test_views_escape_names() {
  local name=$'<i>&\'"\e[2J\xff'
  cp "$(command -v view_case)" "$name"
  rdmatrace record -o trace -- "./$name" overrun >a.out 2>a.log
  rdmatrace show trace >views.txt
  rdmatrace stats trace >>views.txt
  show_json trace
  timeline trace
  page 1 trace
  has views.txt "<i>&'\"?[2J"
  cat views.txt show.lines timeline.json report.html >everything
  lacks everything $'\e'
  iconv -f utf-8 -t utf-8 everything >/dev/null || fail "a view printed invalid UTF-8"
  json_is page.json '.processes[3][2:8]' "\"<i>&'\\\"\""
}

peak_kib() { command time -f %M -o peak "$@" >/dev/null 2>>a.log && cat peak; }

test_views_stream() {
  local view small large
  record_case small full known 100
  record_case large full known 5000
  stats_json large
  json_is stats.json '[.totals.send_requests, .totals.completions]' '[80032,5005]'
  for view in show stats export; do
    small=$(peak_kib rdmatrace $view small) large=$(peak_kib rdmatrace $view large)
    # Babeltrace maps the part of each file that it is reading.
    ((large < small + 16384)) || fail "$view took $small KiB, and $large KiB for 50 times the events"
  done
  for view in show export; do
    rdmatrace $view large 2>pipe.log | head -n 1 >/dev/null
    equal "${PIPESTATUS[0]} $(cat pipe.log)" "0 " "$view's status and messages on a closed pipe"
  done
}

# With few descriptors, most traces go through a temporary file, and the result must not change.
test_views_merge_many_traces() {
  local rank
  for rank in {0..7}; do RANK=$rank record_case "traces/$rank" full known 20 & done
  wait
  rdmatrace show --json --all traces >direct.lines
  (ulimit -n 32 && rdmatrace show --json --all traces) >spooled.lines
  cmp direct.lines spooled.lines || fail "the output depends on the limit on open files"
  show_json traces
  json_is show.json '[(map(.rank) | unique | length), (map(select(.name == "send_wr")) | length), (map(.time) | . == sort)]' '[8,2816,true]'
  show_json --rank 3,7 traces
  json_is show.json 'map(.rank) | unique' '[3,7]'
  # The same processes, recorded twice.
  cp -r traces/3 again
  stats_json traces/3 again
  json_is stats.json '[.totals.send_requests, .qps[0].latency.count, (.calls[] | select(.name == "ibv_dereg_mr").count)]' '[352,20,3]'
  show_json --call ibv_post_send traces/3 again
  json_is show.json length 352
}

# The output is far larger than a pipe, so each command is still reading when it is ended.
test_views_leave_no_temporary_folder() {
  local view signal pid pipe
  record_case trace full known 500
  mkdir tmp
  mkfifo pipe
  for view in show export; do
    for signal in PIPE INT TERM HUP; do
      TMPDIR=$PWD/tmp env --default-signal rdmatrace $view trace >pipe 2>a.log &
      pid=$!
      exec {pipe}<pipe
      read -rn 1 -u "$pipe" || fail "$view printed nothing"
      [[ $(ls tmp) ]] || fail "$view has no temporary folder, so this test proves nothing"
      if [[ $signal == PIPE ]]; then
        exec {pipe}<&-
        wait $pid
        equal $? 0 "$view's status on a closed pipe"
      else
        kill -$signal $pid
        wait $pid
        equal "$(kill -l $?)" $signal "what ended $view"
        exec {pipe}<&-
      fi
      equal "$(ls tmp)" "" "left by $view after SIG$signal"
    done
  done
}

# The program never gives its QP a port.
test_findings_are_data() {
  local finding qp
  recorded standin_case overrun >a.out 2>a.log
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  show_json trace
  qp=$(jq 'first(.[] | select(.name == "completion_error")).args.qp_num' show.json)
  json_is report.json '.findings[0] | [.device, .port, .qp, .peer.qp, .peer.pid == .pid, .peer.rank]' "[\"standin0\",null,$qp,$qp,true,null]"
  json_is report.json '.findings[0].time' "$(jq 'first(.[] | select(.name == "completion_error")).time' show.json)"
  finding=$(jq -c '.findings[0]' report.json)
  json_is show.json 'first(.[] | select(.type == "finding")).finding' "$finding"
  timeline trace
  json_is timeline.json '.traceEvents[] | select(.cat == "verdict").args' "$finding"
  show_json --wall trace
  json_is show.json 'map(select(.type == "finding") | .finding.time == .time and .time > 1e9) | unique' '[true]'
}
