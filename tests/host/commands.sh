# shellcheck shell=bash
# The command line, the variables and the recorder.

refused() { # MESSAGE ARGUMENT...
  rdmatrace "${@:2}" >a.out 2>a.log
  equal $? 2 "exit status of: ${*:2}"
  has a.log "$1"
}

test_bad_usage() {
  mkdir empty
  touch file
  refused "cannot open missing: No such file" report missing
  refused "no trace found in empty" report empty
  refused "file is not a folder" report file
  refused "needs the folder" report --json
  refused "unknown option --jason" report --jason empty
  refused "unknown command frob" frob
  refused "needs a command" record -o trace
  refused "option -o needs a value" record -o
  refused "--level loud is not" record --level loud -- touch ran
  [[ ! -e ran ]] || fail "the command ran"
  rdmatrace report --help >a.out || fail "--help failed"
  has a.out "usage: rdmatrace report"
}

test_bad_variables() {
  RDMATRACE_LEVEL=loud RDMATRACE_STALL=-1 RDMATRACE_LOG=/no/such/log RDMATRACE_MUTE=remote.acces \
    preloaded standin_case overrun >a.out 2>a.log || fail "the program was stopped"
  has a.log "RDMATRACE_LEVEL=loud is not"
  has a.log "RDMATRACE_STALL=-1 is not"
  has a.log "RDMATRACE_LOG=/no/such/log cannot be written"
  has a.log '"remote.acces" matches no finding id'
  has a.log "[remote.access]"
}

test_log_and_mute() {
  local setting
  for setting in RDMATRACE_LOG=none 'RDMATRACE_MUTE=cm.*, remote.*' RDMATRACE_LEVEL=off RDMATRACE_LEVEL=control 'RDMATRACE_LOG=log.%h.%p'; do
    preloaded env "$setting" standin_case overrun >a.out 2>&1
    equal "$(cat a.out)" "done" "output with $setting"
  done
  has log."$HOSTNAME".[0-9]* "[remote.access]"
}

test_repeats_are_counted() {
  strace -f -o calls.txt -e trace=write -s 24 env LD_PRELOAD="$LIBRARY" standin_case repeats >a.out 2>a.log
  equal "$(grep -c '^rdmatrace: error' a.log)" 3 "findings printed"
  has a.log "7 more like this were not shown [remote.access]"
  equal "$(grep -c 'write(2, ' calls.txt)" "$(grep -c '^rdmatrace:' a.log)" "writes, at one per message"
  lacks a.log $'\033'
  TERM=xterm NO_COLOR='' script -qec "env LD_PRELOAD=$LIBRARY standin_case overrun" /dev/null >terminal.out </dev/null
  has terminal.out $'\033[1;31merror:'
}

test_record_exits_as_its_command() {
  echo input | rdmatrace record -o trace -- bash -c 'cat; exit 5' >a.out 2>a.log
  equal $? 5 status
  equal "$(cat a.out)" input output
  has a.log "Next: rdmatrace report trace"
  rdmatrace record -o trace -- ./missing 2>a.log
  equal $? 127 "status for a missing command"
  rdmatrace record -o trace -- ./a.out 2>a.log
  equal $? 126 "status for a command that cannot run"
  rdmatrace record -o "a crash" -- standin_case overrun abort 2>a.log
  equal $? 134 "status after abort"
  report "a crash" "a crash"
  equal "$(jq -c '[.processes[] | .end, .signal]' report.json)" '["signaled",6]' "end"
}

test_record_forwards_signals() {
  rdmatrace record -o trace -- bash -c 'trap "exit 9" TERM; touch ready; while sleep 0.1; do :; done' 2>a.log &
  wait_until test -e ready
  kill $!
  wait $!
  equal $? 9 status
}

test_record_without_lttng() {
  touch file
  rdmatrace record -o file/trace -- standin_case overrun >a.out 2>a.log || fail "the program was stopped"
  has a.log "cannot make the folder file/trace"
  has a.log "[remote.access]"
}

