# shellcheck shell=bash
# The pingpongs and perftest behave under `record` as they do untraced, and raise no alarm.

pingpong() { # KIND [OPTION]...
  same_when_recorded "$(tr -d ' ' <<<"$*")" stock_pair "ibv_$1_pingpong" -n 100 -c "${@:2}"
  has client.out "100 iters"
  lacks server.out 'invalid data'
}

perftest() { # PROGRAM [OPTION]...
  same_when_recorded "$(tr -d ' ' <<<"$*")" stock_pair "$@" -F -n 100
  matches client.out '^ *[0-9]+ +100 +[0-9]'
}

test_pingpong_rc() { hosts 2 && pingpong rc && pingpong rc -e -N && pingpong rc -j; }
test_pingpong_uc() { hosts 2 && pingpong uc; }
test_pingpong_ud() { hosts 2 && pingpong ud; }
test_pingpong_srq() { hosts 2 && pingpong srq; }
test_pingpong_roce() { hosts 2 roce && pingpong rc -g 3 && pingpong ud -g 3; }

test_perftest_write() { hosts 2 && perftest ib_write_bw && perftest ib_write_lat; }
test_perftest_read() { hosts 2 && perftest ib_read_bw; }
test_perftest_send() { hosts 2 && perftest ib_send_bw && perftest ib_send_lat -c UD; }
test_perftest_atomic() { hosts 2 && perftest ib_atomic_bw; }
test_perftest_dc() { hosts 2 && perftest ib_write_bw -c DC; }
