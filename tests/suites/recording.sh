# shellcheck shell=bash
# shellcheck disable=SC2154 # start_server and start_obeying set their pids
# The recorder, where it needs root or a second host. After the first two cases, each host has its own.
# Devices: rxe
HOSTS=2
# shellcheck source=tests/lib/recorder.sh
. "$TESTS/lib/recorder.sh"

cases() {
  echo shared_folder relayd \
    plain_user dropping_root without_namespaces beside_a_system_daemon \
    closed_to_others many_cpus full_disk small_disk oom_killer | tr ' ' '\n'
}
host_of() {
  case $1 in
    shared_folder | relayd) echo a b ;;
    many_cpus | full_disk | small_disk | oom_killer) echo b ;;
    *) echo a ;;
  esac
}
run_case() {
  [[ $(host_of "$1") == *$NAME* ]] || return 0
  mark_processes
  ("run_$1")
}
check_case() {
  local host
  for host in $(host_of "$1"); do succeeded "$host"; done
  "check_$1"
}

on_standin() { export LD_LIBRARY_PATH=$BUILD/tests/standin; }
refused_connection() { "$@" rping -c -a "$SELF"; }
shows_no_listener() {
  report "$1"
  findings_are "error confirmed cm.no-listener"
  equal "$(ends)" exited end
  no_gaps
}

# The client tries another port than the server's, which only both traces together can show.
# Host b's server is left running.
wrong_port() { # WRAPPER...
  if [[ $NAME == b ]]; then
    start_server cm:7175 "$@" rping -s -p 7175
    meet listening
    meet ended
  else
    meet listening
    "$@" rping -c -a "$PEER"
    meet ended
  fi
}
shows_wrong_port() {
  report "$1"
  equal "$(jq -c '[.processes[].host] | sort' report.json)" '["a","b"]' hosts
  findings_are "error confirmed cm.no-listener"
  equal "$(jq '.findings[0].values.peer_listen_port' report.json)" 7175 "the listener's port"
  no_gaps
}

run_shared_folder() {
  wrong_port recorded
  [[ $NAME == a ]] || stop_server
  equal "$(marked_processes)" "" "processes left"
}
check_shared_folder() { shows_wrong_port trace; }

# The commands of docs/recording.md. Host b collects for both.
run_relayd() {
  local collector=198.51.100.2
  [[ $NAME == a ]] || lttng-relayd --daemonize --output="$PWD/collected"
  meet collecting
  start_system_daemon
  lttng create job --set-url=net://$collector
  lttng enable-channel --userspace control --switch-timer=200000 --read-timer=10000
  lttng enable-event --userspace --channel=control 'rdmatrace:*'
  lttng start
  wrong_port preloaded
  # The session ends before the server, since a kill in mid-event would hang `lttng destroy`.
  limited lttng destroy || fail "the session did not end"
  [[ $NAME == a ]] || stop_server
  meet destroyed
  signal_marked TERM '^lttng-(relayd|sessiond)'
  wait_until no_marked_process
}
check_relayd() { shows_wrong_port collected; }

run_plain_user() {
  mkdir -m 555 /tmp/home
  HOME=/tmp/home refused_connection as_user rdmatrace record -o "/tmp/a user's trace" --
  nothing_left "/tmp/a user's trace"
  equal "$(find "/tmp/a user's trace" ! -uid 1234 -o -perm /077)" "" "files that are not private"
  cp -r "/tmp/a user's trace" trace
}
check_plain_user() { shows_no_listener trace; }

run_dropping_root() {
  refused_connection rdmatrace record -o trace -- setpriv --reuid=1234 --regid=1234 --clear-groups
  nothing_left trace
}
check_dropping_root() { shows_no_listener trace; }

