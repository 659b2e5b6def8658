# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# Healthy, unmodified programs on one host, at the `errors` level, and at `full` with --check.
# Devices: rxe siw
HOSTS=1 CPUS=1
NEWER=$BUILD/rdma-core-65

ON_BOTH="mpi_ofi fio_write fi_rdm fi_msg devinfo rping ucmatose rdma_server rstream write_bw_cm send_lat_cm rspreload"
ON_RXE="mpi_ucx ucx_tag rping_ownqp rc rc_events rc_newapi ud send_bw write_bw read_lat"
ERRORS_LEVEL_ON_RXE="uc srq atomic_lat low_memlock late_lookups"

# A case is WORKLOAD.LEVEL, and 65.WORKLOAD.LEVEL runs on rdma-core 65.
cases() {
  local name
  for name in $ON_BOTH $([[ $DEVICE == rxe ]] && echo "$ON_RXE"); do printf '%s.errors\n%s.full\n' "$name" "$name"; done
  printf '65.%s\n' rping.errors
  [[ $DEVICE == rxe ]] || return 0
  for name in $ERRORS_LEVEL_ON_RXE; do echo "$name.errors"; done
  printf '65.%s\n' fi_rdm.errors rc_newapi.full write_bw_cm.errors
}

prepare_host() { "$TESTS/lab/get-rdma-core-65" "$BUILD"; }

prepare_guest() {
  start_system_daemon
}

# Each case has its own $PORT, so that one left in TIME_WAIT is not in the way.
pair() { # cm|tcp "SERVER" "CLIENT"
  local server_words client_words status
  read -ra server_words <<<"$2"
  read -ra client_words <<<"$3"
  start_server "$1:$PORT" limited "${server_words[@]}"
  limited "${client_words[@]}"
  status=$?
  ((status == 0)) || stop_server
  wait "$server" && return $status
}
both() { pair "$1" "${*:2} -p $PORT" "${*:2} -p $PORT $SELF"; }
cm_example() { pair cm "$* -p $PORT" "$* -p $PORT -s $SELF"; }
rping_pair() { pair cm "rping -s $* -a $SELF -p $PORT" "rping -c $* -a $SELF -p $PORT"; }

wl_devinfo() { limited ibv_devinfo -v; }
wl_rping() { rping_pair -C 3 -V; }
wl_rping_ownqp() { rping_pair -q -C 3 -V; }
wl_ucmatose() { cm_example ucmatose -m -c 2 -C 5; }
wl_rdma_server() { pair cm "rdma_server -p $PORT" "rdma_client -p $PORT -s $SELF"; }
wl_rstream() { cm_example rstream -S 1024 -C 5 -I 1; }

# An ordinary socket program, carried over rsockets by a second preload.
wl_rspreload() { cm_example env LD_PRELOAD="$LD_PRELOAD:$(echo /usr/lib/*/rsocket/librspreload.so)" rstream -T s -S 1024 -C 5 -I 1; }
wl_late_lookups() { LD_PRELOAD=$LD_PRELOAD:$BUILD/tests/bin/liblate_lookups.so wl_rping; }

wl_rc() { both tcp ibv_rc_pingpong -g 1 -n 10 -c; }
wl_rc_events() { both tcp ibv_rc_pingpong -g 1 -n 10 -e; }
wl_rc_newapi() { both tcp ibv_rc_pingpong -g 1 -n 10 -N; }
wl_ud() { both tcp ibv_ud_pingpong -g 1 -n 10 -s 512; }
wl_uc() { both tcp ibv_uc_pingpong -g 1 -n 10; }
wl_srq() { both tcp ibv_srq_pingpong -g 1 -n 10 -q 2; }
wl_low_memlock() { both tcp prlimit --memlock=16384 setpriv --bounding-set=-ipc_lock ibv_rc_pingpong -g 1 -n 10; }

wl_send_bw() { both tcp ib_send_bw -x 1 -F -n 20 -s 4096; }
wl_write_bw() { both tcp ib_write_bw -x 1 -F -n 20 -s 4096; }
wl_read_lat() { both tcp ib_read_lat -x 1 -F -n 20; }
wl_atomic_lat() { both tcp ib_atomic_lat -x 1 -F -n 20; }
wl_write_bw_cm() { listen_first "$PORT" both cm ib_write_bw -R -F -n 20 -s 4096; }
wl_send_lat_cm() { listen_first "$PORT" both cm ib_send_lat -R -F -n 20; }

fabric_pair() { pair tcp "fi_pingpong $* -B $PORT" "fi_pingpong $* -P $PORT $SELF"; }
wl_fi_msg() { fabric_pair -p verbs -e msg -I 5 -S 4096 -c; }
# Without FI_UNIVERSE_SIZE, rxm asks for a CQ that rxe refuses. programs/close_together.c says why it is here.
wl_fi_rdm() {
  FI_UNIVERSE_SIZE=2 CONTROL_PORT=$PORT LD_PRELOAD=$LD_PRELOAD:$BUILD/tests/bin/libclose_together.so \
    fabric_pair -p 'verbs;ofi_rxm' -e rdm -I 5 -S 4096
}

