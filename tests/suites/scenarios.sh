# shellcheck shell=bash
# The programs in scenarios/, each with its bug and then fixed. They state their own expectations.
# Devices: rxe siw
# Long: siw
#
# Starting a recording is slow under emulation, so the scenarios of one source file share a trace,
# and `report --job` tells them apart. A process pays for every session that is open, so the files
# take turns. Within a file a few run at once; those marked EXCLUSIVE follow one by one. Those
# marked CLOCKS run twice more, with host b's clock moved.
HOSTS=2 CPUS=1 BOOT_LIMIT=1500
LANES=3 SKEW=600

# A line per scenario for this device: its name, its source file and its marks.
scenarios() {
  grep -HE "^SCENARIO\(.*(${DEVICE^^}|BOTH)" "$TESTS"/scenarios/*.c |
    sed -E 's|.*/([a-z_]+)\.c:SCENARIO\(([a-z0-9_]+), (.*)\)|\2 \1 \3|'
}

# A line per case: its name, the trace that it shares, and its marks.
plan() {
  scenarios | awk '{ print; $1 = $1 ".fixed"; print }'
  scenarios | awk '/CLOCKS/ { $1 = $1 ".ahead"; $2 = "ahead"; print }'
  scenarios | awk '/CLOCKS/ { $1 = $1 ".behind"; $2 = "behind"; print }'
}

cases() { plan | cut -d' ' -f1; }

prepare_guest() {
  mkdir /tmp/bin
  cp "$BUILD/tests/bin/scenario" /tmp/bin # read once, not through 9p for every case
  PATH=/tmp/bin:$PATH
  start_system_daemon
}

play() { # CASE ROLE PORT [WRAPPER]...
  local fixed=() began=$SECONDS
  [[ $1 != *.fixed ]] || fixed=(--fixed)
  RDMATRACE_STALL=2 RDMATRACE_LOG=/w/$1/$NAME.log "${@:4}" env "PBS_JOBID=$1" \
    scenario "${1%.*}" "$2" "$SELF" "$PEER" "$3" "${fixed[@]}" >"/w/$1/$NAME.out" 2>&1
  echo $? >"/w/$1/$NAME.status"
  echo "$1: $((SECONDS - began))s"
}

# One that runs ALONE takes whichever host is next, to share the work.
role_in() { # MARKS NUMBER
  local hosts=(a b)
  if [[ $1 != *ALONE* ]]; then
    [[ $NAME == a ]] && role=client || role=server
  else
    role=alone
    [[ $NAME == "${hosts[$2 % 2]}" ]]
  fi
}

