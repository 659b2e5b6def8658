#!/bin/bash
# `rdmatrace explain` on the lines in log_lines.txt, and on whole logs.
set -uo pipefail
here=$(dirname "$(readlink -f "$0")")
PATH=$(dirname "$1"):$PATH
# shellcheck source=tests/lib/check.sh
. "$here/../lib/check.sh"
folder=$(mktemp -d) && cd "$folder" || exit
trap 'rm -rf "$folder"' EXIT

# Half of the numbers are small, so that any of them could be taken for a status.
fill_in() { # SEED
  awk -v seed="$1" 'function number(most) { return 1 + int(rand() * (rand() < 0.5 ? 21 : most)) }
    BEGIN { srand(seed) }
    /^#|^$/ { next }
    { while (sub(/@IP@/, number(223) "." number(254) "." number(254) "." number(254)) + sub(/@PORT@/, number(65535)) + \
        sub(/@PID@/, number(4000000)) + sub(/@LINE@/, number(3000)) + \
        sub(/@TIME@/, sprintf("%02d:%02d:%02d.%d", number(23), number(59), number(59), number(999999)))) {} }
    1' "$here/log_lines.txt"
}

# shellcheck disable=SC2016 # for jq
as_expected='. as [$wanted, $said] | ($said.readings[0] | if . then .cause = .causes[0] else . end) as $found |
  if $wanted == "unknown" then $found == null
  else all($wanted | splits(" ") | split("="); .[1] as $value | $found[.[0]] |
    (if type == "array" then join(",") else tostring end) as $text | $text == $value or ($text | gsub(" "; "_")) == $value) end |
  if . then empty else "wanted \($wanted), got \($found)" end'

for seed in 1 2 3 4 5 6; do
  while read -r wanted && IFS= read -r line; do
    # As an argument, and as a log.
    if ((seed % 2)); then said=$(rdmatrace explain --json "$line" 2>/dev/null); else said=$(rdmatrace explain --json - <<<"$line" 2>/dev/null); fi
    equal $? "$([[ $wanted == unknown ]] && echo 2 || echo 0)" "the exit status for: $line"
    echo "[\"$wanted\", ${said:-null}]"
  done < <(fill_in $seed)
done >said.json || { tail -n 1 said.json; exit 1; }
(($(jq -s length said.json) >= 6 * 60)) || fail "too few lines were read"
equal "$(jq -r "$as_expected" said.json | head -n 12)" "" "readings"

nccl() { echo "$1:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer $2<5000> with status=$3 opcode=0 len=0 vendor err $4 (Recv)"; }
watchdog() { echo "[rank$1]:[E ProcessGroupNCCL.cpp:6] [Rank $1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=BROADCAST)"; }
explained() { rdmatrace explain --json "$1" | jq -c "$2"; }

{
  watchdog 0
  nccl gpu-1 192.0.2.9 5 249
  printf 'step 10%%\r\033[31m%s\033[0m\r\n' "$(nccl gpu-1 192.0.2.9 12 129)"
  echo "loss 0.12, status 10"
  nccl gpu-2 192.0.2.9 12 129
  printf '%s \033]0;title\a\xff\n' "$(nccl gpu-3 192.0.2.9 12 129)"
} >cut-off.log
equal "$(explained cut-off.log '[.common_peer, .common_host, (.readings[] | [.stage, .count, .line_number])]')" \
  '["192.0.2.9",null,["silence",3,3],["flush",1,2],["timeout",1,1]]' "a peer that is cut off"
rdmatrace explain - <cut-off.log >cut-off.txt
lacks cut-off.txt $'[\033\a\r]'
matches <(tail -n 1 cut-off.txt) '^  rdmatrace record'

{ nccl gpu-1 192.0.2.2 12 129 && nccl gpu-2 192.0.2.1 4 81; } >own.log
equal "$(explained own.log '[.common_peer, .readings[].value]')" '[null,4,12]' "an error before a silence"

sed 's/ /\xc2\xa0/g' own.log >from-a-web-page.log
equal "$(explained from-a-web-page.log .)" "$(explained own.log .)" "a log with no-break spaces"

for rank in 0 1 3 4 5; do watchdog $rank; done >hang.log
equal "$(explained hang.log .silent_ranks)" '[2]' "the ranks that did not time out"

zeros='00000000 00000000 00000000 00000000'
printf '%s\n' {1,2}": mlx5: cn-1: got completion with error:" {2,1}": $zeros"{,,} \
  "2: 00000000 00008115 0a000007 000000d2" "1: 00000000 00008813 08000009 000000d2" >dumps.log
equal "$(explained dumps.log '[.readings[] | [.ranks[0], .value, .qp]]')" '[[1,10,9],[2,12,7]]' "interleaved dumps"

# Memory does not grow with the log, nor with a line.
(ulimit -d 40000 && { yes "$(nccl gpu-1 192.0.2.9 12 129)" | head -n 100000; head -c 60M /dev/zero | tr '\0' x; true; } |
  rdmatrace explain --json - >long.json)
equal "$(jq '.readings[0].count' long.json)" 100000 "the count in a long log"
