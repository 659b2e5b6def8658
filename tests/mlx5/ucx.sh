# shellcheck shell=bash
# UCX on its direct path, where it writes the queues itself. Apart from what use_ucx sets, it has
# its default settings. OTHER_UCX names another UCX to use.

use_ucx() { # rc|dc|ud devx|verbs
  export UCX_TLS=$1_mlx5 UCX_IB_MLX5_DEVX=n
  [[ $1 != rc ]] || UCX_TLS=rc_x # This adds UD, which RC needs to connect.
  [[ $2 != devx ]] || UCX_IB_MLX5_DEVX=y
  [[ ${OTHER_UCX:-} ]] || return 0
  # The prefix's other programs and libraries must not replace the system's.
  mkdir other-ucx
  ln -s "$OTHER_UCX"/bin/ucx_{info,perftest} "$OTHER_UCX"/lib/{ucx,libuc[mpst].so*,libibverbs.so*,libmlx5.so*} other-ucx
  export PATH=$PWD/other-ucx:$PATH LD_LIBRARY_PATH=$PWD/other-ucx
}

ucx_perftest_is_silent() { # TEST SIZE
  same_when_recorded "$1" stock_pair ucx_perftest -t "$1" -s "$2" -n 200 -w 10 -f
  matches client.out '^(Final:)? +200 '
}

# Three ranks, each on its own host. mpirun itself is on host 1 and talks over loopback.
mpi_job() { # WAY COMMAND...
  local recorder=()
  [[ $1 == untraced ]] || recorder=(rdmatrace record -o trace --)
  keep mpi untraced 1 mpirun --allow-run-as-root -n 3 --oversubscribe --bind-to none \
    --mca oob_tcp_if_include lo --mca plm isolated --mca btl self --mca osc ucx --mca mpi_yield_when_idle 1 \
    --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any on-host rank "${recorder[@]}" "${@:2}"
}

ucx_is_silent() { # TRANSPORT devx|verbs [OPTION]...
  hosts 3 "${@:3}"
  use_ucx "$1" "$2"
  ucx_perftest_is_silent tag_lat 1024
  # One-sided tests have a fence, for which UCX 1.22 without DEVX reads through a key that it made up.
  if [[ $2 == devx ]]; then ucx_perftest_is_silent ucp_put_bw 65536; else ucx_perftest_is_silent tag_bw 65536; fi
  same_when_recorded mpi mpi_job mpi_ring 5
  has mpi.out "3 ranks passed the token 5 times"
}

test_ucx_rc_devx() { ucx_is_silent rc devx; }
test_ucx_rc_verbs() { ucx_is_silent rc verbs; }
test_ucx_dc_devx() { ucx_is_silent dc devx; }
test_ucx_dc_verbs() { ucx_is_silent dc verbs; }
test_ucx_ud_devx() { ucx_is_silent ud devx; }
test_ucx_ud_verbs() { ucx_is_silent ud verbs; }

ucp_is_silent() { # TRANSPORT devx|verbs [OPTION]...
  hosts 2 "${@:3}"
  use_ucx "$1" "$2"
  same_when_recorded ucp fault_pair ucp_fault none
}

# UCX goes on without what it cannot have.
test_ucx_without_device_memory() { ucp_is_silent rc devx memory=absent; }
test_ucx_with_device_memory_used_up() { ucp_is_silent dc verbs memory=used; }

# Newer releases look for an IP route to the peer, and the real machine's table has none.
ucp_is_silent_on_roce() { UCX_IB_ROCE_REACHABILITY_MODE=all UCX_WARN_UNUSED_ENV_VARS=n ucp_is_silent "$@" roce; }
test_ucx_rc_on_roce() { ucp_is_silent_on_roce rc devx; }
test_ucx_dc_on_roce() { ucp_is_silent_on_roce dc verbs; }

# Runs ucp_fault, and checks that UCX itself got the error CQE that the fault should give.
ucp_fault_fires() { # WAY FAULT [handler]
  local error='Remote access'
  [[ $2 != kill ]] || error='Transport retry count exceeded'
  step "$2${3:+-$3}"
  # The timer is shortened from 1 s. UCX logs an error that it handles at the level "diag".
  UCX_RC_TIMEOUT=50ms UCX_DC_MLX5_TIMEOUT=50ms UCX_LOG_LEVEL=diag UCX_HANDLE_ERRORS=none \
    UCX_WARN_UNUSED_ENV_VARS=n fault_pair "$1" ucp_fault "${@:2}"
  has client.out verified=
  matches client.out "$error.* on mlx5_0:1"
  matches client.status '^(0|134)$'
  [[ ! ${3:-} ]] || succeeded client
}
