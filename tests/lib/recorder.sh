# shellcheck shell=bash
# What the tests of the recorder share, on this machine and in a guest.

# Everything started from here on carries a mark in its environment, daemons included.
mark_processes() { export MARK=$BASHPID-$RANDOM$RANDOM; }
marked_processes() { # [NAME_PATTERN]
  local file name
  while read -r file; do
    read -r name 2>/dev/null <"${file%environ}comm" || continue
    [[ ! $name =~ ${1:-^(lttng|rdmatrace|standin_case)} ]] || echo "${file//[^0-9]/}"
  done < <(grep -lsxzF "MARK=$MARK" /proc/[0-9]*/environ)
}
no_marked_process() { [[ ! $(marked_processes "$@") ]]; }
signal_marked() { # SIGNAL [NAME_PATTERN]
  local pids
  mapfile -t pids < <(marked_processes "${@:2}")
  ((${#pids[@]})) || fail "no process to signal: $*"
  kill "-$1" "${pids[@]}" 2>/dev/null
}

scratch_of() { sed -En 's/^(buffers|home)=(.+)/\2/p' "$1"/*/rdmatrace-recording; }
nothing_left() { # TRACE
  local folder folders
  equal "$(marked_processes)" "" "processes left"
  folders=$(scratch_of "$1")
  [[ $folders ]] || fail "$1 names no buffers"
  for folder in $folders; do [[ ! -e $folder ]] || fail "$folder was left behind"; done
}

# Starts COMMAND... standin_case obey, and sets $recorder and $application.
start_obeying() {
  local pipes
  pipes=$(mktemp -d) # a guest's shared folder cannot hold them
  mkfifo "$pipes"/{orders,answers}
  "$@" standin_case obey <"$pipes/orders" >"$pipes/answers" 2>a.log &
  recorder=$!
  exec {orders}>"$pipes/orders" {answers}<"$pipes/answers"
  rm -r "$pipes"
  read -rt "$LIMIT" -u "$answers" application || fail "the program did not start"
}
order() { # LETTERS
  local i
  for ((i = 0; i < ${#1}; i++)); do
    printf %s "${1:i:1}" >&"$orders"
    read -rt "$LIMIT" -u "$answers" application || return
  done
}
stop_obeying() {
  exec {orders}>&-
  wait "$recorder"
}

# As Babeltrace's own command sees them.
registrations() { babeltrace2 "$1" 2>babeltrace.log | grep -c 'rdmatrace:ibv_reg_mr: .* length = 77,'; }
has_gap() { jq -e --arg text "$1" 'any(.gaps[]; test($text))' report.json >/dev/null || fail "no gap matches: $1"; }
ends() { jq -r '[.processes[] | "\(.end)\(.signal // "")"] | join(" ")' report.json; }

last_cpu() { taskset -cp $$ | grep -oE '[0-9]+$'; }
on_one_cpu() { taskset -c "$(last_cpu)" "$@"; }
