# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server sets $server
# Healthy, unmodified programs on one host, at the `errors` and `full` levels.
# Devices: rxe siw
HOSTS=1

ON_BOTH="devinfo rping ucmatose rdma_server rstream write_bw_cm send_lat_cm fi_msg fi_rdm fio_write mpi_ofi rspreload"
ON_RXE="rping_ownqp rc rc_events rc_newapi ud uc srq send_bw write_bw read_lat atomic_lat ucx_tag mpi_ucx low_memlock"

cases() {
  local name
  for name in $ON_BOTH $([[ $DEVICE == rxe ]] && echo "$ON_RXE"); do printf '%s.errors\n%s.full\n' "$name" "$name"; done
}

prepare_guest() { start_system_daemon; }

pair() { # PORT "SERVER" "CLIENT"
  local server_words client_words status
  read -ra server_words <<<"$2"
  read -ra client_words <<<"$3"
  start_server "$1" limited "${server_words[@]}"
  limited "${client_words[@]}"
  status=$?
  ((status == 0)) || stop_server
  wait "$server" && return $status
}
both() { pair "$1" "${*:2}" "${*:2} $SELF"; }

wl_devinfo() { limited ibv_devinfo -v; }
wl_rping() { pair cm:7174 "rping -s -a $SELF -C 3 -V" "rping -c -a $SELF -C 3 -V"; }
wl_rping_ownqp() { pair cm:7174 "rping -s -q -a $SELF -C 3 -V" "rping -c -q -a $SELF -C 3 -V"; }
wl_ucmatose() { pair cm:7471 "ucmatose -m -c 2 -C 5" "ucmatose -m -c 2 -C 5 -s $SELF"; }
wl_rdma_server() { pair cm:7471 rdma_server "rdma_client -s $SELF"; }
wl_rstream() { pair cm:7471 "rstream -S 1024 -C 5 -I 1" "rstream -S 1024 -C 5 -I 1 -s $SELF"; }

# An ordinary socket program, carried over rsockets by a second preload.
wl_rspreload() {
  local wrap
  wrap="env LD_PRELOAD=$LD_PRELOAD:$(echo /usr/lib/*/rsocket/librspreload.so) rstream -T s -S 1024 -C 5 -I 1"
  pair cm:7471 "$wrap" "$wrap -s $SELF"
}

wl_rc() { both tcp:18515 ibv_rc_pingpong -g 1 -n 10 -c; }
wl_rc_events() { both tcp:18515 ibv_rc_pingpong -g 1 -n 10 -e; }
wl_rc_newapi() { both tcp:18515 ibv_rc_pingpong -g 1 -n 10 -N; }
wl_ud() { both tcp:18515 ibv_ud_pingpong -g 1 -n 10 -s 512; }
wl_uc() { both tcp:18515 ibv_uc_pingpong -g 1 -n 10; }
wl_srq() { both tcp:18515 ibv_srq_pingpong -g 1 -n 10 -q 2; }
wl_low_memlock() { both tcp:18515 prlimit --memlock=16384 setpriv --bounding-set=-ipc_lock ibv_rc_pingpong -g 1 -n 10; }

wl_send_bw() { both tcp:18515 ib_send_bw -x 1 -F -n 20 -s 4096; }
wl_write_bw() { both tcp:18515 ib_write_bw -x 1 -F -n 20 -s 4096; }
wl_read_lat() { both tcp:18515 ib_read_lat -x 1 -F -n 20; }
wl_atomic_lat() { both tcp:18515 ib_atomic_lat -x 1 -F -n 20; }
wl_write_bw_cm() { both cm:18515 ib_write_bw -R -F -n 20 -s 4096; }
wl_send_lat_cm() { both cm:18515 ib_send_lat -R -F -n 20; }

# Without FI_UNIVERSE_SIZE, rxm asks for a CQ that rxe refuses.
wl_fi_msg() { both tcp:47592 fi_pingpong -p verbs -e msg -I 5 -S 4096 -c; }
wl_fi_rdm() { FI_UNIVERSE_SIZE=2 both tcp:47592 fi_pingpong -p 'verbs;ofi_rxm' -e rdm -I 5 -S 4096; }

# Without ETH_DGID_CHECK=n, UCX's UD wire-up times out on rxe.
ucx() { UCX_TLS=rc_verbs,ud_verbs,self UCX_UD_VERBS_ETH_DGID_CHECK=n "$@"; }
wl_ucx_tag() { ucx both tcp:13337 ucx_perftest -t tag_bw -s 65536 -n 10 -w 1; }

mpi() {
  limited mpirun --allow-run-as-root --oversubscribe -n 2 --mca btl self --mca osc pt2pt "$@" \
    NPopenmpi -l 16384 -u 65536 -n 2 -p 0 -o /tmp/np.out
}
wl_mpi_ucx() { ucx mpi --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any; }
wl_mpi_ofi() { FI_UNIVERSE_SIZE=2 mpi --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'; }

# fio exits 0 even when it is rejected, so look for the 64 KiB. Its job is a forked child.
wl_fio_write() {
  local job="fio --name=j --ioengine=rdma --port=8998 --bs=4k --size=64k --iodepth=1"
  pair cm:8998 "$job --rw=read" "$job --rw=write --hostname=$SELF --verb=write" | tee fio.txt
  grep -q '^ *WRITE:.*io=64.0KiB' fio.txt
}

# One `record` covers both sides: the shell that starts them makes no RDMA call itself.
run_case() {
  rdmatrace record -o trace --level "${1#*.}" -- \
    bash -c "$(declare -f; declare -p LIMIT); wl_${1%.*}"
}

counts_are() { # REQUESTS COMPLETIONS BYTES RECEIVED
  equal "$(snapshot_total trace qp_snapshot send_posted)" "$1" requests
  equal "$(snapshot_total trace qp_snapshot send_completed)" "$2" completions
  equal "$(snapshot_total trace qp_snapshot send_bytes)" "$3" bytes
  equal "$(snapshot_total trace qp_snapshot recv_completed)" "$4" receives
  [[ $PWD == *.errors ]] || equal "$(babeltrace2 trace | grep -c rdmatrace_data:send_wr)" "$1" "requests at the full level"
}

check_case() {
  local file
  succeeded
  for file in *.out; do
    lacks <(grep -v 'warning: .*EBUSY \[destroy.still-in-use\]' "$file") 'rdmatrace: (error|warning)'
  done
  report trace
  equal "$(findings | sed -E 's/warning [a-z]+ destroy.still-in-use(, )?//g')" "" findings
  (($(jq '.processes | length' report.json) >= $([[ $1 == devinfo.* ]] && echo 1 || echo 2))) || fail "a process was not seen"
  no_gaps
  case ${1%.*} in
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