# Soft-RoCE's connection manager can stay deaf once its link has been down.
renew_device() {
  rdma link delete "${DEVICE}0"
  rdma link add "${DEVICE}0" type "$DEVICE" netdev eth0
  chmod 666 /dev/infiniband/*
}

move_clock() { [[ $NAME == a ]] || date -s "$1 seconds" >/dev/null; }

run_cases() {
  local case group marks role step lane script number=0 groups=()
  local -A steps
  while read -r case group marks; do
    [[ " $* " == *" $case "* ]] || continue
    number=$((number + 1))
    [[ " ${groups[*]} " == *" $group "* ]] || groups+=("$group")
    step=true
    ! role_in "$marks" $(((number + 1) / 2)) || step="play $case $role $((20000 + number * 10))"
    [[ $marks != *SIGNALED* || $case == *.fixed ]] || step+=" rdmatrace record -o traces/$group/$NAME --"
    [[ $marks != *UNPLUGS* || $case == *.fixed ]] || step+="; renew_device"
    if [[ $marks == *EXCLUSIVE* ]]; then
      steps[$group]+="barrier $case; $step; "
    else
      steps[$group$((number % LANES))]+="$step; "
    fi
  done < <(plan)

  export -f play renew_device
  for group in "${groups[@]}"; do
    script=
    for ((lane = 0; lane < LANES; lane++)); do script+="{ ${steps[$group$lane]:-true;} } & "; done
    [[ $group != ahead ]] || move_clock "+$SKEW"
    [[ $group != behind ]] || move_clock "-$SKEW"
    rdmatrace record -o "traces/$group/$NAME" -- bash -c "$script wait; ${steps[$group]:-} barrier $group.done"
    [[ $group != ahead ]] || move_clock "-$SKEW"
    [[ $group != behind ]] || move_clock "+$SKEW"
  done
}

stated() { sed -n "s/^$1: //p" ./?.out; }

check_case() {
  local text status trace
  trace=../traces/$(plan | awk -v name="$1" '$1 == name { print $2 }')
  touch a.log b.log
  cat a.log b.log >live.txt
  report --job "$1" --binaries "$BUILD/tests/bin" "$trace"
  lacks <(cat ./?.out) '^scenario failed'
  if [[ $1 == *.fixed ]]; then
    for status in ?.status; do succeeded "${status%.status}"; done
    no_alarm live.txt
    findings_are ""
    return
  fi
  [[ $(stated finding) ]] || fail "the scenario did not reach its bug"
  # "excused" is a failure that only hindsight clears, so the live log may have it.
  findings_are "$(stated finding | sed -E 's/^(none|excused)$//')"
  [[ $(stated finding) != none ]] || no_alarm live.txt
  while read -r text; do has report.txt "$text"; done < <(stated report && stated both)
  while read -r text; do has live.txt "$text"; done < <(stated live && stated both)
  [[ $1 != *.ahead && $1 != *.behind ]] || check_clock_moved "$trace"
  [[ $(jq '[.processes[].host] | unique | length' report.json) == 2 ]] || return 0
  check_partial_traces "$1" "$trace"
  check_other_clocks "$1" "$trace"
}

# Whichever process's trace is missing, nothing else may be confirmed in the true cause's place.
# A scenario states as "also" what is true, but is folded under the cause when both are there.
check_partial_traces() { # CASE TRACE
  local host wrong
  for host in a b; do
    rdmatrace report --json --job "$1" "$2/$host" >"only-$host.json" || (($? == 1)) || fail "cannot analyse $host alone"
    wrong=$(jq -r --arg truth "$(stated finding) $(stated also)" \
      '.findings[] | select(.confidence == "confirmed" and (.id | inside($truth) | not)) | .id' "only-$host.json")
    equal "$wrong" "" "confirmed from $host alone"
  done
}

# In nanoseconds, from a trace's own clock to its host's wall clock.
clock_offset() { find "$1" -name metadata -exec sed -nE 's/^\s*offset = ([0-9]+);/\1/p' {} + | head -1; }

# The guests boot together, so their offsets differ by about as much as their wall clocks do.
check_clock_moved() { # TRACE
  local apart=$((($(clock_offset "$1/b") - $(clock_offset "$1/a")) / 1000000000))
  ((${apart#-} > SKEW * 9 / 10)) || fail "the clocks are only $apart s apart"
}

verdict() { jq -c '[.findings[] | [.id, .severity, .confidence, .host, .pid]]' "$1"; }

# A wall clock enters a trace only as that offset, so every scenario can be judged with others.
check_other_clocks() { # CASE TRACE
  local skew offset
  offset=$(clock_offset "$2/b")
  for skew in "$SKEW" "-$SKEW"; do
    rm -rf moved && cp -r "$2/b" moved
    find moved -name metadata -exec sed -i "s/offset = $offset;/offset = $((offset + skew * 1000000000));/" {} +
    [[ $(clock_offset moved) != "$offset" ]] || fail "the clock could not be moved"
    rdmatrace report --json --job "$1" "$2/a" moved >moved.json
    equal "$(verdict moved.json)" "$(verdict report.json)" "with b's clock moved by $skew s"
  done
  rm -rf moved
}
