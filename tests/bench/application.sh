# shellcheck shell=bash
# The benchmark's sections on what the traced program pays.

TRACER=$BUILD/lib/librdmatrace.so

# Each line of FILE is "WORKLOAD COST". The lowest counts.
best() { awk -v name="$2" '$1 == name && (!seen++ || $2 < least) { least = $2 } END { print least }' "$1"; }
added() { calculate "($(best "$1.$2" "$3") - $(best "$1.none" "$3")) / ${4:-1}"; } # KIND TOOL WORKLOAD [ITEMS]

count_instructions() { # FILE WORKLOAD LAUNCHER...
  local rounds
  rounds=$("${@:3}" valgrind -q --fair-sched=yes --tool=callgrind --callgrind-out-file=callgrind.out \
    --toggle-collect='timed_batch*' bench_data_path 1 512 0 "$2" | awk 'NR == 1 { print $3 }')
  echo "$2 $(calculate "$(sed -n 's/^summary: //p' callgrind.out) / $rounds")" >>"$1"
}

measure_data_path() {
  local run tool
  local -A preload=([none]='' [stopwatch]=$BUILD/tests/bin/libstopwatch.so [tracer]=$TRACER)
  # Many short runs: where a process's memory happens to lie moves its time by a nanosecond or two.
  for ((run = 0; run < RUNS * 8; run++)); do
    for tool in none stopwatch tracer; do
      # A process's first loop is up to 2 ns slower, untraced above all, so it runs again.
      LD_PRELOAD=${preload[$tool]} bench_data_path 60 4096 0 "${WORKLOADS[@]}" "${WORKLOADS[0]}" >>"ns.$tool" ||
        broken "the workloads failed with $tool"
    done
  done
  against_stopwatch() { row "$1" "$(added ns tracer "$2")" "$(added ns stopwatch "$2")" "${3:-}"; }
  heading "Default level: ns added" tracer stopwatch
  against_stopwatch "signaled send and its completion, 1 QP" send 1/6
  against_stopwatch "receive and its completion" receive 1/6
  against_stopwatch "the same through an SRQ" srq 1/6
  against_stopwatch "ibv_wr_* and an extended CQ" extended 1/6
  against_stopwatch "send over 1,024 QPs, in order" many_qps 1/4
  against_stopwatch "the same, out of order" scattered 1/3
  against_stopwatch "send on a QP and CQ that threads share" shared 1/4
  row "a request of a chain of 16, against a timed send" "$(added ns tracer chain 16)" "$(added ns stopwatch send)" 1/12
  against_stopwatch "16 separate posts, one signaled" run
  against_stopwatch "empty poll" empty 1/16
  for tool in none tracer; do
    count_instructions "counted.$tool" send env LD_PRELOAD="${preload[$tool]}"
    count_instructions "counted.$tool" threads env LD_PRELOAD="${preload[$tool]}"
  done
  heading "Two threads on separate QPs: added to a send" two one
  row ns "$(added ns tracer threads)" "$(added ns tracer send)" 1.25
  row instructions "$(added counted tracer threads 2)" "$(added counted tracer send)" 1.25
}

measure_check() {
  local run
  for ((run = 0; run < RUNS; run++)); do
    bench_data_path 60 4096 0 send receive >>check.none
    RDMATRACE_CHECK=1 LD_PRELOAD=$TRACER bench_data_path 60 4096 0 send receive >>check.tracer 2>check.log ||
      broken "the workloads failed with the checker"
  done
  heading "With --check: ns added" tracer ceiling
  row "write of about 100 bytes, and its completion" "$(added check tracer send)" 1000 1
  row "receive and its completion" "$(added check tracer receive)" 1000 1
}

