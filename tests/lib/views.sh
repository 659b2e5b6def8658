# shellcheck shell=bash
# Assertions on the output of show, stats, export and the HTML report.

json_is() { equal "$(jq -c "$2" "$1")" "$3" "$2 of $1"; } # FILE FILTER EXPECTED
lines_are() { equal "$(grep -cE -- "$2" "$1")" "$3" "lines of $1 that match $2"; }

# These write show.json, as one array, stats.json, timeline.json and page.json.
show_json() {
  rdmatrace show --json "$@" >show.lines || fail "show $* failed"
  jq -s . show.lines >show.json || fail "show --json printed something else"
}

stats_json() { rdmatrace stats --json "$@" >stats.json || fail "stats $* failed"; }

# Perfetto drops slices that overlap without nesting, and arrows that do not join two slices.
timeline() {
  rdmatrace export -o timeline.json "$@" || fail "export $* failed"
  # shellcheck disable=SC2016 # the variables are jq's
  json_is timeline.json '
    def ns: . * 1000 | round;
    [.traceEvents[] | select(.ph == "X") | {track: [.pid, .tid], from: (.ts | ns), to: ((.ts | ns) + (.dur | ns))}] as $slices
    | [.traceEvents[] | select(.ph == "M" and .name == "thread_name") | [.pid, .tid]] as $named
    | [.traceEvents[] | select(.ph == "s" or .ph == "f")] as $arrows
    | [([$slices | group_by(.track)[] | .[] as $a | .[] | select($a.from < .from and .from < $a.to and $a.to < .to)] | length),
       ([$slices[].track] - $named | length),
       ([$arrows | group_by(.id)[] | select(map(.ph) != ["s", "f"] or .[0].ts >= .[1].ts)] | length),
       ([$arrows[] | [[.pid, .tid], (.ts | ns)]] - [$slices[] | [.track, .from]] | length)]' '[0,0,0,0]'
}

page() { # STATUS ARGUMENT...
  rdmatrace report --html report.html "${@:2}" 2>html.log
  equal $? "$1" "exit status of report --html"
  # The report forbids scripts, so the one that measures it goes into a copy without that rule.
  has report.html "default-src 'none'"
  sed "s/default-src 'none';/& script-src 'unsafe-inline';/" report.html >measured.html
  echo "<script>$(<"$TESTS/views/layout.js")</script>" >>measured.html
  timeout 900 chromium-headless-shell --no-sandbox --disable-gpu --disable-background-networking \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/browser" --window-size=1000,800 \
    --dump-dom "file://$PWD/measured.html" 2>browser.log |
    sed -nE 's/&lt;/</g; s/&gt;/>/g; s/&amp;/\&/g; s|^<html[^>]*>(\{.*\})</html>$|\1|p' >page.json
  [[ -s page.json ]] || fail "Chromium did not lay out the report"
  json_is page.json '[.order[0], .overflows, .outside, .broken_links]' '["verdict",false,0,0]'
}
