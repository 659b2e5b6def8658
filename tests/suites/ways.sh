# shellcheck shell=bash
# One remote access error, reached in every way, on this machine's rdma-core and on 65.
# Devices: rxe
HOSTS=1 CPUS=1
NEWER=$BUILD/rdma-core-65

cases() {
  printf '%s\n' plain.extended iova.classic window.{classic,extended} {dlsym,dlvsym,plugin}.loaded
  printf '65.%s\n' plain.extended {mr_ex,buffer}.classic dlvsym.loaded
}

prepare_host() {
  "$TESTS/lab/get-rdma-core-65" "$BUILD" &&
    cc -g -O2 -DRDMA_CORE_65 -I"$NEWER/include" "$TESTS/programs/overrun.c" -L"$NEWER/lib" \
      -Wl,-rpath,"$NEWER/lib" -libverbs -o "$BUILD/tests/bin/overrun_65"
}

prepare_guest() {
  start_system_daemon
  TRACE=classic recorded overrun plain classic >classic.log 2>&1 # what each case is compared with
}

run_case() {
  local way=${1#65.} command=(overrun) settings=()
  [[ $way == "$1" ]] || command=(overrun_65) settings=(LD_LIBRARY_PATH="$NEWER/lib")
  case $way in
    plugin.loaded) command=(loader plugin "$BUILD/tests/bin/libloader_plugin.so") ;;
    *.loaded) command=(loader "${way%.*}") ;;
    *) command+=("${way%.*}" "${way#*.}") ;;
  esac
  recorded env "${settings[@]}" "${command[@]}"
}

# What differs between two programs is only where things are.
without_places() { sed -E 's/0x[0-9a-f]+/N/g; s/pid [0-9]+/pid/g; s/[a-z_0-9.]+(\.c:[0-9]+|\+N)/SITE/g'; }
reported() { jq '.findings[] | {id, severity, confidence, summary, cause, fix}' report.json | without_places; }
printed() { grep -E '^(rdmatrace: error|  (cause|fix))' "$1" | without_places; }

check_case() {
  succeeded
  has a.out "status 10"
  has a.out "RDMA write of 4096 bytes to 0x"
  if [[ $1 == window.* ]]; then
    report trace
    matches <(findings) '^error (confirmed remote.out-of-bounds|(likely|possible) remote.[a-z-]+)$'
    return
  fi
  report ../classic
  reported >classic.txt
  report trace
  findings_are "error confirmed remote.out-of-bounds"
  has_values bytes_past=96
  matches <(jq -r '.findings[0].site' report.json) '^(overrun|loader)\.c:[0-9]+$'
  no_gaps
  equal "$(reported)" "$(cat classic.txt)" "the report's diagnosis"
  equal "$(printed a.out)" "$(printed ../classic.log)" "the live diagnosis"
}
