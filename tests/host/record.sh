# shellcheck shell=bash
# shellcheck disable=SC2154 # start_obeying sets $recorder and $application
# The recorder, when its job ends badly. Cases that need root are in suites/recording.sh.
OVERRUN="error confirmed remote.out-of-bounds"

test_record_survives_a_crash() {
  mark_processes
  echo -n rros | rdmatrace record -o trace -- standin_case obey >a.out 2>a.log
  equal $? 139 status
  nothing_left trace
  equal "$(registrations trace)" 2 registrations
  report trace
  equal "$(ends)" signaled11 end
  has report.txt remote.out-of-bounds
  no_gaps
}

test_record_recovers_a_jammed_buffer() {
  mark_processes
  rdmatrace record -o trace -- standin_case jam 2000 >a.out 2>a.log || fail "record failed"
  has a.log "jammed 1 buffer"
  nothing_left trace
  equal "$(registrations trace)" 2001 registrations
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  equal "$(jq '.gaps | length' report.json)" 1 gaps
  has_gap "the others there were recovered"

  # Now the survivor writes more than the jammed buffer holds.
  rdmatrace record -o small --buffer-size 1M -- standin_case jam 20000 >a.out 2>a.log || fail "record failed"
  nothing_left small
  (($(registrations small) > 100)) || fail "the buffer was not recovered"
  report small
  has_gap "1 buffer full, so any later events on that CPU are lost"
}

kill_once() { # SEED
  local level=errors writes=0 pid returned recorder
  RANDOM=$1
  (($1 % 2)) || level=full writes=20
  mark_processes
  rm -rf trace started
  mkfifo started
  timeout -s KILL 60 rdmatrace record -o trace --level $level --buffer-size 48M -- standin_case busy $writes >started 2>a.log &
  recorder=$!
  read -r pid <started
  sleep "$(printf 0.%04d $((RANDOM % 100)))"
  kill -KILL "$pid"
  wait $recorder 2>/dev/null
  equal $? 137 "status in run $1"
  nothing_left trace
  rdmatrace report --json trace >report.json || (($? == 1)) || fail "run $1 is unreadable"
  # A kill before a new packet's header is written loses that packet, with the event that says how
  # the process ended.
  if grep -q "could not be recovered" report.json; then
    echo unrecovered
  else
    equal "$(ends)" signaled9 "end in run $1"
  fi
  returned=$(($(od -An -tu8 progress)))
  # A run that outlasted its buffers says so, and proves nothing about the kill.
  if grep -q "buffers were full" report.json; then
    echo overflowed
  else
    (($(registrations trace) >= returned)) || fail "run $1 lacks some of its $returned registrations"
    ! grep -q "jammed" report.json || echo jammed
  fi
}

