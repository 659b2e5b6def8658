# shellcheck shell=bash
# The tracer neither hangs nor holds up a program that hooks libc, pins itself or checks itself.

# A hung tracer blocks SIGTERM.
or_killed() { timeout -s KILL 60 "$@"; }

test_hooked_free() {
  local mode
  for mode in preloaded recorded; do
    "$mode" timeout -s KILL 25 registration_cache >a.out 2>a.log
    equal "$(cat a.out)" "done" "output when $mode"
  done
}

test_nothing_hookable_runs_under_the_lock() {
  local preloads=$LIBRARY:$BUILD/tests/bin/liblock_audit.so
  # shellcheck disable=SC2016 # for the inner shell
  local cases='for name in overrun regions threads forks xrc crowd; do
    LD_PRELOAD=$0 standin_case $name 2>$name.err >/dev/null; done
    LD_PRELOAD=$0 registration_cache 2>cache.err'
  export RDMATRACE_MUTE='post.*' LANG=C.UTF-8
  or_killed bash -c "$cases" "$preloads" >a.out
  equal "$(cat a.out; grep -h 'was called' ./*.err)" "done" "preloaded"
  or_killed rdmatrace record -o trace --level full -- bash -c "$cases" "$preloads" >a.out 2>a.log
  equal "$(cat a.out; grep -h 'was called' ./*.err)" "done" "recorded"
  equal "$(grep -LE 'lock audit: [1-9][0-9]+ holds' ./*.err)" "" "cases that the audit did not see"
}

# The engine always runs under the lock, so none of its rules may need more of libc than this.
test_engine_uses_nothing_hookable() {
  local allowed='^(rt_|_GLOBAL_OFFSET_TABLE_|__stack_chk_fail$|(__)?(str[a-z]+|strerrordesc_np|stpcpy|mem[a-z]+|v?snprintf)(_chk)?$|basename$|inet_(pton|ntop)$|(malloc|calloc|reallocarray|free)$)'
  find "$BUILD"/{diagnosis/CMakeFiles/engine.dir,adapters} -name '*.o' -exec nm -uj {} + | sort -u >used.txt
  has used.txt rt_format
  equal "$(grep -vE "$allowed" used.txt; grep -E '^str(error(_[lr])?|signal|ndup|ftime|coll)$' used.txt)" "" "other functions"
  # Its own allocator would be given these functions' blocks to free.
  lacks <(nm -Duj "$LIBRARY") '^(__)?(malloc|calloc|realloc|reallocarray|aligned_alloc|posix_memalign|free|strn?dup|v?asprintf|getline|getdelim|scandir|open_memstream)(_chk)?(@|$)'
}

test_context_hooked_by_another() {
  unchanged hooked_by_another
  found_overrun
  equal "$(snapshot_total trace qp_snapshot send_posted)" 4 "requests"
}

test_full_stderr() {
  unchanged full_stderr
  findings_are "error confirmed remote.out-of-bounds"
  preloaded standin_case full_stderr drained >a.out
  has a.out "[remote.access]"
}

test_heartbeat_leaves_a_pinned_cpu() {
  preloaded standin_case pinned >a.out 2>&1
  equal "$(cat a.out)" "done" output
}

test_starved_heartbeat_is_a_gap() {
  recorded standin_case starved >a.out 2>a.log || fail "it failed"
  report trace
  findings_are ""
  matches <(jq -r '.gaps[]' report.json) "tracer's thread no CPU"
}

test_valgrind_finds_no_leak() {
  local mode
  for mode in limited preloaded recorded; do
    LTTNG_APP_SOCKET_TIMEOUT=120 "$mode" valgrind -q --leak-check=full --error-exitcode=9 standin_case tidy >a.out 2>a.log
    equal $? 0 "status when $mode"
  done
  report trace
  equal "$(snapshot_total trace qp_snapshot send_completed)" 1 "completions"
}

test_thread_sanitizer() {
  cc -g -fsanitize=thread -D_GNU_SOURCE "$TESTS"/host/{main,rig,process_cases}.c "$STANDIN"/libibverbs.so.1 \
    -o sanitized >a.out 2>&1 || fail "it did not build"
  # Some kernels place mappings where the sanitizer does not expect them.
  printf '#!/bin/sh\nexec setarch -R ./sanitized "$@"\n' >standin_case
  chmod +x standin_case
  PATH=$PWD:$PATH unchanged threads
  has limited.out "status 0"
  found_overrun
  lacks <(cat ./*.log) ThreadSanitizer
}
