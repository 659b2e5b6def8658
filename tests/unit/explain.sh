#!/bin/bash
# `rdmatrace explain` on what people paste.
set -uo pipefail
rdmatrace=$1 failed=0

explains() { # TEXT EXPECTED...; an expectation that starts with ! must be absent
  local said expected
  # shellcheck disable=SC2086 # pasted text arrives as several words
  said=$("$rdmatrace" explain $1 2>&1; echo "exit $?")
  for expected in "${@:2}"; do
    if [[ $expected == !* && $said == *"${expected:1}"* || $expected != !* && $said != *"$expected"* ]]; then
      echo "FAIL: explain $1: expected '$expected' in: $said"
      failed=1
    fi
  done
}

for text in "wc 12" IBV_WC_RETRY_EXC_ERR retry_exc_err "Transport Retry Counter Exceeded" "status=0xc" \
  "the completion from 10.0.0.4 at 10:13 has status 12"; do
  explains "$text" "status 12, IBV_WC_RETRY_EXC_ERR" peer.exited pair.psn-mismatch "sign: " '!errno 12' '!status 13' "exit 0"
done
explains "NET/IB : Got completion from peer with error 12, opcode 0, vendor err 129" "status 12" peer.exited "0x81" '!errno'
explains "RNR retry counter exceeded" remote.no-recv-posted '!status 12'
for text in "reject 8" "cma event RDMA_CM_EVENT_REJECTED, error 8" "Exec format error"; do
  explains "$text" cm.no-listener ENOEXEC '!cm.rejected-by-peer'
done
for text in "rdma_resolve_route ENODEV" "RDMA_RESOLVE_ROUTE -19" "rdma_resolve_route: No such device"; do
  explains "$text" cm.loopback-address '!host.no-device'
done
explains "ibv_modify_qp 110" ETIMEDOUT qp.peer-unresolved qp.gid-index '!cm.unreachable'
explains "ibv_reg_mr_iova2 failed with error Cannot allocate memory" mr.memlock-limit
explains MR.Memlock-Limit "mr.memlock-limit: " "ulimit -l" "fix: "
explains 8 "completion status 8" "errno 8" "reject reason 8" "CM event 8" "asynchronous event 8"
explains -110 ETIMEDOUT
explains hang hang.cq-not-armed
explains "wc 9999" "holds no status" "exit 2"
explains "" "explain needs" "exit 2"
exit "$failed"
