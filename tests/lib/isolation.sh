# shellcheck shell=bash
# LTTng gives root one daemon per /run. With its own, a test neither meets nor disturbs another.
# `attach` would find every test's processes, so its tests also get their own pids and network.

isolate() { # RUNNER TEST
  local apart=(-m)
  [[ $2 != attach* ]] || apart+=(--pid --fork --kill-child --mount-proc --net)
  [[ $2 != attach* ]] || ((EUID == 0)) || apart+=(--map-root-user)
  if [[ ${ISOLATED:-} ]]; then
    mount -t tmpfs -o mode=755 run /run && mount -t tmpfs shm /dev/shm || exit
    [[ $2 != attach* ]] || PATH=$PATH:/usr/sbin ip link set lo up || exit
  elif [[ $2 == attach* ]] || { ((EUID == 0)) && unshare -m true 2>/dev/null; }; then
    ISOLATED=1 exec unshare "${apart[@]}" "$@"
  fi
}
