# shellcheck shell=bash
# The UCX job that `./dev demo` shows.

test_demo() {
  hosts 2
  use_ucx rc devx
  step ucx
  fault_pair recorded ucp_fault burst
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  has_both_sides_bounds
}
