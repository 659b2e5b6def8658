# shellcheck shell=bash disable=SC2154 # lib/recorder.sh sets $application
# Recordings and logs that go on for weeks.

bytes_in() { du -sb "$1" | cut -f1; }

# One process fails and ends, and another fails early, registers for a long time, and fails again.
test_bounded_recording_keeps_every_finding() {
  start_obeying rdmatrace record -o trace --max-size 4M --
  order c
  rdmatrace record -o trace -- standin_case obey <<<B >/dev/null 2>&1
  order owccb
  stop_obeying
  (($(bytes_in trace) <= 4 << 20)) || fail "the trace has $(bytes_in trace) bytes"
  report trace
  # On a busy machine, the churn can also earn a warning of slow registration.
  equal "$(jq -r '[.findings[] | select(.id != "slow.registration") | "\(.confidence) \(.id)"] | sort | join(", ")' report.json)" \
    "confirmed mr.access-flags, confirmed mr.access-flags, confirmed remote.out-of-bounds" findings
  has_gap 'deleted .* of its oldest set-up and error events, to keep to its size limit'
  rdmatrace stats --json trace >stats.json 2>/dev/null
  equal "$(jq '[.qps[].send_requests] | max' stats.json)" 10000 "the counts"
}

test_bounded_recording_survives_a_kill() {
  start_obeying rdmatrace record -o trace --max-size 4M --
  order occb
  kill -KILL "$application"
  stop_obeying
  report trace
  findings_are "error confirmed remote.out-of-bounds, error confirmed mr.access-flags"
}

last_seen() { rdmatrace report trace 2>/dev/null | sed -En '1s/.* host, ([0-9]+)\.[0-9] s.*/\1/p'; }
was_seen_after() { [[ $(last_seen) -ge $1 ]]; }

test_idle_process_writes_nothing() {
  local before
  start_obeying rdmatrace record -o trace --
  wait_until was_seen_after 4
  before=$(bytes_in trace)
  wait_until was_seen_after 7
  equal "$(bytes_in trace)" "$before" "the trace's size"
  kill -KILL "$application"
  stop_obeying
  report trace
  no_gaps
  was_seen_after 7 || fail "its signs of life are gone"
}

test_forked_children_are_recorded_when_they_need_it() {
  rdmatrace record -o trace -- standin_case fork_three_ways >a.out 2>&1 || fail "the program failed"
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  equal "$(ends)" "exited exited" "processes"
  no_gaps
}

test_live_findings_in_json() {
  RDMATRACE_FORMAT=JSON RDMATRACE_LOG=$PWD/live.json rdmatrace record -o trace -- standin_case obey <<<obbbbb >/dev/null 2>&1
  report trace
  equal "$(jq -r .id live.json | xargs)" "remote.access mr.access-flags mr.access-flags mr.access-flags" "live findings"
  equal "$(jq -c keys_unsorted live.json | uniq)" "$(jq -c '.findings[0] | keys_unsorted' report.json)" keys
  equal "$(jq -sc '.[1] | .values, .evidence' live.json)" "$(jq -c '.findings[1] | .values, .evidence' report.json)" values
  jq -se --argjson now "$(date +%s)" 'all(.time | . > $now - 600 and . < $now + 1)' live.json >/dev/null || fail "wrong times"
}

test_repeats_are_limited_by_place_and_time() {
  local printed='^[-0-9]{10}T[:.0-9]{12}Z rdmatrace: error'
  start_obeying env LD_PRELOAD="$LIBRARY:$BUILD/tests/bin/liblater.so" RDMATRACE_LOG=live.log
  order bbbbb
  equal "$(grep -cE "$printed" live.log)" 3 "findings from one place"
  order B
  equal "$(grep -cE "$printed" live.log)" 4 "findings with another place's"
  touch later
  order b
  equal "$(grep -cE "$printed" live.log)" 5 "findings two hours later"
  has live.log "2 more like this were not shown"
  (($(date +%s) - $(date -d "$(head -c 24 live.log)" +%s) < 600)) || fail "the log's time is wrong"
  stop_obeying
}

test_report_says_when_it_is_out_of_memory() {
  local mib status
  generate_job job 8 1000 none || fail "could not generate the job"
  for mib in 48 96; do
    prlimit --data=$((mib << 20)) rdmatrace report --whole job >a.out 2>&1
    status=$?
    equal $status 2 "exit status with $mib MiB"
    has a.out "rdmatrace: out of memory"
  done
}
