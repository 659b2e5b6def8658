# shellcheck shell=bash disable=SC2154 # start_ring sets $ranks
# Jobs that work and are slow, their healthy twins, and `diff`.

# MEANWHILE, if set, is a command that runs once the client is writing.
stream_pair() { # ARGUMENT...
  local pids=()
  keep server recorded 1 stream server "$@" &
  pids+=($!)
  keep client recorded 2 stream client "$@" &
  pids+=($!)
  wait_until test -e streaming.note -o -e client.status
  ${MEANWHILE:-}
  wait "${pids[@]}"
  succeeded server
  succeeded client
  report trace
}

set_sysfs() { echo "$3" >"$MLX5EMU_FABRIC/node$1/sys/class/infiniband/mlx5_0/$2"; } # HOST FILE TEXT

is_slow_by() { # "CONFIDENCE ID" VALUE...
  findings_are "warning $1"
  has_values host=node2 'cost_percent=[1-9][0-9]*' "${@:2}"
}

congested() { # COUNTER [OPTION]...
  hosts 2 "${@:2}"
  fabric 2 mlx5_0 delay 5
  MEANWHILE="fabric 2 mlx5_0 count $1 100000000000" stream_pair 3
  is_slow_by "likely slow.congestion" "counters=$1 +100000000000"
  has client.out '[slow.congestion]'
}

lossy() {
  hosts 2
  fabric 2 mlx5_0 delay 5
  MEANWHILE="fabric 2 mlx5_0 lose 20" stream_pair 3
  is_slow_by "likely slow.packet-loss" timeout_ms=67
}

# The counters are another job's: this one's requests are never held up.
moved_by_another_job() { # COUNTER
  hosts 2
  MEANWHILE="fabric 2 mlx5_0 count $1 100000" stream_pair 0
  findings_are ""
}

only_far_away() {
  hosts 2
  fabric 2 mlx5_0 delay 5
  MEANWHILE="fabric 1 mlx5_0 count port_xmit_wait 100000000000" stream_pair 3
  all_is_well server client
}

test_slow_network() {
  side_by_side 'congested port_xmit_wait' 'congested rp_cnp_handled roce' lossy only_far_away \
    'moved_by_another_job local_ack_timeout_err'
}

# The emulated adapter has no speed of its own, so the links are said to be slower than it is.
narrow_pcie() { # WIDTH FINDING
  hosts 2
  fabric 2 mlx5_0 delay 5
  set_sysfs 2 device/current_link_width "$1"
  set_sysfs 2 device/current_link_speed '0.1 GT/s PCIe'
  set_sysfs 2 device/max_link_speed '0.1 GT/s PCIe'
  stream_pair 3
  findings_are "$2"
  keep doctor untraced 2 rdmatrace doctor
  if [[ $2 ]]; then
    has_values host=node2 pcie_width=1 pcie_max_width=16
    has doctor.out '[slow.link]'
  else
    lacks doctor.out slow.link
  fi
}

slow_port() {
  hosts 2
  fabric 2 mlx5_0 delay 5
  set_sysfs 2 ports/1/rate '0.1 Gb/sec (1X SDR)'
  stream_pair 3
  is_slow_by "likely slow.link" rate_mbps=100 usual_rate_mbps=100000
}

test_slow_links() { side_by_side 'narrow_pcie 1 "warning likely slow.link"' 'narrow_pcie 16 ""' slow_port; }

straggles() { # RANK
  hosts 4
  set_sysfs $(($1 + 1)) fw_ver 20.31.1014
  LATE_RANK=$1 LATE_HOW=straggle start_ring recorded 4 14
  wait "${ranks[@]}"
  report trace
  findings_are "warning likely slow.straggler"
  has_values "rank=$1" differs_in=firmware own_value=20.31.1014
  rdmatrace stats --json trace >stats.json
  equal "$(jq -c "[.rates[] | select(.rank == ($1, ($1 + 1) % 4)) | .waiting_percent > 50]" stats.json)" '[false,true]' \
    "whether it and the next rank mostly waited"
  rdmatrace report --html report.html trace >/dev/null 2>&1
  matches report.html "Time spent waiting.*>r$1 .*% straggler"
  rdmatrace export trace >export.json
  equal "$(jq '[.traceEvents[] | select(.ph == "C" and (.name | test("waiting"))).pid] | unique | length' export.json)" 4 "tracks"
}

all_straggle() {
  hosts 4
  LATE_RANK=all LATE_HOW=straggle start_ring recorded 4 14
  wait "${ranks[@]}"
  all_is_well rank{0..3}
}

test_straggler() { side_by_side 'straggles 0' 'straggles 3' all_straggle; }

differs_first_in() { # RUN KIND NAME GOOD BAD
  keep diff rdmatrace diff --json good/trace "$1/trace"
  equal "$(<diff.status)" 1 "diff's exit status"
  equal "$(jq -r '.differences[0] | "\(.kind) \(.name) \(.good) \(.bad)"' diff.out)" "${*:2}" "the first difference"
}

run_as() { # NAME ARGUMENT...
  ln -s "$PWD" "../$1"
  hosts 2 roce
  fabric 2 mlx5_0 delay 5
  stream_pair 3 "${@:2}"
}

test_diff_puts_the_change_first() {
  side_by_side 'run_as '{good,again}' 4096 3' 'run_as mtu 2048 3' 'run_as gid 4096 1' \
    'NCCL_IB_SL=3 run_as variable 4096 3' 'MEANWHILE="fabric 2 mlx5_0 lose 20" run_as loss 4096 3'
  keep same rdmatrace diff good/trace again/trace
  succeeded same
  has same.out 'no difference'
  differs_first_in mtu qp path_mtu 4096 2048
  differs_first_in gid qp sgid_index 3 1
  differs_first_in variable variable NCCL_IB_SL null 3
  rdmatrace diff good/trace loss/trace >diff.out
  equal "$(sed -n 3p diff.out)" 'finding: slow.packet-loss' "the first difference"
  has diff.out 'counters: loss'
  keep missing rdmatrace diff good/trace nowhere
  equal "$(<missing.status)" 2 "diff's exit status"
}
