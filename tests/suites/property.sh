# shellcheck shell=bash
# Requests with one field changed at random: the engine must blame one exactly when the device
# refuses it, and for that field. SEED picks another series.
# Devices: rxe
HOSTS=1 CPUS=1

cases() { echo "seed_${SEED:-1}"; }

run_case() { RDMATRACE_LOG=none recorded mutate mutated_requests alone "$SELF" "$SELF" "${1#seed_}"; }

check_case() {
  succeeded
  blame trace >blamed.txt || fail "the trace cannot be read"
  # shellcheck disable=SC2016 # awk's own fields
  equal "$(awk '
    NR == FNR { said[$1] = said[$1] " " $2; sure[$1] = $3; next }
    $3 == "accepted" && said[$1] said[$2] != "" { print "blamed, but accepted:", $0, "got" said[$1] said[$2] }
    $3 == "refused" && (split(said[$1], ids) != 1 || !index("," $5 ",", "," ids[1] ",") || sure[$1] != "confirmed") {
      print "wrong cause:", $0, "got" said[$1], sure[$1]
    }
    $3 ~ /^(accepted|refused)$/ { seen[$4 " " $3] = 1 }
    END { for (outcome in seen) outcomes++; if (outcomes != 14) print "only", outcomes, "of 14 outcomes came up" }
  ' blamed.txt a.out)" "" disagreements
}
