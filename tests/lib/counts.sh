# shellcheck shell=bash
# Compares what a benchmark did with what `rdmatrace stats` says that it did.

WORKLOADS=(send many_qps scattered receive srq run chain batch extended empty threads shared)

# Prints "SENDS RECEIVES COMPLETIONS EMPTY_POLLS" as made, and then as counted.
made_and_counted() { # TRACE BATCHES REQUESTS
  rdmatrace record -o "$1" -- bench_data_path "$2" "$3" 0 "${WORKLOADS[@]}" 2>"$1.log" | sed -n 's/^made //p'
  rdmatrace stats --json "$1" | jq -r '.totals | "\(.send_requests) \(.recv_requests) \(.completions) \(.empty_polls)"'
}
