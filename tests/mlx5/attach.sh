# shellcheck shell=bash disable=SC2154 # start_ring sets $ranks
# Jobs that were started with the preload alone, and are asked once they hang.

attach_reports() { # ID
  rm -rf trace
  rdmatrace attach --for 1 -o trace 2>attach.log && reports "$1"
}

test_attach_to_a_hung_collective() {
  hosts 8
  LATE_RANK=6 LATE_HOW=sleep start_ring preloaded 8 0
  wait_until attach_reports hang.absent-peer
  is_absent 6 asleep
  has attach.log "recorded 8 processes"
  has report.txt 'which waits for rank 6'
  attach_reports hang.absent-peer || fail "another attach gave another verdict"
  signal_ranks TERM
  wait "${ranks[@]}"
}

test_attach_to_a_healthy_job() {
  hosts 3
  start_ring preloaded 3 0
  rdmatrace attach --for 2 -o trace 2>attach.log || fail "attach failed"
  report trace
  findings_are ""
  equal "$(jq -c '[.processes[].end]' report.json)" '["running","running","running"]' ends
  [[ ! -e rank0.status ]] || fail "the job has ended"
  signal_ranks TERM
  wait "${ranks[@]}"
}
