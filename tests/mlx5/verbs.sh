# shellcheck shell=bash
# Faults through the real libmlx5, posted both by ibv_post_send and by ibv_wr_*.

verbs_fault_is() { # FAULT ID [OPTION]...
  local style
  hosts 2 "${@:3}"
  for style in plain extended; do
    step $style
    fault_pair recorded verbs_fault "$1" $style
    succeeded client
    [[ $1 == kill ]] || succeeded server
    report trace
    findings_are "${2:+error confirmed $2}"
    case $1 in
      bounds) has_both_sides_bounds ;;&
      bounds | rkey | permission | lkey | no-receive) has_value "vendor_err=$(printed client vendor_err)" ;;
      kill) names_the_killed_server ;;
    esac
  done
}

test_verbs_healthy() { verbs_fault_is none ""; }
test_verbs_out_of_bounds() { verbs_fault_is bounds remote.out-of-bounds; }
test_verbs_out_of_bounds_on_roce() { verbs_fault_is bounds remote.out-of-bounds roce; }
test_verbs_unknown_rkey() { verbs_fault_is rkey remote.rkey-unknown; }
test_verbs_no_permission() { verbs_fault_is permission remote.mr-permission; }
test_verbs_unknown_lkey() { verbs_fault_is lkey local.lkey-unknown; }
test_verbs_no_receive() { verbs_fault_is no-receive remote.no-recv-posted; }
test_verbs_short_receive() { verbs_fault_is short-receive recv.too-small; }
test_verbs_killed_peer() { verbs_fault_is kill peer.exited; }
test_verbs_full_queue() { verbs_fault_is full post.queue-full; }
