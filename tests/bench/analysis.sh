# shellcheck shell=bash
# The benchmark's sections on the commands that read traces.

# Appends "NAME SECONDS" to times.wall and times.cpu, and the peak of the largest process to times.mib.
timed() { # NAME COMMAND...
  local wall user system kib
  command time -qo time.out -f '%e %U %S %M' "${@:2}" >"$1.out"
  (($? <= 1)) || broken "$2 failed"
  read -r wall user system kib <time.out
  echo "$1 $wall" >>times.wall
  echo "$1 $(calculate "$user + $system")" >>times.cpu
  echo "$1 $(calculate "$kib / 1024")" >>times.mib
}

best_of_runs() { # NAME COMMAND...
  local run
  for ((run = 0; run < RUNS; run++)); do
    timed "$@"
  done
}

two_cpus() { taskset -cp $$ | sed 's/.*: //; s/-/,/g' | cut -d, -f1,2; }

# Times `report` on a job, which it generates and then removes unless asked to keep it.
time_report() { # NAME HOSTS QPS FAULT [keep]
  generate_job "$1" "$2" "$3" "$4" || broken "could not generate the job"
  best_of_runs "$1" prlimit --nofile=1024:1024 taskset -c "$(two_cpus)" rdmatrace report --json "$1"
  local cause="remote.out-of-bounds confirmed"
  [[ $4 != absent ]] || cause="hang.absent-peer likely"
  [[ $(jq -r '.findings[] | "\(.id) \(.confidence) \(.rank)"' "$1.out") == "$cause $(($2 * 4))" ]] ||
    broken "report missed the planted fault"
  [[ ${5:-} ]] || rm -r "$1"
}

measure_scale() {
  time_report large "$HOSTS" 100 overrun keep
  # shellcheck disable=SC2016 # for the inner shell
  best_of_runs dummy bash -c 'for trace in large/*; do babeltrace2 -o dummy "$trace" || exit 2; done'
  generate_job good "$HOSTS" 100 none || broken "could not generate the job"
  timed diff rdmatrace diff good large
  grep -q '^finding: remote.out-of-bounds' diff.out || broken "diff missed the planted fault"
  rm -r good large
  RUNS=1 time_report killed "$HOSTS" 100 killed
  RUNS=1 time_report absent "$HOSTS" 100 absent
  heading "report on $HOSTS hosts, 8 ranks each, 100 QPs a rank" report dummy
  row "seconds, on 2 CPUs with 1,024 descriptors" "$(best times.wall large)" "$(best times.wall dummy)" 1
  row "CPU seconds" "$(best times.cpu large)" "$(best times.cpu dummy)"
  row "seconds, when all wait for one absent rank" "$(best times.wall absent)" "$(best times.wall dummy)" 1
  row "seconds for diff, which reads two such jobs" "$(best times.wall diff)" "$(best times.wall dummy)"
  heading "Its memory: MiB" report limit
  row "one rank fails" "$(best times.mib large)" 1024 1
  row "one fails, and all the others are killed" "$(best times.mib killed)" 1024 1
  row "all wait for one absent rank" "$(best times.mib absent)" 1024 1
  row "diff" "$(best times.mib diff)" 1024 1
}

record_traffic() { # NAME BATCHES; each is 1,024 events
  rdmatrace record -o "$1" --level full -- bench_data_path "$2" 512 5000 send >/dev/null 2>"$1.log" ||
    broken "could not record $1"
}

# Of all its processes. The times of so short a run differ by more than what is looked for.
report_instructions() { # TRACE
  valgrind --tool=callgrind --trace-children=yes --callgrind-out-file=/dev/null rdmatrace report "$1" 2>&1 |
    awk '/Collected/ { sum += $NF } END { if (sum) print sum / 1e6 }'
}

time_views() { # TRACE
  local view
  for view in show stats export; do
    timed "$view-$1" rdmatrace $view "$1"
    rm "$view-$1.out"
  done
}

