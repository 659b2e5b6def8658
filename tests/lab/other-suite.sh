# shellcheck shell=bash disable=SC2154 # the caller sets $prefix
# Downloads from another suite of the machine's own Debian mirror, into $prefix.

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

logged() { # WHAT COMMAND...
  "${@:2}" >>"$prefix/log" 2>&1 || die "could not $1:"$'\n'"$(tail -n 15 "$prefix/log")"
}

# With lists of its own, so that it needs no root and leaves the machine's apt as it was.
private_apt() {
  apt-get -o Dir::Etc::SourceList="$prefix/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o Dir::State::Lists="$prefix/apt/lists" -o Dir::Cache="$prefix/apt" "$@"
}

# Leaves the shell in the folder for downloads.
use_suite() { # deb|deb-src SUITE
  local mirror
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  [[ $mirror ]] || die "apt knows no Debian mirror: run 'apt-get update'"
  mkdir -p "$prefix/apt/lists/partial"
  cd "$prefix/apt" || exit
  echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >sources.list
  logged "list Debian $2's packages" private_apt update --error-on=any
}
