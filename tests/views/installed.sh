# shellcheck shell=bash
# The views suite's cases for the Debian package and for a build from a clone. In the guest, each
# sees nothing of the checkout or its build tree.

prepare_package() {
  cpack -G DEB --config "$BUILD/CPackConfig.cmake" -B "$PWD" && dpkg-deb -x rdmatrace_*.deb root
}

# A source archive has no repository, so there its files are first committed to a new one.
clone_source() { # FOLDER
  local source=${TESTS%/*}
  local -x GIT_CONFIG_GLOBAL=$1/gitconfig
  printf '[safe]\ndirectory = *\n[user]\nname = test\nemail = test@example.org\n' >"$GIT_CONFIG_GLOBAL"
  if [[ ! -e $source/.git ]]; then
    git init -q --bare "$1/origin"
    git -C "$source" --git-dir="$1/origin" --work-tree=. add -A
    git -C "$source" --git-dir="$1/origin" --work-tree=. commit -qm "The source archive"
    source=$1/origin
  fi
  git clone -q "$source" "$1/clone"
}

# It is installed for one prefix and used from another, with its sources gone.
prepare_clone() {
  local folder status
  folder=$(mktemp -d)
  clone_source "$folder" &&
    cmake -S "$folder/clone" -B "$folder/build" -DCMAKE_BUILD_TYPE=None &&
    cmake --build "$folder/build" -j"$(nproc)" &&
    DESTDIR=$PWD/root cmake --install "$folder/build"
  status=$?
  rm -rf "$folder"
  return $status
}

diagnose_rping() { # PREPARATION
  unshare -m bash -ec "
    mount -t tmpfs hidden ${BUILD@Q}
    mount -t tmpfs hidden ${TESTS@Q}
    $1
    LD_PRELOAD=librdmatrace.so timeout $LIMIT rping -c -a 127.0.0.1 2>live.log || true
    rdmatrace record -o trace -- timeout $LIMIT rping -c -a $SELF -p 7998 || true"
}

run_package() {
  [[ $NAME == b ]] || diagnose_rping "mount -t overlay -o lowerdir=$PWD/root/usr:/usr package /usr"
}

run_clone() {
  [[ $NAME == a ]] || diagnose_rping "export PATH=$PWD/root/usr/local/bin:\$PATH LD_LIBRARY_PATH=$PWD/root/usr/local/lib"
}

check_installed() { # PREFIX
  local file
  has live.log "[cm.loopback-address]"
  PATH=$PWD/$1/bin:$PATH report trace
  findings_are "error confirmed cm.no-listener"
  for file in man/man1/rdmatrace{,-record,-report,-show}.1 bash-completion/completions/rdmatrace doc/rdmatrace/{copyright,docs/views.md}; do
    [[ -s $1/share/$file || -s $1/share/$file.gz ]] || fail "$file was not installed"
  done
}

check_clone() { check_installed root/usr/local; }

check_package() {
  local library package
  check_installed root/usr
  dpkg-deb -f rdmatrace_*.deb Depends >depends.txt
  has depends.txt lttng-tools
  # Whatever is linked must be depended on, and nothing of the application's own RDMA stack is.
  for library in $(find root/usr/{bin,lib} -type f -exec objdump -p {} + | awk '$1 == "NEEDED" { print $2 }' | sort -u); do
    package=$(dpkg -S "*/x86_64-linux-gnu/$library" | head -n 1)
    package=${package%%:*}
    matches depends.txt "(^| )${package//+/[+]}( |,|\$)"
  done
  lacks depends.txt 'libibverbs|librdmacm|-dev'
}
