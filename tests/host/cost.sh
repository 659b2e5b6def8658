# shellcheck shell=bash
# What the benchmark checks that does not depend on time: counts, memory and a generated job.

test_exact_counts() {
  local counts
  mapfile -t counts < <(made_and_counted trace 3 4096)
  [[ ${counts[0]} =~ ^([1-9][0-9]*\ ?){4}$ ]] || fail "the workloads did not run"
  equal "${counts[1]:-}" "${counts[0]}" "sends, receives, completions and empty polls"
  report trace
  findings_are ""
}

test_batches_lose_nothing() {
  local sends receives completions
  read -r _ sends receives completions _ < <(
    rdmatrace record -o trace --level full -- bench_data_path 1 64 0 send receive srq chain batch extended shared 2>a.log | tail -1
  )
  babeltrace2 trace >events.txt
  matches events.txt 'send_wr_batch:.* wr_id = \[ \[0\] = 0x10, \[1\] = 0x11,'
  matches events.txt 'wc_batch:.* wr_id = \[ \[0\] = 0x10, \[1\] = 0x11,'
  rdmatrace show --json trace >events.json
  equal "$(jq -rs '[("send_wr", "recv_wr", "wc") as $name | map(select(.name == $name)) | length] | join(" ")' events.json)" \
    "$sends $receives $completions" "sends, receives and completions"
}

test_flat_memory() {
  local growth
  growth=$(LD_PRELOAD=$LIBRARY bench_memory cycles 200000) || fail "the cycles failed"
  # The heartbeat touches a few pages of its own meanwhile.
  ((growth <= 65536)) || fail "200,000 registrations left $growth bytes"
}

test_small_qps() {
  local traced plain
  traced=$(LD_PRELOAD=$LIBRARY bench_memory qp_ex 4000 16) || fail "it failed"
  plain=$(bench_memory qp_ex 4000 16) || fail "it failed untraced"
  ((traced - plain <= 4096)) || fail "a QP takes $((traced - plain)) bytes"
}

test_crowd() {
  rdmatrace record -o trace --buffer-size $((56 + 4 * $(nproc --all)))M -- standin_case crowd >a.out 2>a.log || fail "it failed"
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  no_gaps
  matches a.out '^QP 0x[0-9a-f]+$'
  has a.log "$(grep ^QP a.out)"
  equal "$(rdmatrace stats --json trace | jq -r '.totals | "\(.send_requests) \(.completions)"')" "24001 24001" \
    "requests and completions"
}

test_generated_job() {
  generate_job job 8 100 overrun || fail "could not generate the job"
  ulimit -n 64
  report job
  findings_are "error confirmed remote.out-of-bounds"
  has report.txt "64 processes on 8 hosts"
  has report.txt "where: rank 32 (host node0004"
  no_gaps
  # With too little room for the workers' results, it reads the traces itself.
  cmp <(ulimit -f 200 && rdmatrace report --json job) report.json || fail "a full disk changed the report"
}

# Above 32,768 QPs `report` drops the connections that cannot matter, which must change nothing.
same_as_whole() { # FAULT
  generate_job job 42 100 "$1" || fail "could not generate the job"
  command time -qo reduced.kib -f %M rdmatrace report --json --all job >report.json
  command time -qo whole.kib -f %M rdmatrace report --json --all --whole job >whole.json
  cmp report.json whole.json || fail "the reduction changed the report"
  rm -r job
}

test_large_job() {
  same_as_whole overrun
  findings_are "error confirmed remote.out-of-bounds"
  (($(<reduced.kib) * 3 < $(<whole.kib) * 2)) || fail "it took $(<reduced.kib) KiB, and $(<whole.kib) KiB whole"
}

test_large_job_with_silent_fault() {
  same_as_whole psn
  equal "$(jq -r '[.findings[].id] | join(" ")' report.json)" pair.psn-mismatch findings
}

test_large_job_with_an_absent_rank() {
  same_as_whole absent
  findings_are "error likely hang.absent-peer"
  equal "$(jq -c '.findings[0].ranks' report.json)" "[168]" "the absent rank"
}
