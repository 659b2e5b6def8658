# shellcheck shell=bash
# Assertions on what a case left behind. The first that fails ends the test.

fail() {
  local file
  echo "FAIL in $PWD: $*"
  for file in *.out *.log report.txt; do
    [[ -s $file ]] && tail -n "${CONTEXT:-40}" "$file" | sed "s|^|  $file: |"
  done
  exit 1
}

equal() { [[ $1 == "$2" ]] || fail "${3:-value}: got '$1', expected '$2'"; }
has() { grep -qF -- "$2" "$1" || fail "$1 lacks: $2"; }
matches() { grep -qE -- "$2" "$1" || fail "$1 does not match: $2"; }
lacks() { [[ -e $1 ]] || fail "$1 is missing"; ! grep -qE -- "$2" "$1" || fail "$1 must not match: $2"; }
succeeded() { equal "$(cat "${1:-a}.status")" 0 "exit status"; }
no_alarm() { local file; for file; do lacks "$file" 'rdmatrace: (error|warning)'; done; }

report() { # DIR...; writes report.txt and report.json, and checks the exit status against them
  local status
  rdmatrace report "$@" >report.txt 2>&1
  status=$?
  rdmatrace report --json "$@" >report.json || (($? == 1)) || fail "report could not analyse $*"
  equal "$status" "$(jq 'if any(.findings[]; .severity == "error") then 1 else 0 end' report.json)" "report's exit status"
}

# The findings as "SEVERITY CONFIDENCE ID", joined by commas.
findings() { jq -r '[.findings[] | "\(.severity) \(.confidence) \(.id)"] | join(", ")' report.json; }
findings_are() { equal "$(findings)" "$1" findings; }

# Prints a line for each finding in report.json that has NAME among its values, or as a key of its
# own such as `qp` or `peer.host`. jq rounds large numbers, so they are made strings first.
value_of() { # NAME [ID]
  sed -E 's/^(\s*"\w+": ?)(-?[0-9]+)(,?)$/\1"\2"\3/' report.json |
    jq -r --arg name "$1" --arg id "${2:-}" \
      '.findings[] | select($id == "" or .id == $id) | .values[$name] // getpath($name / ".") // empty'
}

# A finding has this value. It may be a number, in decimal or 0x hex, or a shell pattern.
has_value() { # NAME=VALUE [ID]
  local name=${1%%=*} wanted=${1#*=} number='' found
  [[ ! $wanted =~ ^(0x[0-9a-fA-F]+|-[0-9]+)$ ]] || printf -v number %u "$wanted"
  while read -r found; do
    # shellcheck disable=SC2053 # what is wanted is a pattern
    [[ $found != $wanted && $found != "${number:-$wanted}" ]] || return 0
  done < <(value_of "$name" "${2:-}")
  fail "$name: got '$(value_of "$name" "${2:-}")', expected '$wanted'${number:+ ($number)}"
}

has_values() { local value; for value; do has_value "$value"; done; }

no_gaps() { equal "$(jq -c .gaps report.json)" '[]' gaps; }

# Whichever side's trace is missing, nothing else may be confirmed in the true cause's place.
alone_confirms_only() { # IDS TRACE OTHER_TRACE [OPTION]...
  local side wrong
  for side in 2 3; do
    rdmatrace report --json "${@:4}" "${!side}" >alone-$side.json || (($? == 1)) || fail "cannot analyse ${!side} alone"
  done
  wrong=$(jq -r --arg truth "$1" \
    '.findings[] | select(.confidence == "confirmed" and (.id | inside($truth) | not)) | "\(.id) on \(.host)"' alone-?.json) ||
    fail "the partial reports are not JSON"
  equal "$wrong" "" "confirmed from one side alone"
}

# Adds up a field over the last snapshot of each queue.
snapshot_total() { # TRACE EVENT FIELD; TRACE can be a file of babeltrace2's output
  if [[ -f $1 ]]; then cat "$1"; else babeltrace2 "$1"; fi | awk -v event="rdmatrace:$2:" -v field="$3" '
    function value(name) { match($0, "[{,] " name " = [^,}]*"); split(substr($0, RSTART, RLENGTH), part, " "); return part[4] }
    index($0, event) { last[value("process") value("(qp|cq|srq)")] = value(field) }
    END { for (queue in last) total += last[queue]; printf "%d\n", total }'
}
