# shellcheck shell=bash
# The programs in adapter/faults.c, recorded with their bug and then fixed.

stated() { sed -n "s/^$1: //p" a.out; }

test_adapter_faults_and_their_twins() {
  local name names
  names=$(sed -nE 's/^CASE\((.*)\)/\1/p' "$TESTS/adapter/faults.c")
  [[ $names ]] || fail "no fault was found to run"
  for name in $names; do
    rm -rf "$SYSFS_PATH/module"
    TRACE=$name recorded adapter_fault "$name" >a.out 2>a.log
    lacks a.out ^failed
    report "$name"
    findings_are "$(stated finding)"
    has a.log "[$(stated finding | cut -d' ' -f3)]"
    has_value "$(stated value)"

    TRACE=$name.fixed recorded adapter_fault "$name" fixed >a.out 2>a.log || fail "$name failed when fixed"
    no_alarm a.log
    report "$name.fixed"
    findings_are ""
  done
}
