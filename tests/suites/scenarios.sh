# shellcheck shell=bash
# The programs in scenarios/, each with its bug and then fixed. They state their own expectations.
# Devices: rxe siw
#
# Starting a recording is slow under emulation, so many scenarios share a trace, and `report --job`
# tells them apart. A process pays for every session that is open, so these groups take turns. Within
# one a few run at once, and those marked EXCLUSIVE follow one by one. Those marked CLOCKS run twice
# more, with host b's clock moved.
HOSTS=2 CPUS=1 BOOT_LIMIT=1500
LANES=3 SKEW=600 SHARING=26

# A line per case: its name, its group and its marks. The groups are in the order in which they run.
plan() {
  awk -F '[(,)]' -v device="${DEVICE^^}|BOTH" -v sharing=$SHARING '
    function add(list, name, group) { cases[list] = cases[list] name " " group " " marks "\n" }
    /^SCENARIO\(/ && $3 ~ device {
      marks = substr($0, index($0, ",") + 2)
      list = /EXCLUSIVE/ ? 2 : 1
      group = list == 2 ? "exclusive" : "part" int(count / sharing)
      count += list == 1
      add(/SLOW/ ? 0 : list, $2, /SLOW/ ? "slow" : group)
      add(list, $2 ".fixed", group)
      if (/CLOCKS/) { add(3, $2 ".ahead", "ahead"); add(4, $2 ".behind", "behind") }
    }
    END { for (list = 0; list < 5; list++) printf "%s", cases[list] }' "$TESTS"/scenarios/*.c
}

cases() { plan | cut -d' ' -f1; }

# Files belong to whoever started the guest, and a scenario may give up root's right to override.
prepare_case() { touch {a,b}.log && chmod a+w {a,b}.log; }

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

# Beside the other groups, under a daemon of its own, so that they do not pay for its session.
start_slow_group() { # SCRIPT
  unshare -m bash -c 'mount -t tmpfs hidden /run/lttng && exec "$@"' bash \
    rdmatrace record -o "traces/slow/$NAME" -- bash -c "$1 wait" &
}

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
    if [[ $group == slow ]]; then
      start_slow_group "$script"
      continue
    fi
    [[ $group == part* ]] || wait
    [[ $group != ahead ]] || move_clock "+$SKEW"
    [[ $group != behind ]] || move_clock "-$SKEW"
    rdmatrace record -o "traces/$group/$NAME" -- bash -c "$script wait; ${steps[$group]:-} barrier $group.done"
    [[ $group != ahead ]] || move_clock "-$SKEW"
    [[ $group != behind ]] || move_clock "+$SKEW"
  done
  wait
}

stated() { sed -n "s/^$1: //p" ./?.out; }

check_case() {
  local text status trace
  trace=../traces/$(plan | awk -v name="$1" '$1 == name { print $2 }')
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
  text=$(stated finding | sed -E 's/^(none|excused)$//')
  # shellcheck disable=SC2053 # what is stated is a pattern
  [[ $(findings) == $text ]] || findings_are "$text"
  [[ $(stated finding) != none ]] || no_alarm live.txt
  while read -r text; do has_value "$text"; done < <(stated value)
  while read -r text; do has report.txt "$text"; done < <(stated report && stated both)
  while read -r text; do has live.txt "$text"; done < <(stated live && stated both)
  for text in $(stated routine); do
    matches <(rdmatrace report --all --job "$1" "$trace") "^info: .*\[$text\]"
  done
  [[ $1 != *.ahead && $1 != *.behind ]] || check_clock_moved "$trace"
  grep -q '^[0-9]* processes on 2 hosts' report.txt || return 0
  # A scenario states as "also" what is true, but is folded under the cause when both are there.
  alone_confirms_only "$(stated finding) $(stated also)" "$trace"/{a,b} --job "$1"
  check_other_clocks "$1" "$trace"
}

# In nanoseconds, from a trace's own clock to its host's wall clock.
clock_offset() { find "$1" -name metadata -exec sed -nE 's/^\s*offset = ([0-9]+);/\1/p' {} + | head -1; }

# The guests boot together, so their offsets differ by about as much as their wall clocks do.
check_clock_moved() { # TRACE
  local apart=$((($(clock_offset "$1/b") - $(clock_offset "$1/a")) / 1000000000))
  ((${apart#-} > SKEW * 9 / 10)) || fail "the clocks are only $apart s apart"
}

# The first check of a group makes this copy of host b's trace for all of them.
copy_with_clock_moved() ( # TRACE SKEW
  local offset copy=$1$2
  exec {lock}>"$1.lock"
  flock "$lock"
  [[ -e $copy ]] && return
  offset=$(clock_offset "$1/b")
  cp -r "$1/b" "$copy.new"
  find "$copy.new" -name metadata -exec sed -i "s/offset = $offset;/offset = $((offset + $2 * 1000000000));/" {} +
  [[ $(clock_offset "$copy.new") != "$offset" ]] && mv "$copy.new" "$copy"
)

# A wall clock enters a trace only as that offset, so every scenario can be judged with others.
check_other_clocks() { # CASE TRACE
  local skew verdicts
  for skew in "+$SKEW" "-$SKEW"; do
    copy_with_clock_moved "$2" "$skew" || fail "the clock could not be moved"
    rdmatrace report --json --job "$1" "$2/a" "$2$skew" >"moved$skew.json"
  done
  mapfile -t verdicts < <(jq -c '[.findings[] | [.id, .severity, .confidence, .host, .pid]]' report.json "moved"{+,-}"$SKEW.json")
  equal "${verdicts[1]:-} ${verdicts[2]:-}" "${verdicts[0]} ${verdicts[0]}" "with b's clock ahead and behind"
}