# Without ETH_DGID_CHECK=n, UCX's UD wire-up times out on rxe.
ucx() { UCX_TLS=rc_verbs,ud_verbs,self UCX_UD_VERBS_ETH_DGID_CHECK=n "$@"; }
wl_ucx_tag() { ucx both tcp ucx_perftest -t tag_bw -s 65536 -n 10 -w 1; }

mpi() {
  limited mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2 \
    --mca btl self --mca osc pt2pt "$@" NPopenmpi -l 16384 -u 65536 -n 2 -p 0 -o "/tmp/np.$PORT"
}
wl_mpi_ucx() { ucx mpi --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any; }
wl_mpi_ofi() { FI_UNIVERSE_SIZE=2 mpi --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'; }

# fio exits 0 even when it is rejected, so look for the 64 KiB. Its job is a forked child.
wl_fio_write() {
  local job="fio --name=j --ioengine=rdma --port=$PORT --bs=4k --size=64k --iodepth=1"
  pair cm "$job --rw=read" "$job --rw=write --hostname=$SELF --verb=write" | tee fio.txt
  grep -q '^ *WRITE:.*io=64.0KiB' fio.txt
}

workload_of() {
  local name=${1#65.}
  echo "${name%.*}"
}

# Starting a recording takes longer than most workloads, so those of one level share theirs. A case
# tells its own processes by their pids, which the guest gives out in order.
run_workloads() { # CASE...
  local name
  for name; do
    PORT=$((PORT + 10))
    (
      cd "$name" || exit
      SECONDS=0
      [[ $name != 65.* ]] || export LD_LIBRARY_PATH=$NEWER/lib
      "wl_$(workload_of "$name")" >a.out 2>&1
      echo $? >a.status
      echo "$BASHPID $(</proc/sys/kernel/ns_last_pid)" >pids
      echo "$name: ${SECONDS}s"
    )
  done
}

run_cases() {
  local level names PORT=20000
  for level in errors full; do
    mapfile -t names < <(printf '%s\n' "$@" | grep "\.$level$")
    ((${#names[@]} == 0)) || RDMATRACE_CHECK=$([[ $level == full ]] && echo 1) rdmatrace record -o $level --level $level -- \
      bash -c "$(declare -f; declare -p LIMIT PORT NEWER); run_workloads ${names[*]}"
    PORT=$((PORT + 1000))
  done
}

# The first check of a level reads its trace for all of them.
read_shared_trace() ( # LEVEL
  cd "../$1" || fail "nothing was recorded"
  exec {lock}>../"$1".lock
  flock "$lock"
  [[ -e events.txt ]] && return
  report .
  babeltrace2 . | grep -E 'rdmatrace(:qp_snapshot|_data:send_wr[a-z_]*):' >events.new
  mv events.new events.txt
)

keep_own_processes() { # LEVEL
  local first last
  read -r first last <pids
  jq "(.findings, .processes) |= map(select(.pid > $first and .pid <= $last))" "../$1/report.json" >report.json
  awk -v first="$first" -v last="$last" 'match($0, / tid = [0-9]+/) {
    tid = substr($0, RSTART + 7, RLENGTH - 7) + 0; if (tid > first && tid <= last) print }' "../$1/events.txt" >events.txt
  [[ ! $(findings) ]] || cp "../$1/report.txt" .
}

counts_are() { # REQUESTS COMPLETIONS BYTES RECEIVED
  equal "$(snapshot_total events.txt qp_snapshot send_posted)" "$1" requests
  equal "$(snapshot_total events.txt qp_snapshot send_completed)" "$2" completions
  equal "$(snapshot_total events.txt qp_snapshot send_bytes)" "$3" bytes
  equal "$(snapshot_total events.txt qp_snapshot recv_completed)" "$4" receives
  [[ $PWD == *.errors ]] || equal "$(grep -c rdmatrace_data:send_wr events.txt)" "$1" "requests at the full level"
}

check_case() {
  local file
  succeeded
  for file in *.out; do
    lacks <(grep -v 'warning: .*EBUSY \[destroy.still-in-use\]' "$file") 'rdmatrace: (error|warning)'
  done
  read_shared_trace "${1##*.}" || exit
  keep_own_processes "${1##*.}"
  equal "$(findings | sed -E 's/warning [a-z]+ destroy.still-in-use(, )?//g')" "" findings
  (($(jq '.processes | length' report.json) >= $([[ $1 == devinfo.* ]] && echo 1 || echo 2))) || fail "a process was not seen"
  no_gaps
  case $(workload_of "$1") in
    fi_rdm) equal "$(cat ./*.out | grep -c 'closed together')" 2 "ends that waited for each other" ;;
    rc | rc_events | rc_newapi | uc | low_memlock) counts_are 20 20 $((20 * 4096)) 20 ;;
    ud) counts_are 20 20 $((20 * 512)) 20 ;;
    send_bw) counts_are 20 "$PERFTEST_COMPLETIONS" $((20 * 4096)) 20 ;;
    write_bw) counts_are 20 "$PERFTEST_COMPLETIONS" $((20 * 4096)) 0 ;;
    read_lat) counts_are 20 20 $((20 * 2)) 0 ;;
    atomic_lat) counts_are 20 20 $((20 * 8)) 0 ;;
  esac
}

# The bandwidth tests signal one request in every "CQ Moderation", which is 20 here.
PERFTEST_COMPLETIONS=1
