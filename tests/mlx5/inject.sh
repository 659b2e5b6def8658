# shellcheck shell=bash disable=SC2154 # start_ring sets $ranks
# RDMATRACE_INJECT.

# A way to run a program, which injects FAULT on host 2.
client_injected() { # HOST COMMAND...
  if (($1 == 2)); then
    untraced 2 rdmatrace record -o trace --inject "$FAULT" -- "${@:2}"
  else
    recorded "$@"
  fi
}

perftest_takes() { # FAULT MESSAGE
  hosts 2
  FAULT=$1 stock_pair client_injected ib_write_bw -n 200
  [[ $(<client.status) != 0 ]] || fail "perftest succeeded"
  matches client.out "$2"
  equal "$(grep -c "^rdmatrace: injecting $1" client.out)" 1 announcements
  report trace
  findings_are "error confirmed injected"
  has_values host=node2 "fault=$1"
}

test_injection_in_perftest() {
  side_by_side "perftest_takes ibv_reg_mr:error=ENOMEM \"Couldn't allocate MR\"" \
    "perftest_takes ibv_modify_qp:error=22:when=2 'Failed to modify QP .* to RTR'" \
    "perftest_takes ibv_post_send:error=EINVAL:when=50 \"Couldn't post send\"" \
    "perftest_takes ibv_poll_cq:error=EIO 'poll CQ failed -5'" \
    "perftest_takes completion:status=RETRY_EXC_ERR 'Failed status 12'"
}

test_injected_completion_breaks_the_qp() {
  hosts 1
  RDMATRACE_INJECT=completion:status=10:when=2 keep a recorded 1 inject_case completions
  equal "$(grep '^status' a.out | xargs)" "status 0 status 10 status 5 status 5 status 5 status 5" statuses
  has a.out "state 6"
  report trace
  findings_are "error confirmed injected"
  has_value flushed_requests=4
}

test_injection_counts_and_conventions() {
  hosts 1
  RDMATRACE_INJECT=' ibv_reg_mr:error=EFAULT:when=3+2, ibv_query_gid:error=eio, ibv_query_qp:error=EPERM,
    ibv_post_recv:error=ENOMEM:when=1, ibv_alloc_pd:error=ENOMEM:rank=1, ibv_dealloc_pd:delay=0.2s' \
    RANK=0 WORLD_SIZE=2 keep a recorded 1 inject_case calls
  has a.out 'ibv_reg_mr 0 14 0 14 0'
  has a.out 'ibv_query_gid -1 5'
  has a.out 'ibv_query_qp 1'
  has a.out 'ibv_post_recv 12 bad_wr 1'
  lacks a.out 'injecting ibv_alloc_pd'
  report trace
  equal "$(jq -c '[.findings[].id] | unique' report.json)" '["injected"]' ids
  equal "$(rdmatrace show --json --call ibv_dealloc_pd trace | jq 'select(.type == "call").duration_ns >= 2e8')" true "the delay"
}

test_a_job_folds_under_its_injected_fault() {
  hosts 3
  RDMATRACE_INJECT=completion:status=RETRY_EXC_ERR:when=40:rank=1 NCCL_IB_TIMEOUT=14 start_ring recorded 3 0 3
  wait "${ranks[@]}"
  report trace
  findings_are "error confirmed injected"
  has_value rank=1
}

test_bad_injections_are_refused() {
  local fault
  hosts 1
  for fault in ibv_reg_mr ibv_regmr:error=ENOMEM ibv_reg_mr:error=ENOMEN ibv_reg_mr:error=0 ibv_reg_mr:delay=5 completion:error=EIO \
    completion:status=0 ibv_reg_mr:error=EIO:when=0 ibv_reg_mr:error=EIO:when=1+x ibv_reg_mr:error=EIO:rank=-1 rdma_destroy_qp:error=EIO; do
    keep a rdmatrace record -o trace --inject "ibv_alloc_pd:error=EIO,$fault" -- touch started
    equal "$(<a.status)" 2 "the exit status for $fault"
    has a.out "in \"$fault\", \""
    [[ ! -e started ]] || fail "the command was started"
  done
  RDMATRACE_INJECT=ibv_alloc_pd:error=EIO,nonsense keep a preloaded 1 store good
  succeeded
  has a.out '"nonsense" should be'
}
