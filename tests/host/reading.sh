# shellcheck shell=bash
# Damaged and strange traces: each costs only its own part, and the report says what it skipped.
OVERRUN="error confirmed remote.out-of-bounds"

streams_of() { dirname "$(find "$1" -name metadata)"; }
fresh_copy() {
  rm -rf copy
  cp -r trace copy
  streams=$(streams_of copy)
}
overwrite() { printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; } # FILE OFFSET BYTES
edit_metadata() { # SED_SCRIPT
  babeltrace2 -o ctf-metadata "$streams" | sed -E "$1" >metadata.txt
  mv metadata.txt "$streams/metadata"
}
shown_registrations() { rdmatrace show copy 2>/dev/null | grep -c 'ibv_reg_mr(.* length=77,'; }

# The failure comes first, and then several packets of 64 KiB follow in the same file.
record_long_stream() {
  local end
  printf 'o%01000d' 0 | tr 0 r | on_one_cpu rdmatrace record -o trace -- standin_case obey >a.out 2>a.log
  # Timing decides how many packets are in a stream's second file.
  for end in "$(streams_of trace)"/control_*_end; do
    cat "$end" >>"${end%_end}" && rm "$end"
  done
  fresh_copy
  stream=$(find "$streams" -maxdepth 1 -name 'control_*' -printf '%s %p\n' | sort -n | tail -n 1 | cut -d' ' -f2-)
  size=$(stat -c %s "$stream")
  ((size > 131072)) || fail "the longest stream has only $size bytes"
  equal "$(shown_registrations)" 1000 registrations
}
lost_at_most() { # COUNT GAP
  local shown
  report copy
  has report.txt "[remote."
  has_gap "$2"
  shown=$(shown_registrations)
  ((shown < 1000 && shown >= 1000 - $1)) || fail "$shown registrations are left"
}

# A registration takes about 400 bytes.
test_damage_costs_only_its_packet() {
  local stream size
  record_long_stream
  truncate -s -20001 "$stream"
  lost_at_most 80 "is cut short"

  fresh_copy
  head -c 5000 /dev/zero | tr '\0' '\252' | dd of="$stream" bs=1 seek=$((size - 70000)) conv=notrunc status=none
  lost_at_most 400 "damaged"

  fresh_copy
  truncate -s $((size - 70000)) "$stream"
  truncate -s "$size" "$stream"
  lost_at_most 400 "damaged"
}

test_packets_are_found_at_any_offset() {
  local stream size junk
  record_long_stream
  for junk in 1 4090 4097 9000; do
    fresh_copy
    head -c $junk /dev/zero | cat - "trace/${stream#copy/}" >"$stream"
    report copy
    has_gap "damaged"
    equal "$(shown_registrations)" 1000 "registrations after $junk bytes of junk"
  done
}

test_unrelated_files_are_skipped() {
  rdmatrace record -o trace -- standin_case overrun >a.out 2>a.log
  fresh_copy
  echo "remember the milk" >"$streams/notes.txt"
  mkfifo "$streams/pipe"
  mkdir copy/empty
  ln -s .. copy/loop
  report copy copy
  findings_are "$OVERRUN"
  equal "$(jq '.processes | length' report.json)" 1 processes
  has_gap "skipped 2 files .*notes.txt"
  has_gap "empty folder copy/empty"
  has_gap "given twice"

  # A copy of the same events must not count twice.
  report trace copy
  equal "$(jq -c '[(.processes | length), .findings[].count]' report.json)" "[1,1]" counts
}

test_one_broken_trace_among_many() {
  local damage
  rdmatrace record -o good -- standin_case overrun >a.out 2>a.log
  rdmatrace record -o trace -- standin_case healthy >a.out 2>a.log
  for damage in 'rm|has no metadata' 'truncate -s 0|metadata is empty' 'truncate -s 900|cut short' \
    'cp /bin/sh|not that of a CTF' 'truncate -s 1G|above the limit of 16 MiB'; do
    fresh_copy
    ${damage%|*} "$streams/metadata"
    report good copy
    findings_are "$OVERRUN"
    has_gap "skipped the trace in copy/.*${damage#*|}"
    refused "${damage#*|}" report copy
  done
  fresh_copy
  edit_metadata 's/^\tmajor = 1;/\tmajor = = 1;/'
  report good copy
  has_gap "skipped the trace in copy/.*Babeltrace refuses"
}

test_absurd_lengths_are_refused() {
  local stream size
  record_long_stream
  ulimit -v 2000000
  # The sizes in the first packet's header, in bits.
  overwrite "$stream" 48 '\xf8\xff\xff\xff\xff\xff\xff\x0f\xf8\xff\xff\xff\xff\xff\xff\x0f'
  report copy
  has_gap "is damaged there"
  (($(shown_registrations) > 500)) || fail "the other packets were lost"

  fresh_copy
  edit_metadata 's/_ret;/_ret[4000000000];/'
  refused "array above the limit of 65536 elements" report copy
  fresh_copy
  edit_metadata 's/_parents\[ __parents_length \]/_parents[ _caller ]/'
  refused "length of more than" report copy
}