test_record_survives_100_random_kills() {
  local half seed pids=()
  for half in 0 50; do
    mkdir $half
    (cd $half && for seed in {1..50}; do kill_once $((half + seed)); done) >$half.out &
    pids+=($!)
  done
  for half in 0 1; do wait "${pids[half]}" || { wait; fail "a run failed"; }; done
  sort ./*.out | uniq -c
  grep -q jammed ./*.out || fail "no kill came in mid-event"
  (($(cat ./*.out | grep -c unrecovered) <= 3)) || fail "many runs lost what followed the kill"
}

has_on_disk() { grep -qF "$2" <(rdmatrace report "$1" 2>&1); }

test_record_survives_the_kill_of_everything() {
  mark_processes
  start_obeying rdmatrace record -o trace --level full --
  order rro
  wait_until has_on_disk trace remote.out-of-bounds || fail "nothing reached the disk"
  # With the consumer stopped, these can only come from the buffers.
  signal_marked STOP ^lttng-consumer
  order rrrw || fail "the program ended"
  signal_marked STOP
  signal_marked KILL
  wait_until no_marked_process
  equal "$(registrations trace)" 2 "registrations before recover"
  report trace
  has report.txt remote.out-of-bounds
  has_gap "was killed, so .*rdmatrace recover"
  [[ -d $(scratch_of trace | head -n 1) ]] || fail "the buffers are gone"

  rdmatrace recover trace 2>a.log || fail "recover failed"
  has a.log "has been recovered"
  nothing_left trace
  equal "$(registrations trace)" 5 "registrations after recover"
  equal "$(babeltrace2 trace | grep -c rdmatrace_data:send_wr:)" 10001 requests
  report trace
  equal "$(jq '.gaps | length' report.json)" 1 gaps
  rdmatrace recover trace 2>a.log || fail "a second recover failed"
  has a.log "nothing to recover"
}

# The time of the newest event on disk, in nanoseconds of the wall clock.
newest_on_disk() { babeltrace2 --clock-seconds "$1" 2>babeltrace.log | sed -nE '$ s/^\[([0-9]+)\.([0-9]+)\].*/\1\2/p'; }

# A busy machine can hold up LTTng's consumer for any time, so one try in several must do.
test_kill_of_everything_costs_under_half_a_second() {
  local try killed_at newest lost
  for try in {1..10}; do
    mark_processes
    start_obeying rdmatrace record -o "$try" --
    killed_at=$((${EPOCHREALTIME/./} + 1200000))
    while ((${EPOCHREALTIME/./} < killed_at)); do order r && sleep 0.02; done
    signal_marked STOP
    signal_marked KILL
    wait_until no_marked_process
    newest=$(newest_on_disk "$try")
    lost=$(((killed_at * 1000 - ${newest:-0}) / 1000000))
    rdmatrace recover "$try" 2>a.log || fail "recover failed"
    ((lost > 500)) || return 0
  done
  fail "the last try lost $lost ms"
}

test_record_outlives_its_keeper_and_daemons() {
  local victim
  for victim in rdmatrace-keep lttng-sessiond lttng-consumerd; do
    mark_processes
    start_obeying rdmatrace record -o $victim --
    order rro
    wait_until has_on_disk $victim remote.out-of-bounds || fail "nothing reached the disk"
    signal_marked KILL $victim
    order r || fail "the program died with $victim"
    stop_obeying || fail "record failed without $victim"
    wait_until no_marked_process
    nothing_left $victim
    report $victim
    has report.txt remote.out-of-bounds
    if [[ $victim == lttng-consumerd ]]; then
      equal "$(registrations $victim)" 3 "registrations, with the one that only a buffer held"
    else
      has_gap "was killed|daemon on host .* died"
    fi
  done
}

test_record_outlasts_a_schedulers_warning() {
  mark_processes
  start_obeying rdmatrace record -o trace --
  order ro
  wait_until has_on_disk trace remote.out-of-bounds || fail "nothing reached the disk"
  signal_marked TERM
  stop_obeying
  equal $? 143 status
  wait_until no_marked_process
  nothing_left trace
  report trace
  has report.txt remote.out-of-bounds
}

test_killing_record_kills_its_command() {
  mark_processes
  start_obeying rdmatrace record -o trace --
  order o
  kill -KILL "$recorder"
  wait_until no_marked_process || fail "something lived on"
  nothing_left trace
  report trace
  has report.txt remote.out-of-bounds
}

test_recover_trusts_no_path_in_a_trace() {
  mark_processes
  rdmatrace record -o trace -- true 2>a.log
  mkdir -p rdmatrace-others/work empty
  sed -Ei "s|^finished=.*|finished=0|; s|^(buffers\|home)=.*|\1=/proc/self/cwd/rdmatrace-others|" trace/*/rdmatrace-recording
  cp -r trace elsewhere
  rdmatrace recover trace 2>a.log || fail "recover failed"
  has a.log "buffers are gone"
  [[ -d rdmatrace-others/work ]] || fail "a stranger's folder was deleted"
  sed -Ei "s/^(host|boot_id)=.*/\1=node7/" elsewhere/*/rdmatrace-recording
  rdmatrace recover elsewhere 2>a.log || fail "another host's trace is no failure"
  has a.log "its buffers are on host node7"
  refused "nothing in empty was made by" recover empty
  refused "needs the folder" recover
}

test_report_reads_a_running_job() {
  mark_processes
  start_obeying rdmatrace record -o trace --level full --
  order wo
  wait_until has_on_disk trace remote.out-of-bounds || fail "nothing reached the disk"
  report trace
  findings_are "$OVERRUN"
  equal "$(ends)" running end
  has_gap "still recording"
  equal "$(stat -c %a "$(scratch_of trace | head -n 1)")" 700 "mode of the buffers"
  rdmatrace recover trace 2>recover.log
  has recover.log "still being written"
  stop_obeying
  report trace
  equal "$(ends)" exited end
  no_gaps
}

test_record_tells_the_living_from_the_vanished() {
  local orders
  mkfifo orders answers
  exec {orders}<>orders
  rdmatrace record -o living -- bash -c "standin_case obey <orders >answers $orders>&- & read -r <answers" 2>a.log
  exec {orders}>&-
  report living
  equal "$(ends)" unknown "end of a process that lives on"
  has_gap "the command that started .* ended first"
  rdmatrace record -o gone -- bash -c 'sleep 2 & standin_case overrun _exit; true' >a.out 2>a.log
  report gone
  equal "$(ends)" vanished "end of one that is gone"
}

test_record_prints_the_report() {
  rdmatrace record -o trace -- standin_case repeats >a.out 2>a.log
  rdmatrace record -o trace --report -- bash -c 'standin_case overrun; exit 4' >a.out 2>a.log
  equal $? 4 status
  equal "$(cat a.out)" "done" "the command's output"
  matches a.log "^1 process on 1 host.*1 root cause"
  has a.log "[remote.out-of-bounds]"
  report trace
  equal "$(jq '.processes | length' report.json)" 2 "processes, with the earlier trace's"
}

test_record_keeps_the_commands_surroundings() {
  local folder
  folder="$(printf 'a long name with spaces/%.0s' {1..40})trace"
  mkdir -m 555 home
  HOME=$PWD/home LD_PRELOAD=libm.so.6 rdmatrace record -o "$folder" -- \
    bash -c 'printenv LD_PRELOAD; ls /proc/self/fd | wc -l; grep -E "^Sig(Blk|Ign)" /proc/self/status; standin_case overrun' >a.out 2>a.log
  equal "$(head -n 1 a.out)" "libm.so.6:$LIBRARY" LD_PRELOAD
  equal "$(sed -n 2,4p a.out)" "$(bash -c 'ls /proc/self/fd | wc -l; grep -E "^Sig(Blk|Ign)" /proc/self/status; :')" "descriptors and signals"
  equal "$(ls -A home)" "" "files in the home folder"
  equal "$(find "$folder" -perm /077)" "" "files that others may read"
  report "$folder"
  findings_are "$OVERRUN"

  script -qec "rdmatrace record -o terminal -- bash -c 'test -t 0 -a -t 1 && read -r line </dev/tty && echo got \$line'" /dev/null <<<typed >a.out
  has a.out "got typed"
  rdmatrace record -o closed -- bash -c '[[ ! -e /proc/$$/fd/0 ]]' <&- 2>&- || fail "a closed input was opened"
}

is_stopped() { grep -q '^State:.T' "/proc/$1/status"; }

test_record_follows_job_control() {
  set -m
  start_obeying rdmatrace record -o trace --
  set +m
  kill -TSTP "$recorder"
  wait_until is_stopped "$application" || fail "the command did not stop"
  wait_until is_stopped "$recorder" || fail "record did not stop"
  kill -CONT "$recorder"
  order r || fail "the command did not go on"
  kill -RTMIN+3 "$recorder"
  wait_until grep -q "Next:" a.log
  report trace
  equal "$(ends)" "signaled$(kill -l RTMIN+3)" end
}

# Rank 0 starts the keeper, and leaves first.
test_16_ranks_share_one_keeper() {
  local rank first
  mark_processes
  mkfifo first rest
  exec {first}<>first {rest}<>rest
  for rank in {0..15}; do
    RANK=$rank rdmatrace record -o trace -- \
      bash -c "touch up.$rank; read -r <$( ((rank)) && echo rest || echo first); exec standin_case healthy" >>a.out 2>&1 &
    ((rank)) || recorder=$!
  done
  for rank in {0..15}; do wait_until test -e "up.$rank"; done
  equal "$(marked_processes rdmatrace-keep | wc -l)" 1 keepers
  equal "$(marked_processes lttng-sessiond | wc -l)" 1 daemons
  echo >&"$first"
  wait "$recorder"
  printf '\n%.0s' {1..15} >&"$rest"
  wait
  nothing_left trace
  equal "$(find trace -name metadata | wc -l)" 1 sessions
  report trace
  equal "$(jq -c '[.processes[].rank] | sort == [range(16)]' report.json)" true "all ranks"
  no_gaps
}

test_unrelated_commands_get_their_own_folders() {
  rdmatrace record -- true 2>a.log &
  rdmatrace record -- true 2>b.log
  wait
  equal "$(find . -maxdepth 1 -name 'rdmatrace-*' | wc -l)" 2 folders
}

# The consumer is stopped, so the program would hang here if a full buffer could block it.
test_flood_costs_only_traffic() {
  local kept lost
  mark_processes
  start_obeying rdmatrace record -o trace --level full --buffer-size 2M --
  signal_marked STOP ^lttng-consumer
  order wrwrwrwrwo || fail "the program was blocked"
  signal_marked CONT ^lttng-consumer
  stop_obeying
  equal "$(registrations trace)" 4 registrations
  report trace
  findings_are "$OVERRUN"
  equal "$(jq '.gaps | length' report.json)" 1 gaps
  lost=$(jq -r '.gaps[0] | capture("lost (?<count>[0-9]+) traffic events").count' report.json)
  kept=$(babeltrace2 trace 2>/dev/null | grep -c rdmatrace_data:)
  equal $((kept + lost)) 100002 "requests and completions, kept or counted"
}

ends_on_disk_with() { grep -q "rdmatrace_data:wc:.*wr_id = $(printf 0x%X "$1")," <(babeltrace2 trace 2>/dev/null); }

test_max_size_keeps_the_newest() {
  local round bytes limit=$((2 << 20))
  start_obeying rdmatrace record -o trace --level full --max-size 2M --
  for round in 1 2 3; do order w; done
  order ro
  stop_obeying
  bytes=$(find trace -name 'traffic_*' -printf '%s\n' | awk '{ sum += $1 } END { print sum }')
  ((bytes <= limit && bytes > 0)) || fail "$bytes bytes of traffic"
  ends_on_disk_with $((round * 10000 - 1)) || fail "the newest completion is missing"
  report trace
  findings_are "$OVERRUN"
  has_gap "deleted its oldest .* --max-size"
  refused "--max-size 12X is not a size" record --max-size 12X -- true
  refused "--max-size -1 is not a size" record --max-size -1 -- true
  refused "below the least size" record --buffer-size 100 -- true
}

# So few descriptors allow one set of buffers, which a program on the last CPU must then share.
test_cpus_share_buffers() {
  ulimit -Sn 64
  rdmatrace record -o trace --level full -- taskset -c "$(last_cpu)" standin_case flood 1000 >a.out 2>a.log
  equal "$(find trace -name '*_[1-9]*')" "" "files of other CPUs"
  equal "$(registrations trace)" 100 registrations
  report trace
  findings_are "$OVERRUN"
  no_gaps
}

test_record_without_a_daemon_to_run() {
  mkdir broken
  printf '#!/bin/sh\necho no luck >&2\n' >broken/lttng-sessiond
  chmod +x broken/lttng-sessiond
  PATH=$BUILD/bin:$BUILD/tests/bin rdmatrace record -o trace -- standin_case overrun >a.out 2>a.log || fail "the program was stopped"
  has a.log "lttng-sessiond was not found; install lttng-tools"
  has a.log "[remote.access]"
  PATH=$PWD/broken:$PATH rdmatrace record -o trace -- standin_case overrun >a.out 2>a.log || fail "the program was stopped"
  has a.log "lttng-sessiond did not start: no luck"
  equal "$(ls -A trace)" "" "files in the folder"
}
