# shellcheck shell=bash
# The help, the man pages, the completion, the event reference and installing to a prefix.

commands_listed() { rdmatrace --help | sed -nE 's/^  ([a-z]+)  +[a-zA-Z].*/\1/p'; }

test_manual_covers_every_command() {
  local name option pages=$BUILD/share/man/man1
  groff -man -ww -Tascii -P-cbou "$pages/rdmatrace.1" >rdmatrace.txt 2>groff.log
  (($(commands_listed | wc -l) >= 5)) || fail "--help lists too few commands"
  for name in $(commands_listed); do
    rdmatrace "$name" --help >help.txt
    matches help.txt '^examples?:'
    has rdmatrace.txt "rdmatrace-$name(1)"
    groff -man -ww -Tascii -P-cbou "$pages/rdmatrace-$name.1" >"$name.txt" 2>>groff.log
    matches "$name.txt" '^EXAMPLES'
    while read -r option; do has "$name.txt" "$option"; done < <(grep -oE -- '--[a-z-]+' help.txt)
  done
  equal "$(cat groff.log)" "" "groff's warnings"
  while read -r name; do
    has rdmatrace.txt "$name"
    has "$TESTS/../docs/diagnosis.md" "| \`$name\` |"
  done < <(grep -oE 'RDMATRACE_[A-Z]+' "$TESTS/../preload/runtime/config.c" | grep -vE '_(RUN|MAILBOX)$' | sort -u)
  matches report.txt '^EXIT STATUS'
  has show.txt "--call 'ibv_reg_*,ibv_dereg_mr'"
  has rdmatrace.txt "$(rdmatrace --version)"
}

completes() { # EXPECTED WORD...
  COMP_WORDS=(rdmatrace "${@:2}")
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  _rdmatrace
  equal "${COMPREPLY[*]}" "$1" "completions of '${*:2}'"
}

test_manual_completion() {
  # shellcheck source=packaging/completion.bash
  . "$TESTS/../packaging/completion.bash"
  mkdir trace
  touch trace.html
  completes "show stats" s
  completes "--failed --from" show --f
  completes "always" show --color al
  completes "full" record --level f
  completes "control errors full" record --level =
  completes "trace" stats --json tr
  completes "trace.html" report --html trace.
  completes "" show --rank ""
  completes "trace" diff trace tr
  completes "trace" recover tr
  completes "trace.html" explain trace.
  completes "--for" attach --f
  completes "--check" record --c
  completes "trace" record -o tr
  completes "view_case" record -o trace -- view_ca
  completes "view_case" record --level full view_ca
  completes "trace.html" record -- view_case trace.
  completes "" no-such-command --
}

test_manual_event_reference_is_current() {
  local name
  "$TESTS/../docs/make-events" >events.md
  diff "$TESTS/../docs/events.md" events.md || fail "run: docs/make-events >docs/events.md"
  # Against what LTTng itself says of the events.
  rdmatrace record -o trace --level full -- view_case known 1 >a.out 2>a.log
  babeltrace2 --output-format=ctf-metadata "$(dirname "$(find trace -name metadata | head -n 1)")" |
    sed -nE 's/.*name = "rdmatrace(_data)?:(.*)";/\2/p' >names
  (($(wc -l <names) > 100)) || fail "the trace declares too few events"
  while read -r name; do matches events.md "^\| [^|]*\`$name\`"; done <names
}

test_manual_install_refreshes_the_loader() {
  mkdir fake
  # shellcheck disable=SC2016 # the fake's own variables
  printf '#!/bin/sh\n[ $# = 0 ] && touch %q || echo %q\n' "$PWD/refreshed" "$PWD/searched/lib: (from a test)" >fake/ldconfig
  chmod +x fake/ldconfig
  PATH=$PWD/fake:$PATH cmake --install "$BUILD" --prefix "$PWD/elsewhere" >a.out
  has a.out "LD_PRELOAD=$PWD/elsewhere/lib/librdmatrace.so"
  [[ ! -e refreshed ]] || fail "ldconfig ran for a folder that it does not search"
  PATH=$PWD/fake:$PATH cmake --install "$BUILD" --prefix "$PWD/searched" >a.out
  [[ -e refreshed ]] || fail "ldconfig did not run"
}

test_layers() {
  "$TESTS/lint/layers" >a.out || fail "an include breaks the structure"
  cp -r "$TESTS"/../{adapters,base,diagnosis,host,preload,tools,tracepoints} .
  echo '#include "diagnosis/model/process.h"' >>preload/queues/poll.c
  echo '#include "tools/reader/reader.h"' >tools/lttng/circle.h
  ! "$TESTS/lint/layers" . >a.out || fail "bad includes passed"
  has a.out "preload/queues/poll.c may not include diagnosis/model/process.h"
  matches a.out "include each other: .*tools/lttng"
}
