# shellcheck shell=bash
# An Open MPI job of 4 ranks: 0 and 1 on guest a, which runs mpirun, and 2 and 3 on guest b.

# Without ETH_DGID_CHECK=n, UCX's UD wire-up times out on rxe.
OVER_UCX=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
  -x "UCX_TLS=rc_verbs,ud_verbs,self" -x UCX_UD_VERBS_ETH_DGID_CHECK=n)

launch_ring() { # ROUNDS
  limited mpirun --allow-run-as-root -n 4 --host "$NAME:2,$PEER:2" --bind-to none \
    --mca plm_rsh_agent "$TESTS/demo/remote-shell" --mca mpi_yield_when_idle 1 \
    --mca btl self --mca osc pt2pt "${OVER_UCX[@]}" -x PATH \
    rdmatrace record -o trace -- mpi_ring "$1" "$PIDS"
}

serve_ring() { # [RANK TO KILL]
  wait_until test -e "$MAILBOX" || return
  limited bash "$MAILBOX" &
  [[ ! ${1:-} ]] || { wait_until test -s "$PIDS/rank-$1" && kill -KILL "$(<"$PIDS/rank-$1")"; }
  wait
  touch "$MAILBOX.done"
}

ring() { # ROUNDS [RANK TO KILL]
  local status
  export MAILBOX=/job/${PWD##*/}.command
  PIDS=/tmp/${PWD##*/} LIMIT=300
  mkdir "$PIDS"
  meet ready
  if [[ $NAME == a ]]; then launch_ring "$1"; else serve_ring "${2:-}"; fi
  status=$?
  meet ended
  return $status
}

ranks_are_on_both_hosts() {
  equal "$(jq -r '[.processes[] | "\(.rank)\(.host)"] | sort | join(" ")' report.json)" "0a 1a 2b 3b" ranks
}

run_mpi_healthy() { ring 10; }
check_mpi_healthy() {
  succeeded
  has a.out "4 ranks passed the token 10 times"
  lacks a.out 'rdmatrace: error'
  report trace
  ranks_are_on_both_hosts
  findings_are ""
  no_gaps
}

run_mpi_killed() { ring 0 2; }
check_mpi_killed() {
  report trace
  ranks_are_on_both_hosts
  findings_are "error confirmed peer.exited"
  equal "$(jq -c '.findings[0] | [.rank, .ranks, .host]' report.json)" '[2,[2],"b"]' "the dead rank"
  has report.txt "1 root cause"
  matches report.txt 'rank 2 \(host b, pid [0-9]+\) was killed by SIGKILL'
  has report.txt "ranks 0-1, 3"
  alone_confirms_only peer.exited trace/{a,b}-*
  equal "$(jq '.findings[] | select(.confidence == "confirmed" and .rank != 2).rank' alone-?.json)" "" "ranks blamed from one host"
}
