# shellcheck shell=bash
# The programs in scenarios/, each with its bug and then fixed. They state their own expectations.
# Devices: rxe siw
HOSTS=2 AT_ONCE=4

cases() {
  sed -nE "s/^SCENARIO\(([a-z0-9_]+), .*(${DEVICE^^}|BOTH).*/\1\n\1.fixed/p" "$TESTS"/scenarios/*.c
}

prepare_guest() { start_system_daemon; }

run_case() {
  local name=${1%.fixed} role=client fixed=()
  [[ $1 == "$name" ]] || fixed=(--fixed)
  [[ $NAME == a ]] || role=server
  # A scenario for one process runs on whichever host is next, to share the work.
  if grep -qE "^SCENARIO\($name, .*ALONE" "$TESTS"/scenarios/*.c; then
    [[ $NAME == "$( ((PORT % 40 < 20)) && echo a || echo b)" ]] || return 0
    role=alone
  fi
  RDMATRACE_STALL=2 RDMATRACE_LOG=$NAME.log rdmatrace record -o trace -- \
    scenario "$name" "$role" "$SELF" "$PEER" "$PORT" "${fixed[@]}"
}

stated() { sed -n "s/^$1: //p" ./?.out; }

check_case() {
  local text
  touch a.log b.log
  cat a.log b.log >live.txt
  report --binaries "$BUILD/tests/bin" trace
  lacks <(cat ./?.out) '^scenario failed'
  if [[ $1 == *.fixed ]]; then
    succeeded a
    succeeded b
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
  check_partial_traces
}

# Whichever host's trace is missing, nothing else may be confirmed in the true cause's place.
check_partial_traces() {
  local part wrong
  for part in trace/*/; do
    wrong=$(rdmatrace report --json "$part" | jq -r --arg truth "$(stated finding)" \
      '.findings[] | select(.confidence == "confirmed" and .id != "cm.rejected-by-peer" and (.id | inside($truth) | not)) | .id')
    equal "$wrong" "" "confirmed from $part alone"
  done
}
