# shellcheck shell=bash
# An Open MPI job of 4 ranks: 0 and 1 on guest a, which runs mpirun, and 2 and 3 on guest b.

# Without ETH_DGID_CHECK=n, UCX's UD wire-up times out on rxe.
OVER_UCX=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
  -x "UCX_TLS=rc_verbs,ud_verbs,self" -x UCX_UD_VERBS_ETH_DGID_CHECK=n)
OVER_LIBFABRIC=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm' -x FI_UNIVERSE_SIZE=4)
TRACER=(rdmatrace record -o trace --)

launch() { # ucx|libfabric PROGRAM...
  local -n transport=OVER_${1^^}
  limited mpirun --allow-run-as-root -n 4 --host "$NAME:2,$PEER:2" --bind-to none \
    --mca plm_rsh_agent "$TESTS/demo/remote-shell" --mca mpi_yield_when_idle 1 \
    --mca btl self --mca osc pt2pt "${transport[@]}" -x PATH \
    "${TRACER[@]}" "${@:2}"
}

pid_folder() { echo "/tmp/${PWD##*/}"; }

serve_ranks() { # [RANK TO KILL]
  wait_until test -e "$MAILBOX" || return
  limited bash "$MAILBOX" &
  [[ ! ${1:-} ]] || { wait_until test -s "$(pid_folder)/rank-$1" && kill -KILL "$(<"$(pid_folder)/rank-$1")"; }
  wait
  touch "$MAILBOX.done"
}

# Kills the rank VICTIM, if that is set.
mpi_job() { # ucx|libfabric PROGRAM...
  local status
  export MAILBOX=/job/${PWD##*/}.command
  LIMIT=300
  mkdir "$(pid_folder)"
  meet ready
  if [[ $NAME == a ]]; then launch "$@"; else serve_ranks "${VICTIM:-}"; fi
  status=$?
  meet ended
  return $status
}

ranks_are_on_both_hosts() {
  equal "$(jq -r '[.processes[] | "\(.rank)\(.host)"] | sort | join(" ")' report.json)" "0a 1a 2b 3b" ranks
}

run_mpi_healthy() { mpi_job ucx mpi_ring 10; }
check_mpi_healthy() {
  succeeded
  has a.out "4 ranks passed the token 10 times"
  lacks a.out 'rdmatrace: error'
  report trace
  ranks_are_on_both_hosts
  findings_are ""
  no_gaps
}

run_mpi_killed() { VICTIM=2 mpi_job ucx mpi_ring 0 "$(pid_folder)"; }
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

absent_rank_is() { # RANK
  report trace
  ranks_are_on_both_hosts
  findings_are "error likely hang.absent-peer"
  equal "$(jq -c '.findings[0] | [.rank, .ranks]' report.json)" "[$1,[$1]]" "the absent rank"
  alone_confirms_only "" trace/{a,b}-*
}

run_mpi_hung() { mpi_job ucx mpi_hang 3 8; }
check_mpi_hung() { absent_rank_is 3; }

run_mpi_hung_over_libfabric() { mpi_job libfabric mpi_hang 0 8; }
check_mpi_hung_over_libfabric() { absent_rank_is 0; }

run_mpi_deadlock() { mpi_job ucx mpi_hang cycle 8; }
check_mpi_deadlock() {
  report trace
  findings_are "error likely hang.deadlock"
}

run_mpi_straggler() { mpi_job ucx mpi_hang 2 late; }
check_mpi_straggler() {
  succeeded
  report trace
  findings_are "warning likely slow.straggler"
  has_value rank=2
}

reports_a_hang() { # ROUND
  local found
  found=$(rdmatrace report trace | grep -c hang.absent-peer)
  meet "read-$1"
  ((found))
}

# Both hosts ask at the same time, until the job has hung for long enough.
run_mpi_attached() {
  local round TRACER=(env LD_PRELOAD="$LIBRARY")
  mpi_job ucx mpi_hang 1 250 &
  wait_until pgrep -x mpi_hang
  for ((round = 0; round < 20; round++)); do
    rm -rf "trace/$NAME"-*
    rdmatrace attach --for 3 -o trace
    meet "asked-$round"
    ! reports_a_hang $round || break
  done
  # shellcheck disable=SC2046 # a list of pids
  kill $(pgrep -x mpi_hang)
  wait $!
}
check_mpi_attached() { absent_rank_is 1; }
