# shellcheck shell=bash
# shellcheck disable=SC2154 # start_ring sets $ranks
# Hangs in which no call fails, and healthy waits that look like them. Most of a test's time is a
# wait, so the jobs of one test run side by side, each on adapters of its own.

# Runs each command, which is one string, in the background with a fabric and a folder of its own.
side_by_side() { # COMMAND...
  local command pids=() pid
  for command; do
    (
      step "$(tr -c 'a-z0-9_\n' - <<<"$command")"
      unset test_folder
      start_fabric
      eval "$command"
    ) &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || exit; done
}

pair_waits() { # CASE FINDING [-fixed]
  hosts 2
  keep server recorded 1 wait_case "$1" "server${3:-}" &
  keep client recorded 2 wait_case "$1" "client${3:-}"
  wait $!
  lacks server.out 'wait_case:'
  lacks client.out 'wait_case:'
  report trace
  findings_are "$2"
  if [[ $2 ]]; then has_value host=node1; else no_alarm server.out client.out; fi
}

test_hangs_on_the_receiving_side() {
  side_by_side 'pair_waits not_armed_again "error likely hang.cq-not-armed"' \
    'pair_waits overrun "error likely cq.overrun"' \
    'pair_waits no_answer "error likely hang.absent-peer"' \
    'pair_waits '{not_armed_again,overrun,no_answer}' "" -fixed'
}

test_idle_servers_are_silent() {
  side_by_side 'pair_waits '{idle_server_and_client,both_poll_between_requests,server_outlives_its_client,ctrl_c}' ""'
}

signal_ranks() { # SIGNAL [RANK]
  local note
  for note in running-${2:-*}.note; do kill "-$1" "$(<"$note")"; done
}

reports() { [[ $(rdmatrace report --json trace 2>/dev/null) == *\""$1"\"* ]]; }

is_absent() { # RANK DOING
  report trace
  findings_are "error likely hang.absent-peer"
  equal "$(jq -c '.findings[0] | [.rank, .ranks]' report.json)" "[$1,[$1]]" "the absent rank"
  has_value "doing=$2"
}

aborted_by_the_watchdog() { # SIZE RANK HOW DOING
  hosts "$1"
  LATE_RANK=$2 LATE_HOW=$3 NCCL_IB_TIMEOUT=14 start_ring recorded "$1" 0 4
  wait "${ranks[@]}"
  is_absent "$2" "$4"
  has report.txt 'was killed by SIGABRT'
}

test_absent_rank_after_the_watchdog() {
  aborted_by_the_watchdog 8 3 sleep asleep
  has report.txt 'rank 4, which waits for rank 3'
  rdmatrace report --html report.html trace 2>/dev/null
  matches report.html "Who waits for whom.*'waiter'><b>rank 5 .*'waiter'><b>rank 4 .*'culprit'><b>rank 3 "
}

test_absent_rank_without_a_trace() {
  hosts 6
  UNTRACED_RANK=2 LATE_RANK=2 LATE_HOW=sleep start_ring recorded 6 0 3
  wait "${ranks[@]}"
  report trace
  findings_are "error possible hang.no-progress"
  matches report.txt 'no trace of rank 2'
}

test_absent_rank_that_computes() { aborted_by_the_watchdog 8 0 compute running; }
test_absent_rank_that_comes_too_late() { aborted_by_the_watchdog 8 7 wake asleep; }

test_absent_rank_while_running_and_after_a_kill() {
  hosts 8
  LATE_RANK=5 LATE_HOW=sleep start_ring recorded 8 0
  wait_until reports hang.absent-peer
  is_absent 5 asleep
  signal_ranks TERM
  wait "${ranks[@]}"
  is_absent 5 asleep
}

stopped_rank() {
  hosts 4
  LATE_RANK=2 LATE_HOW=stop start_ring recorded 4 0
  wait_until reports hang.absent-peer
  signal_ranks KILL
  wait "${ranks[@]}"
  is_absent 2 stopped
}

deadlock() {
  hosts 2
  fabric 1 mlx5_1 add
  fabric 2 mlx5_1 add
  LATE_RANK=1 LATE_HOW=reorder start_ring recorded 2 0 4
  wait "${ranks[@]}"
  report trace
  findings_are "error likely hang.deadlock"
  equal "$(jq -c '.findings[0].ranks' report.json)" '[0,1]' "the cycle"
}

test_stopped_rank_and_deadlock() { side_by_side stopped_rank deadlock; }

checkpoint() {
  hosts 4
  LATE_RANK=1 LATE_HOW=checkpoint start_ring recorded 4 5
  wait "${ranks[@]}"
  all_is_well rank{0..3}
}

all_compute_and_are_cancelled() {
  hosts 2
  LATE_RANK=all LATE_HOW=compute start_ring recorded 2 0
  sleep 5 # the length of the computation
  signal_ranks TERM
  wait "${ranks[@]}"
  report trace
  findings_are ""
}

# The adapter's delay leaves a request outstanding when the job is stopped.
suspended_and_resumed() {
  hosts 2
  RDMATRACE_STALL=3 start_ring recorded 2 0
  fabric 1 mlx5_0 delay 600
  sleep 1
  signal_ranks STOP
  sleep 5 # the length of the suspension
  signal_ranks CONT
  sleep 1
  signal_ranks TERM
  wait "${ranks[@]}"
  no_alarm rank?.out
  report trace
  findings_are ""
  matches <(babeltrace2 trace) 'rdmatrace:activity:.*"stopped"'
}

test_long_waits_that_are_no_hangs() { side_by_side checkpoint all_compute_and_are_cancelled suspended_and_resumed; }

# UCX polls without verbs, so only the ranks' use of a CPU tells who waits.
test_absent_mpi_rank_on_the_direct_path() {
  hosts 3
  use_ucx rc devx
  mpi_job recorded mpi_hang 1 5
  report trace
  findings_are "error possible hang.absent-peer"
  has_value rank=1
}
