# shellcheck shell=bash
# The programs in scenarios/, each with its bug and then fixed. They state their own expectations.
# Devices: rxe siw
#
# Starting a recording is slow under emulation, so the scenarios of one source file share a trace,
# and `report --job` tells them apart. Those marked EXCLUSIVE run last, each under its own `record`.
HOSTS=2 BOOT_LIMIT=1500
FILES_AT_ONCE=4

# A line per scenario for this device: its name, its source file and its marks.
scenarios() {
  grep -HE "^SCENARIO\(.*(${DEVICE^^}|BOTH)" "$TESTS"/scenarios/*.c |
    sed -E 's|.*/([a-z_]+)\.c:SCENARIO\(([a-z0-9_]+), (.*)\)|\2 \1 \3|'
}

cases() { scenarios | awk '{ print $1; print $1 ".fixed" }'; }

prepare_guest() {
  mkdir /tmp/bin
  cp "$BUILD/tests/bin/scenario" /tmp/bin # read once, not through 9p for every case
  PATH=/tmp/bin:$PATH
}

play() { # CASE ROLE PORT [WRAPPER]...
  local fixed=() began=$SECONDS
  [[ $1 != *.fixed ]] || fixed=(--fixed)
  RDMATRACE_STALL=2 RDMATRACE_LOG=/w/$1/$NAME.log "${@:4}" env "PBS_JOBID=$1" \
    scenario "${1%.fixed}" "$2" "$SELF" "$PEER" "$3" "${fixed[@]}" >"/w/$1/$NAME.out" 2>&1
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

run_cases() {
  local name file marks case role step number=0 files=() exclusive=()
  local -A script
  while read -r name file marks; do
    for case in "$name" "$name.fixed"; do
      [[ " $* " == *" $case "* ]] || continue
      number=$((number + 1))
      step=true
      ! role_in "$marks" $(((number + 1) / 2)) || step="play $case $role $((20000 + number * 10))"
      if [[ $marks == *EXCLUSIVE* ]]; then
        exclusive+=("barrier $case; $step rdmatrace record -o $case/trace/$NAME --")
      elif [[ $step != true ]]; then
        [[ ${script[$file]:-} ]] || files+=("$file")
        script[$file]+="$step; "
      fi
    done
  done < <(scenarios)

  export -f play
  for file in "${files[@]}"; do
    while (($(jobs -pr | wc -l) >= FILES_AT_ONCE)); do wait -n; done
    rdmatrace record -o "traces/$file/$NAME" -- bash -c "${script[$file]}" &
  done
  wait
  for step in "${exclusive[@]}"; do eval "$step"; done
}

stated() { sed -n "s/^$1: //p" ./?.out; }

check_case() {
  local text status trace=trace
  [[ -d trace ]] || trace=../traces/$(scenarios | awk -v name="${1%.fixed}" '$1 == name { print $2 }')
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
  [[ ! -e a.status || ! -e b.status ]] || check_partial_traces "$1" "$trace"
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
