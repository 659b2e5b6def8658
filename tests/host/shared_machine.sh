# shellcheck shell=bash
# What other users of a machine must not get at, and names that are hard to handle.

record_a_failure() { rdmatrace record -o trace -- standin_case flood 100 >/dev/null 2>record.log; }

test_reports_are_private() {
  umask 022
  record_a_failure
  touch timeline.json
  rdmatrace report --html report.html trace 2>/dev/null
  rdmatrace export -o timeline.json trace 2>/dev/null
  equal "$(stat -c %a report.html timeline.json | xargs)" "600 600" modes
}

test_log_words_ignore_case() {
  RDMATRACE_LOG=NONE LD_PRELOAD=$LIBRARY standin_case flood 100 >/dev/null 2>quiet.log
  RDMATRACE_LOG=StdErr LD_PRELOAD=$LIBRARY standin_case flood 100 >/dev/null 2>loud.log
  lacks quiet.log .
  has loud.log "[remote.access]"
  [[ ! -e NONE && ! -e StdErr ]] || fail "a file was made"
}

test_secrets_are_not_recorded() {
  NCCL_IB_HCA=mlx5_0 NCCL_IB_api_token=hidden NCCL_NET_Password=hidden UCX_IB_CREDENTIALS=hidden NCCL_NET_apikey=hidden record_a_failure
  rdmatrace show --call variable trace >show.out
  has show.out mlx5_0
  lacks show.out hidden
}

test_recover_follows_no_link() {
  local host
  record_a_failure
  host=$(echo trace/*)
  sed -i 's/^finished=1/finished=0/' "$host/rdmatrace-recording"
  mkdir elsewhere
  ln -s "$PWD/trace" elsewhere/link
  ! rdmatrace recover elsewhere 2>a.out || fail "recover followed a link to a recording"
  mv "$host/ust" outside
  ln -s "$PWD/outside" "$host/ust"
  ! rdmatrace recover trace 2>a.out || fail "recover went on"
  has a.out "symbolic link"
  has "$host/rdmatrace-recording" finished=0
}

# The server is a folder, and libdebuginfod makes its cache when it is asked anything.
test_debuginfod_is_asked_only_on_request() {
  strip -o stripped "$BUILD/tests/bin/standin_case"
  mkdir -p "server/buildid/$(readelf -n stripped | sed -n 's/.*Build ID: //p')"
  cp "$BUILD/tests/bin/standin_case" "$(echo server/buildid/*)/debuginfo"
  rdmatrace record -o trace -- ./stripped flood 100 >/dev/null 2>&1
  export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache
  report trace
  has_value 'site=stripped+0x*'
  [[ ! -e cache ]] || fail "a server was asked"
  report --debuginfod trace
  has_value 'site=rig.c:*'
}

test_host_name_with_quote_and_backslash() {
  local name='a"b\c'
  # shellcheck disable=SC2016 # for the inner shell
  unshare --uts --map-root-user --mount bash -c 'mount -t tmpfs run /run && printf %s "$0" >/proc/sys/kernel/hostname &&
    rdmatrace record -o trace -- standin_case flood 100' "$name" >a.out 2>&1 || fail "could not record"
  report trace
  equal "$(jq -r '.findings[] | "\(.id) \(.host)"' report.json)" "remote.out-of-bounds $name" findings
  no_gaps
  babeltrace2 trace >/dev/null 2>&1 || fail "babeltrace2 cannot read it"
}

test_daemon_of_another_series() {
  mkdir bin
  printf '#!/bin/sh\necho 2.12.3\n' >bin/lttng-sessiond
  chmod +x bin/lttng-sessiond
  PATH=$PWD/bin:$PATH rdmatrace record -o trace -- true 2>a.out
  has a.out "is version 2.12.3, but this rdmatrace was built for LTTng"
  PATH=$PWD/bin:$PATH rdmatrace doctor >doctor.out
  has doctor.out "is version 2.12.3"
}