# Each rank stays until all have started, so the keeper is shared whichever leaves first.
test_ranks_share_a_session() {
  local rank
  for rank in {0..7}; do
    RANK=$rank recorded bash -c "standin_case healthy; touch up.$rank; until [ \$(ls up.* | wc -l) = 9 ]; do sleep 0.1; done" >>a.out 2>&1 &
  done
  TRACE=other recorded bash -c 'standin_case overrun; touch up.other' >>a.out 2>&1
  wait
  equal "$(find trace -name metadata | wc -l)" 1 sessions
  equal "$(stat -c %a trace/*)" 700 "mode"
  report trace
  equal "$(jq -c '[.processes[].rank] | sort' report.json)" "[0,1,2,3,4,5,6,7]" ranks
  findings_are ""
  report other
  equal "$(jq '.processes | length' report.json)" 1 "processes of the other job"
}

test_full_level() {
  rdmatrace record -o trace --level full -- standin_case healthy 999 >a.out 2>&1
  babeltrace2 trace >events.txt
  equal "$(grep -c 'rdmatrace_data:send_wr:.*IBV_WR_RDMA_WRITE' events.txt)" 1000 requests
  equal "$(grep -c 'rdmatrace_data:wc:.*IBV_WC_SUCCESS' events.txt)" 1000 completions
}

test_sites_follow_the_binary() {
  mkdir gone
  cp "$BUILD/tests/bin/standin_case" gone/app
  recorded gone/app overrun >a.out 2>&1
  report trace
  matches report.txt "posted at rig.c:[0-9]+"
  # Another build under the same name would give wrong lines.
  cp "$BUILD/tests/bin/loader" gone/app
  report trace
  matches report.txt "posted at app\+0x[0-9a-f]+"
}

test_installed_tree_can_move() {
  cmake --install "$BUILD" --prefix "$PWD/prefix" >a.out || fail "install failed"
  mv prefix "new place"
  "new place/bin/rdmatrace" record -o trace -- standin_case overrun >a.out 2>&1
  report trace
  findings_are "error confirmed remote.out-of-bounds"
}

# A daemon that never answers keeps the trial recording going until the signal has come.
test_doctor_leaves_no_temporary_folder() {
  mkdir tmp mock
  printf '#!/bin/sh\ntouch "%s/started"\nuntil [ -e "%s/go" ]; do sleep 0.1; done\n' "$PWD" "$PWD" >mock/lttng-sessiond
  chmod +x mock/lttng-sessiond
  TMPDIR=$PWD/tmp PATH=$PWD/mock:$PATH rdmatrace doctor >a.out 2>a.log &
  trap 'touch go' EXIT
  wait_until test -e started || fail "doctor started no daemon"
  [[ $(ls tmp) ]] || fail "doctor has no temporary folder, so this test proves nothing"
  kill $!
  touch go
  wait $!
  equal "$(kill -l $?)" TERM "what ended doctor"
  equal "$(ls tmp)" "" "left by doctor"
}

started_with() { # RANK JOB_ID VARIABLE=VALUE...
  rm -rf trace
  env "${@:3}" rdmatrace record -o trace -- standin_case healthy >a.out 2>&1
  report --job "$2" trace
  equal "$(jq '.processes[0].rank' report.json)" "$1" rank
}

test_launchers() {
  started_with 5 77 TORCHELASTIC_RUN_ID=none SLURM_JOB_ID=77 SLURM_PROCID=0 RANK=5 LOCAL_RANK=1
  started_with 6 job RANK=1 OMPI_COMM_WORLD_RANK=6 PMIX_NAMESPACE=job \
    MC_GID_INDEX=3 MC_METADATA_SERVER=etcd://user:secret@host OFI_NCCL_PROTOCOL=RDMA
  babeltrace2 trace >events.txt
  has events.txt MC_GID_INDEX
  has events.txt OFI_NCCL_PROTOCOL
  lacks events.txt secret
}

test_newer_drivers_have_their_providers() {
  local driver device=$SYSFS_PATH/class/infiniband/standin0/device
  mkdir "$device"
  for driver in ionic:ionic idpf:irdma; do
    ln -sfn "../../bus/pci/drivers/${driver%:*}" "$device/driver"
    rm -rf trace
    recorded standin_case healthy >a.out 2>&1
    matches <(babeltrace2 trace) "host_device:.*provider = \"${driver#*:}\""
  done
}
