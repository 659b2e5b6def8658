#!/bin/bash
# Every cause is in the manual, and has a test.
set -uo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.." || exit
failed=0

"$1" explain --all | diff -u docs/causes.md - || { echo "run: rdmatrace explain --all >docs/causes.md"; failed=1; }

# The suite runs every scenario with its fixed twin. Tests on events are for what no guest shows.
count=0
while read -r symbol id; do
  count=$((count + 1))
  grep -qE "[\" ]${id//./\\.}\"" tests/scenarios/*.c tests/suites/doctor.sh ||
    grep -qw "RT_CAUSE_$symbol" tests/*unit/*.c || { echo "no test provokes $id"; failed=1; }
done < <(sed -nE 's/^RT_CAUSE\(([A-Z_]+), "([^"]+)".*/\1 \2/p' diagnosis/causes_*.def)
((count == $(grep -c '^| `' docs/causes.md))) || { echo "read $count causes, which is not all"; failed=1; }
exit "$failed"
