# shellcheck shell=bash
# The benchmark's section on the emulated mlx5 adapter, under the real libmlx5 and UCX.

against_untraced() { # WHAT TARGET PROGRAM [ARGUMENT]...
  row "$1" "$(instructions recorded "${@:3}")" "$(instructions untraced "${@:3}")" "$2"
}

measure_mlx5() (
  local file transport mode style way run
  unset LD_LIBRARY_PATH
  export BUILD PATH=$TESTS/mlx5:$PATH
  for file in "$TESTS"/lib/check.sh "$TESTS"/mlx5/{fabric,ucx,cost}.sh; do
    # shellcheck source=/dev/null
    . "$file"
  done
  start_fabric
  hosts 1

  heading "UCX: instructions for an operation" traced untraced
  for transport in rc dc; do
    for mode in devx verbs; do
      use_ucx $transport $mode
      against_untraced "${transport}_mlx5, queues made through $mode" 1.01 bench_ucx 500
    done
  done
  UCX_TLS=rc_verbs,ud_verbs against_untraced "rc_verbs, which does call verbs" "" bench_ucx 500

  heading "libmlx5: instructions for a write and its poll" traced untraced
  against_untraced "ibv_post_send and ibv_poll_cq" "" bench_provider 100
  against_untraced "ibv_wr_* and an extended CQ" "" bench_provider 100 extended

  for ((run = 0; run < RUNS * 3; run++)); do
    for style in plain extended; do
      for way in untraced preloaded; do
        echo "$style $($way 1 bench_provider 200 $style)" >>"ns_mlx5.$way"
      done
    done
  done
  heading "libmlx5: ns for a write and its poll" traced untraced
  row "ibv_post_send and ibv_poll_cq" "$(best ns_mlx5.preloaded plain)" "$(best ns_mlx5.untraced plain)"
  row "ibv_wr_* and an extended CQ" "$(best ns_mlx5.preloaded extended)" "$(best ns_mlx5.untraced extended)"
)