test_traces_of_newer_versions() {
  local file at
  rdmatrace record -o trace -- standin_case overrun >a.out 2>a.log
  fresh_copy
  edit_metadata 's/rdmatrace:ibv_open_device"/rdmatrace:ibv_open_future"/; s/ _duration;/ _novelty;/'
  report copy
  has report.txt "[remote."
  has_gap "skipped 1 event .* only a newer rdmatrace knows"
  lacks report.txt "events? of .* missing"

  # process_start begins with the format, which the version follows.
  fresh_copy
  for file in "$streams"/control_*; do
    at=$(LC_ALL=C grep -obUaP "\x00\x00\x00$(rdmatrace --version | cut -d' ' -f2)\x00" "$file" | cut -d: -f1 | head -n 1)
    [[ ! $at ]] || overwrite "$file" $((at - 1)) '\x63'
  done
  refused "has format 99, and this rdmatrace reads up to" report copy
  refused "has format 99" show copy
}

test_other_lttng_providers_are_skipped() {
  local file at
  unset LTTNG_UST_WITHOUT_BADDR_STATEDUMP # those are the other events
  export LTTNG_HOME
  LTTNG_HOME=$(mktemp -d)
  mark_processes
  trap 'signal_marked TERM lttng-sessiond; wait_until no_marked_process; rm -r "$LTTNG_HOME"' EXIT
  start_system_daemon
  {
    lttng create mixed --output="$PWD/trace"
    lttng enable-channel --userspace all --subbuf-size=128k
    lttng enable-event --userspace --channel=all --all
    lttng add-context --userspace --type=procname
    lttng start
    preloaded standin_case overrun
    lttng destroy mixed
  } >a.out 2>&1
  report trace
  findings_are "$OVERRUN"
  has_gap "other providers .* lttng_ust_"
  equal "$(jq '.gaps | length' report.json)" 1 gaps

  # The length of a build id, 20 in 64 bits, becomes 4 billion.
  fresh_copy
  for file in "$streams"/all_*; do
    at=$(LC_ALL=C grep -obUaP '[\x55-\x7f]\x00\x00\x14\x00{7}' "$file" | cut -d: -f1 | tail -n 1)
    [[ ! $at ]] || overwrite "$file" $((at + 3)) '\xff\xff\xff\xf0'
  done
  (ulimit -v 2000000 && rdmatrace show copy >a.out 2>&1)
  has a.out "damaged packet"
}

test_names_stay_text() {
  local name=$'\e]0;x\a<img src=x>"\\\xc2\x9b\x9b\xff' output
  cp "$BUILD/tests/bin/standin_case" "$name"
  SLURM_JOB_ID=$name rdmatrace record -o "$name.d/trace" -- "./$name" overrun >a.out 2>a.log
  rdmatrace record -o "$name.d/trace" -- "./$name" >a.out 2>&1
  mv "$name.d/trace" .
  # The host's name, in the metadata and in the status file.
  sed -i "s/^host=.*/host=\x1b[2J<img src=x>/; s/^finished=1/finished=0/" trace/*/rdmatrace-recording
  for streams in trace/*/ust/uid/*/*; do
    edit_metadata 's/hostname = ".*"/hostname = "\x1b[2J<img src=x>"/'
    echo unrelated >"$streams/$name"
  done
  report trace
  rdmatrace report --html report.html trace >html.txt 2>&1
  for output in show stats export; do rdmatrace $output trace >$output.txt 2>&1; done
  rdmatrace recover trace >recover.txt 2>&1
  for output in a.log report.{txt,json,html} {html,show,stats,export,recover}.txt; do
    ! LC_ALL=C grep -qP '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]' "$output" || fail "$output has control characters"
    iconv -f UTF-8 -t UTF-8 "$output" >/dev/null || fail "$output is not UTF-8"
  done
  has report.txt '<img src=x>'
  lacks report.html '<img'
  has report.html '&lt;img'
  equal "$(jq -r '.processes[0].command | .[2:12]' report.json)" $'\e]0;x\a<img' "the command in JSON"
  rdmatrace export trace 2>/dev/null | jq -e . >/dev/null || fail "the export is not JSON"
}

test_empty_text_stays_empty() {
  on_one_cpu rdmatrace record -o trace -- \
    bash -c 'for _ in {1..3}; do PBS_JOBID=named standin_case healthy; standin_case healthy; done' >a.out 2>a.log
  report --job named trace
  equal "$(jq '.processes | length' report.json)" 3 "processes with a job id"
}

# Each was recorded with that version, by `rdmatrace record -o VERSION -- standin_case flood 100`.
test_traces_of_later_lttng() {
  local trace
  tar -xf "$TESTS/traces/later-lttng.tar.xz" || fail "cannot unpack them"
  for trace in 2.14 2.15 2.16; do
    report $trace
    findings_are "error confirmed remote.out-of-bounds"
    no_gaps
    # This costs only the last packet if the reader knows LTTng's headers.
    truncate -s -100 "$(find $trace -name 'control_*' ! -name '*.idx' -size +0 | head -n 1)"
    report $trace
    has_gap 'is cut short'
  done
}
