# shellcheck shell=bash
# A job that uses verbs as NCCL does: three ranks on three hosts, each with two adapters.

two_rails() { # [OPTION]...
  local host
  hosts 3 "$@"
  for host in 1 2 3; do fabric $host mlx5_1 add "$@"; done
}

# A rank on each host. It returns once all are under way.
start_ring() { # WAY SIZE ARGUMENT...
  local rank way
  ranks=()
  for ((rank = 0; rank < $2; rank++)); do
    way=$1
    [[ $rank != "${UNTRACED_RANK:-}" ]] || way=untraced
    RANK=$rank WORLD_SIZE=$2 keep rank$rank "$way" $((rank + 1)) allreduce "${@:3}" &
    ranks+=($!)
  done
  for ((rank = 0; rank < $2; rank++)); do wait_until test -e running-$rank.note -o -e rank$rank.status; done
}

# Enough rounds for the table of messages to wrap.
healthy_allreduce() { # WAY
  start_ring "$1" 3 70
  wait "${ranks[@]}"
  has rank0.out "70 correct rounds on 2 adapters"
}

test_allreduce_healthy() { two_rails && same_when_recorded job healthy_allreduce; }
test_allreduce_healthy_on_roce() { two_rails roce && same_when_recorded job healthy_allreduce; }
test_allreduce_preloaded_skips_a_port_that_is_down() {
  two_rails
  fabric 2 mlx5_2 add
  fabric 2 mlx5_2 link down
  healthy_allreduce preloaded
  all_is_well rank{0,1,2}
}

# Harms mlx5_1 of host 2, which is rank 1's, in a job under way. Every watchdog then aborts its rank.
harm_is_the_root_cause() { # "CONFIDENCE ID" COMMAND...
  local key=
  fabric 2 mlx5_1 count symbol_error 70707
  NCCL_IB_TIMEOUT=14 start_ring recorded 3 0 4
  fabric 2 mlx5_0 count port_rcv_errors 50505
  fabric 2 mlx5_1 "${@:2}"
  wait "${ranks[@]}"
  equal "$(cat rank?.status | xargs)" "134 134 134" "exit statuses"
  report trace
  findings_are "error $1"
  # With a lost link, rank 1 may have no request under way, and then only its neighbours fail.
  [[ $2 != link ]] || key=port_down_
  has_values "${key}"{host=node2,device=mlx5_1,port=1}
}

test_allreduce_lost_link() {
  two_rails
  harm_is_the_root_cause "likely network.link-lost" link down
  # The counters are those of this port, and only what they have gained.
  has report.txt 'link_downed +1'
  lacks report.txt 'symbol_error|port_rcv_errors'
}

test_allreduce_fatal_adapter() { two_rails && harm_is_the_root_cause "confirmed host.device-failed" fatal; }
test_allreduce_removed_adapter() { two_rails && harm_is_the_root_cause "confirmed host.device-removed" remove; }

# Each rail is a subnet with the LIDs 1 to 3, but in another order, and all QP numbers are alike.
test_allreduce_two_subnets() {
  local host
  hosts 3
  for host in 1 2 3; do fabric $host mlx5_1 add subnet=1 lid=$((host % 3 + 1)) sm-lid=9; done
  harm_is_the_root_cause "likely network.link-lost" link down
  lacks report.json peer_ambiguous
}
