# shellcheck shell=bash
# rdma-core's own suite, which provokes errors on purpose. Tracing must change no test's result.
# Devices: rxe
HOSTS=1 CPUS=1 LIMIT=400

cases() { printf 'verbs\ncm\n'; }

prepare_guest() {
  start_system_daemon
  mkdir -p /tmp/tests
  find /usr/share/doc/rdma-core/tests -type f ! -name 'test_mlx5*' ! -name 'test_efa*' ! -name 'test_cuda*' \
    -exec cp -t /tmp/tests {} +
  gunzip /tmp/tests/*.gz
  # rxe0 has no device/net/ in sysfs, which makes the suite skip all its CM tests.
  sed -i "s|{}/device/net/|{}/ports/1/gid_attrs/ndevs/0|; s|check_output(\['ls',|check_output(['cat',|" /tmp/tests/base.py
}

three_ways() {
  local suite=(/usr/bin/python3 /tmp/tests/run_tests.py --dev rxe0 --gid 1 -v "${@/#/tests.test_}") level
  limited "${suite[@]}" >untraced.txt 2>&1
  for level in errors full; do
    RDMATRACE_LOG=$PWD/$level.findings RDMATRACE_LEVEL=$level TRACE=$level recorded "${suite[@]}" >$level.txt 2>&1
  done
}

results() { grep -oE '^test_[a-z0-9_]+|\.\.\. (ok|skipped|FAIL|ERROR)|^(OK|FAILED).*' "$1"; }

same_results() { # AT_LEAST_PASSING
  local level
  (($(grep -c '\.\.\. ok' untraced.txt) >= $1)) || fail "too few tests pass untraced"
  for level in errors full; do
    diff <(results untraced.txt) <(results $level.txt) || fail "the results differ at the $level level"
    report $level
    (($(jq '.processes | length' report.json))) || fail "the suite was not traced"
  done
}

run_verbs() { three_ways addr pd device mr qp cq_events cqex atomic qpex relaxed_ordering; }
check_verbs() {
  local seen
  same_results 70
  babeltrace2 full | grep -oE 'rdmatrace:ibv_[a-z_]+|IBV_(WR|QPT)_[A-Z_]+' | sort -u >seen.txt
  for seen in ibv_{alloc_mw,create_cq_ex,create_qp_ex,query_port,rereg_mr} IBV_QPT_{UC,UD} \
    IBV_WR_{ATOMIC_CMP_AND_SWP,ATOMIC_WRITE,BIND_MW,LOCAL_INV,SEND_WITH_INV}; do
    has seen.txt "$seen"
  done
}

run_cm() { three_ways rdmacm; }
check_cm() { same_results 8; }