# Runs COMMAND in a `full` recording, with the tracer, a bare tracepoint or nothing preloaded.
at_full_level() { # TOOL COMMAND...
  local -A preload=([none]='' [bare]=$BUILD/tests/bin/libbare_tracepoint.so [tracer]=$TRACER)
  rm -rf "full-$1"
  # The session daemon gives up on a process that answers slowly, as one under Valgrind can.
  LTTNG_APP_SOCKET_TIMEOUT=120 rdmatrace record -o "full-$1" --level full -- \
    env LD_PRELOAD="${preload[$1]}" "${@:2}" 2>full.log ||
    broken "the full level failed with $1"
}

measure_full_level() {
  local run tool workload kind
  for tool in none bare tracer; do
    for workload in send receive batch; do
      count_instructions instructions.$tool $workload at_full_level $tool
      # The warm-up and the counted batch each begin with wr_id 0, and its completion.
      [[ $tool == none ]] || (($(babeltrace2 full-$tool | grep -cE 'rdmatrace_data.*wr_id = (0x0|0|\[ \[0\] = 0x0),') >= 4)) ||
        broken "$tool recorded too little of $workload, which makes it look cheap"
    done
  done
  for ((run = 0; run < RUNS; run++)); do
    for tool in none bare tracer; do
      at_full_level $tool bench_data_path 60 512 15000 send receive batch >>"ns_full.$tool"
    done
  done
  babeltrace2 full-tracer 2>lost.log | grep -c 'send_wr_batch:.*wr_id = \[ \[0\] = 0x' >/dev/null ||
    broken "babeltrace2 shows no batch"
  [[ ! -s lost.log ]] || broken "LTTng dropped events, which makes them look cheap"
  for kind in instructions ns_full; do
    heading "Full level: ${kind%_full} added, per item" tracer tracepoint
    row "send and its completion" "$(added "$kind" tracer send 2)" "$(added "$kind" bare send 2)" 1.2
    row "receive and its completion" "$(added "$kind" tracer receive 2)" "$(added "$kind" bare receive 2)" 1.2
    row "16 sends in a call, 16 completions in a poll" "$(added "$kind" tracer batch 32)" "$(added "$kind" bare batch 32)" 1/3
  done
}

measure_start_up() {
  local times
  read -ra times < <(bench_start_up $((RUNS * 300)) "$BUILD/tests/bin/bench_empty" "$TRACER" \
    "$BUILD/tests/bin/libempty_preload.so")
  heading "Start-up: µs from spawn to exit" tracer empty
  row "a program that makes no RDMA call" "${times[0]:-}" "${times[1]:-}" 1.2
}

bytes() { echo $(($(LD_PRELOAD=$TRACER bench_memory "$@") - $(bench_memory "$@"))); }

measure_memory() {
  local kind count
  heading "Memory in the application: bytes" tracer limit
  # The tables of objects are fullest at the first count, and have just doubled at the second.
  for count in 12000 12400; do
    for kind in qp qp_ex; do
      row "one of $count, with its first rings: $kind" "$(bytes $kind $count 64)" 4096 1
    done
  done
  row "a QP with 1,000 requests outstanding" "$(bytes filled_qp 50 1000)" 4096
  for kind in pd mr cq srq; do
    row "an object: $kind" "$(bytes $kind 4000)" 4096
  done
  row "growth over 10 million registrations" "$(bytes cycles 10000000)" 65536 1
}

# Sharing the CPU is the worst case: the heartbeat otherwise runs on another.
measure_pauses() {
  local where
  heading "Pauses: the longest, in µs" tracer limit
  for where in apart together; do
    row "pinned data path, 10,000 QPs, heartbeat $where" "$(LD_PRELOAD=$TRACER bench_pause 10000 5 $where)" 300 1
  done
  row "a healthy call, beside a storm of failures" "$(RDMATRACE_LOG=none LD_PRELOAD=$TRACER bench_pause 10000 3 storm)" \
    "$(bench_pause 10000 3 storm)"
}

measure_counts() {
  local counts
  mapfile -t counts < <(made_and_counted counted 200 4096)
  printf '\nCounts: sends, receives, completions and empty polls\n  made     %s\n  counted  %s\n' "${counts[@]}"
  [[ ${counts[0]} == "${counts[1]:-}" ]] || broken "the counts differ"
}