# As in a container, where root must start the system's daemon. The jam must not keep that alive.
run_without_namespaces() {
  on_standin
  setpriv --bounding-set=-sys_admin rdmatrace record -o trace -- standin_case jam 10
  has trace/*/rdmatrace-recording system_daemon=1
  nothing_left trace
  equal "$(ls /run/lttng/*sock* 2>/dev/null)" "" "sockets left"
}
check_without_namespaces() {
  equal "$(registrations trace)" 11 registrations
  report trace
  has_gap "jammed 1 buffer"
}

sessions() { lttng --mi xml list | grep -oP '(?<=<session><name>)[^<]+' | xargs; }

run_beside_a_system_daemon() {
  local daemon
  MARK='' start_system_daemon
  daemon=$(cat /run/lttng/lttng-sessiond.pid)
  lttng create theirs --no-output
  refused_connection setpriv --reuid=1234 --regid=1234 --groups=tracing rdmatrace record -o /tmp/member --
  nothing_left /tmp/member
  cp -r /tmp/member member

  on_standin
  # Not in the shared folder, where files belong to whoever started the guest.
  start_obeying rdmatrace record -o /tmp/killed_as_root --
  order rr
  signal_marked STOP
  signal_marked KILL
  wait_until no_marked_process
  [[ $(sessions) == *rdmatrace-* ]] || fail "root did not use the system's daemon"
  rdmatrace recover /tmp/killed_as_root || fail "recover failed"
  nothing_left /tmp/killed_as_root
  cp -r /tmp/killed_as_root killed
  equal "$(sessions)" theirs sessions
  kill "$daemon" || fail "the system's daemon was stopped"
}
check_beside_a_system_daemon() {
  shows_no_listener member
  equal "$(registrations killed)" 2 registrations
}

run_many_cpus() {
  echo 0-255 >/tmp/possible
  mount --bind /tmp/possible /sys/devices/system/cpu/possible
  trap 'umount /sys/devices/system/cpu/possible' EXIT
  ulimit -n 1024
  on_standin
  start_obeying as_user rdmatrace record -o /tmp/many --level full --buffer-size 32M --
  order rro
  find "/proc/$application/fd" -mindepth 1 | wc -l >descriptors
  du -sk "$(scratch_of /tmp/many | head -n 1)" | cut -f 1 >kibibytes
  stop_obeying
  nothing_left /tmp/many
  cp -r /tmp/many trace
}
check_many_cpus() {
  (($(cat descriptors) < 128)) || fail "the program held $(cat descriptors) descriptors"
  (($(cat kibibytes) <= 33 << 10)) || fail "the buffers took $(cat kibibytes) KiB"
  equal "$(registrations trace)" 2 registrations
  report trace
  has report.txt "[remote."
  no_gaps
}

run_full_disk() {
  on_standin
  mkdir /tmp/small
  mount -t tmpfs -o size=4m small /tmp/small
  rdmatrace record -o /tmp/small/flooded --level full -- standin_case flood 60000 2>flooded.log || fail "the program was stopped"
  nothing_left /tmp/small/flooded
  mv /tmp/small/flooded .

  # Something else fills the disk while the job runs, and it is still full for the next.
  start_obeying rdmatrace record -o /tmp/small/filled --
  cat /dev/zero >/tmp/small/other
  order ro || fail "the program was stopped"
  stop_obeying || fail "record failed"
  nothing_left /tmp/small/filled
  cat /dev/zero >>/tmp/small/other
  rdmatrace record -o /tmp/small/late -- standin_case overrun 2>late.log || fail "the program was stopped"
}
check_full_disk() {
  local log
  for log in flooded.log a.log late.log; do
    has $log "[remote.access]"
    matches $log "^rdmatrace: .*disk.* full"
  done
  has late.log "live diagnosis only"
  report flooded
  has report.txt "[remote."
  has_gap "disk.* full"
  lacks report.txt "events of .* are missing"
}

run_small_disk() {
  on_standin
  mkdir /tmp/shared-disk
  mount -t tmpfs -o size=6m small /tmp/shared-disk
  start_obeying rdmatrace record -o /tmp/shared-disk/trace --
  order cc
  head -c 2M /dev/zero >/tmp/shared-disk/own || fail "the disk has no room for the program"
  order o
  stop_obeying
  cp -r /tmp/shared-disk/trace .
}
check_small_disk() {
  report trace
  has report.txt "[remote."
  has_gap "to leave room on the disk"
}

run_closed_to_others() {
  local home
  on_standin
  start_obeying rdmatrace record -o /tmp/roots-trace --
  home=$(scratch_of /tmp/roots-trace | tail -n 1)
  equal "$(as_user find "$home" -type s 2>/dev/null)" "" "sockets that another user can find"
  equal "$(ss -Hltnp | grep -c lttng)" 0 "TCP ports"
  stop_obeying
  as_user rdmatrace report /tmp/roots-trace 2>closed.log
  chmod 755 /tmp/roots-trace
  as_user rdmatrace report /tmp/roots-trace 2>half-open.log

  touch /tmp/roots-file
  as_user ln -s /tmp/roots-file /tmp/planted
  RDMATRACE_LOG=/tmp/planted preloaded standin_case overrun 2>link.log
  equal "$(wc -c </tmp/roots-file)" 0 "bytes written through the link"

  # Root records another user's process, and that user does not record root's.
  start_obeying as_user env LD_PRELOAD="$LIBRARY"
  order o
  rdmatrace attach --for 3 -o trace 2>root.log
  stop_obeying
  start_obeying env LD_PRELOAD="$LIBRARY"
  as_user rdmatrace attach --for 1 -o /tmp/users-trace 2>user.log
  stop_obeying
}
check_closed_to_others() {
  has closed.log "Permission denied"
  has half-open.log "no permission to read"
  has link.log "another user's symbolic link"
  has link.log "[remote.access]"
  has user.log "belongs to another user"
  report trace
  has report.txt "[remote."
}

# Both die of SIGKILL in a cgroup where the OOM killer has struck, but it took only one of them.
run_oom_killer() {
  local group=/sys/fs/cgroup/job
  on_standin
  mount -t cgroup2 cgroups /sys/fs/cgroup
  echo +memory >/sys/fs/cgroup/cgroup.subtree_control
  mkdir $group
  echo 200M >$group/memory.max
  echo 0 >$group/cgroup.procs
  # The killer can strike again before its victim's memory is free, and must not take the recorder.
  echo -1000 >/proc/self/oom_score_adj
  start_obeying rdmatrace record -o trace --
  echo m | rdmatrace record -o trace -- choom -n 1000 -- standin_case obey >victim
  equal $? 137 status
  # `record` looks at its cgroup ten times a second, and cannot tell kills apart within that time.
  sleep 1
  kill -KILL "$application"
  stop_obeying
  nothing_left trace
}
check_oom_killer() {
  babeltrace2 trace | grep command_exit >exits.txt
  matches exits.txt "child = $(head -n 1 victim), .*signal = 9, oom_killed = 1"
  equal "$(grep -c 'signal = 9, oom_killed = 0' exits.txt)" 1 "other kills"
}
