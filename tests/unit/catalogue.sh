#!/bin/bash
# Every cause is in the manual, and has a program that provokes it and a twin that does not.
set -uo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.." || exit
failed=0

"$1" explain --all | diff -u docs/causes.md - || { echo "run: rdmatrace explain --all >docs/causes.md"; failed=1; }

# Each of these places runs a twin that must give no finding: a scenario or an adapter's fault with
# its bug fixed, and doctor on a sound host. Events that no test device gives are made up, in unit/cm.c.
expected=$(grep -hv '^\s*\(/\?\*\|#\)' tests/scenarios/*.c tests/adapter/faults.c tests/suites/doctor.sh tests/mlx5/*.sh)
count=0
while read -r symbol id; do
  count=$((count + 1))
  grep -qE "[\" []${id//./\\.}]?\"" <<<"$expected" || grep -q "RT_CAUSE_$symbol," tests/unit/cm.c || { echo "no program with a twin provokes $id"; failed=1; }
done < <(sed -nE 's/^RT_CAUSE\(([A-Z_]+), "([^"]+)".*/\1 \2/p' diagnosis/causes_*.def)
((count == $(grep -c '^| `' docs/causes.md))) || { echo "read $count causes, which is not all"; failed=1; }
exit "$failed"