view_rows() { # FILE [TARGET]
  local view
  for view in show stats export; do
    row "$view, full-level traffic" "$(best "$1" $view-heavy)" "$(best "$1" $view-light)" "${2:-}"
    row "$view, hosts" "$(best "$1" $view-tenth)" "$(best "$1" $view-hundredth)" "${2:-}"
  done
}

measure_growth() {
  local trace
  [[ -e large.out ]] || time_report large "$HOSTS" 100 overrun
  time_report tenth $(((HOSTS + 9) / 10)) 100 overrun keep
  generate_job hundredth $(((HOSTS + 99) / 100)) 100 overrun || broken "could not generate the job"
  time_report few_events 32 100 overrun
  time_report many_events 32 1000 overrun
  record_traffic light 50
  record_traffic heavy 500
  for trace in light heavy hundredth tenth; do
    time_views $trace
  done
  heading "Growth: CPU seconds" "10 times" once
  row "report, hosts" "$(best times.cpu large)" "$(best times.cpu tenth)" 12
  row "report, set-up events" "$(best times.cpu many_events)" "$(best times.cpu few_events)" 12
  view_rows times.cpu 12
  heading "Growth: millions of instructions" "10 times" once
  row "report, full-level traffic" "$(report_instructions heavy)" "$(report_instructions light)" 1.01
  heading "Growth: MiB" "10 times" once
  view_rows times.mib
}

history_trace() { # NAME CASE COUNT
  rdmatrace record -o "$1" --buffer-size 512M -- standin_case "$2" "$3" >/dev/null 2>&1 || broken "could not record $1"
  best_of_runs "$1" rdmatrace report "$1"
  rm -r "$1"
}

fork_microseconds() { "$@" standin_case fork_and_exec 500 2>/dev/null | head -n 1; }

measure_history() {
  local kind before
  heading "report on one process: CPU seconds" 80,000 8,000
  for kind in flushed_qps failed_qps failed_calls; do
    history_trace $kind-few $kind 8000
    history_trace $kind $kind 80000
    row "${kind/_/ }" "$(best times.cpu $kind)" "$(best times.cpu $kind-few)" 12
  done
  RUNS=1 history_trace regions destroyed_regions 2000000
  heading "Long runs" measured limit
  row "80,000 flushed QPs: seconds" "$(best times.wall flushed_qps)" 10 1
  row "2,000,000 destroyed regions: MiB" "$(best times.mib regions)" 100 1
  sleep 70 | rdmatrace record -o idle -- standin_case obey >/dev/null 2>&1 &
  sleep 8
  before=$(du -sb idle | cut -f1)
  sleep 60
  row "an idle process: kB an hour" $((($(du -sb idle | cut -f1) - before) * 60 / 1000)) 1000 1
  wait
  heading "fork and exec: microseconds" recorded untraced
  row "a child" "$(fork_microseconds rdmatrace record -o forks --)" "$(fork_microseconds env)" 2
}

explain_a_million() { # WHAT EVERY; one line in EVERY is an error
  awk -v every="$2" 'BEGIN { for (i = 1; i <= 1000000; i++)
    if (i % every) printf "gpu-%d:41:97 [3] NCCL INFO Channel %02d/0 : 3[3] -> 11[3] [send] via NET/IB/3/GDRDMA, step %d\n", i % 512, i % 16, i
    else printf "gpu-%d:41:97 [3] net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 192.0.2.9<%d> with status=12 opcode=0 len=0 vendor err 129 (Recv)\n", i % 509, i % 60000
  }' >job.log
  /usr/bin/time -f '%e %M' -o time.txt rdmatrace explain job.log >explained.txt
  grep -q 'name the peer 192.0.2.9' explained.txt || broken "explain missed the peer"
  row "$1: seconds" "$(cut -d' ' -f1 time.txt)" 5 1
  row "$1: MiB" "$(calculate "$(cut -d' ' -f2 time.txt) / 1024")" 32 1
}

measure_logs() {
  heading "explain, on a log of a million lines" measured limit
  explain_a_million "one in 100 is an error" 100
  explain_a_million "all are errors" 1
}
