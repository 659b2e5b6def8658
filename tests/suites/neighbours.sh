# shellcheck shell=bash
# The tracer beside real registration caches, with the checker's hooks beside theirs.
# Devices: rxe
HOSTS=1 CPUS=1

cases() { printf '%s\n' {ucx,libfabric}_cache{,_checked}; }

prepare_guest() { start_system_daemon; }

audited() { recorded env LD_PRELOAD="$LIBRARY:$BUILD/tests/bin/liblock_audit.so" "$@"; }
run_ucx_cache() { UCX_TLS=rc_verbs,ud_verbs audited library_caches ucx; }

# The audit's own munmap would hide the program's from libfabric, so the audit has a run of its own.
run_libfabric_cache() (
  export FI_MR_CACHE_MONITOR=memhooks
  TRACE=audited audited library_caches libfabric >/dev/null && recorded library_caches libfabric
)

# Each buffer is registered twice, so fewer registrations than that show that the cache was in use.
cache_was_used() {
  local buffers registrations
  succeeded
  matches a.out 'lock audit: [1-9][0-9]+ holds'
  report trace
  findings_are ""
  buffers=$(sed -n 's/ buffers$//p' a.out)
  registrations=$(babeltrace2 trace | grep -cE 'rdmatrace:ibv_reg_mr.* length = 65536,.* depth = 0,')
  ((registrations >= buffers && registrations < 2 * buffers)) || fail "$registrations registrations of $buffers buffers"
}
check_ucx_cache() { cache_was_used; }
check_libfabric_cache() { cache_was_used; }

run_ucx_cache_checked() { RDMATRACE_CHECK=1 run_ucx_cache; }
run_libfabric_cache_checked() { RDMATRACE_CHECK=1 run_libfabric_cache; }
saw_pages_go() { matches <(babeltrace2 trace) rdmatrace:pages_gone; }
check_ucx_cache_checked() { cache_was_used && saw_pages_go; }
check_libfabric_cache_checked() { cache_was_used && saw_pages_go; }
