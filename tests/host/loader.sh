# shellcheck shell=bash
# However a program finds libibverbs, the tracer sees it, and other lookups stay as they are.

# RUN is how to start a program with the libraries in $1 preloaded.
check_loader() { # RUN LIBRARY BIN
  local run=$1 library=$2 bin=$3 how
  # Python wheels bundle libibverbs under another name. This one is as long, so the files stay valid.
  LC_ALL=C sed 's|libibverbs.so.1|./verbs-ab.so.1|g' "$bin/../standin/libibverbs.so.1" >verbs-ab.so.1
  LC_ALL=C sed 's|libibverbs.so.1|./verbs-ab.so.1|g' "$bin/libloader_plugin.so" >wheel.so
  for how in dlsym dlvsym dlclose "plugin $bin/libloader_plugin.so" "plugin ./wheel.so" "two_copies ./wheel.so"; do
    # shellcheck disable=SC2086 # the plug-in's path is a second word
    $run "$library" "$bin/loader" $how >a.out 2>&1
    has a.out "status 10"
    matches a.out "RDMA write of 4096 bytes to 0x"
  done
  $run "$library" "$bin/loader" others >a.out 2>&1
  has a.out "lookups are unchanged"
  $run "$library" "$bin/loader" probe >a.out 2>&1
  equal "$(cat a.out)" "no RDMA here"

  for how in "$library:$bin/libother_preload.so" "$bin/libother_preload.so:$library"; do
    $run "$how:libibverbs.so.1" "$bin/loader" plugin "$bin/libloader_plugin.so" >a.out 2>&1
    equal "$(grep -c 'the other preload ran' a.out)" 1 "calls through the other preload"
    has a.out "[remote.access]"
  done
}

natively() { limited env LD_PRELOAD="$1" "${@:2}"; }
test_loader() { check_loader natively "$LIBRARY" "$BUILD/tests/bin"; }

test_another_preload_looks_up_in_lttngs_threads() {
  local other=$BUILD/tests/bin/liblate_lookups.so order
  for order in "$LIBRARY:$other" "$other:$LIBRARY"; do
    rm -rf trace
    # A hung tracer blocks SIGTERM.
    recorded timeout -s KILL 25 env LD_PRELOAD="$order" standin_case regions >a.out 2>&1
    has a.out "no_such_function: same"
    lacks a.out differs
    report trace
    findings_are "error confirmed remote.out-of-bounds"
  done
}

emulated() {
  limited qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$PWD/arm/tests/standin" -E LD_PRELOAD="$1" "${@:2}"
}
test_loader_on_aarch64() {
  # rdma-core's headers are the same for every architecture, unlike the rest of /usr/include.
  mkdir -p include/rdma
  ln -s /usr/include/infiniband include/
  ln -s /usr/include/rdma/rdma_*.h include/rdma/
  {
    cmake -S "$TESTS/.." -B arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
      -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DVERBS_INCLUDE="$PWD/include" -DRDMACM_INCLUDE="$PWD/include" \
      -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -DRDMATRACE_PRELOAD_ONLY=ON -DRDMATRACE_TESTS=ON -DRDMATRACE_WERROR=ON && cmake --build arm -j2
  } >build.log 2>&1 || fail "the aarch64 build failed"
  check_loader emulated "$PWD/arm/lib/librdmatrace.so" "$PWD/arm/tests/bin"
}

exports() { nm -D --defined-only --with-symbol-versions "$@" | awk '$2 == "T" { print $3 }' | sort; }

# Names and conversions, fork protection of a range, and rdma-core's private helpers.
NOT_WRAPPED='_str@|_rate|ibv_get_device_(name|guid|index)|ibv_is_fork_initialized|rdma_get_(src|dst)_port|fork_range|ibv_copy_|sysfs|PRIVATE'
# The newer rdma-core can be later than 65, where it is built from Debian's source.
AFTER_65='@IBVERBS_1\.(19|[2-9][0-9])$|@RDMACM_1\.([6-9]|[1-9][0-9])$'

wraps_everything_in() { # FOLDER
  exports "$1/libibverbs.so.1" "$1/librdmacm.so.1" | grep -E '^_?(ibv|rdma)_.*@@' | grep -vE "$NOT_WRAPPED|$AFTER_65" >wanted.txt
  (($(wc -l <wanted.txt) > 80)) || fail "too few exports in $1"
  equal "$(exports "$LIBRARY" | comm -13 - wanted.txt)" "" "functions that are not wrapped"
}

test_exports_of_rdma_core_65() {
  "$TESTS/lab/get-rdma-core-65" "$BUILD" >a.out 2>&1 || fail "rdma-core 65 is missing"
  wraps_everything_in "$BUILD/rdma-core-65/lib"
  exports "$BUILD"/rdma-core-65/lib/lib{ibverbs,rdmacm,mlx5,efa}.so.1 >real.txt
  equal "$(exports "$LIBRARY" | grep @ | comm -23 - real.txt)" "" "wrappers with a version that rdma-core lacks"
}

compiles_with() { # COMPILER HEADERS
  "$1" -fsyntax-only -Wall -Wextra -Wno-missing-field-initializers -Werror -D_GNU_SOURCE -DRT_VERSION='""' -I"$TESTS/.." -DRT_LTTNG_PROTOCOL='"8"' \
    -isystem "$2" "$TESTS"/../preload/*/*.c "$TESTS"/../{adapters,host,diagnosis/*}/*.c \
    "$TESTS/../tracepoints/constants.c" >a.out 2>&1 || fail "$1 does not build it with $2"
}

test_builds_against_rdma_core_65() {
  "$TESTS/lab/get-rdma-core-65" "$BUILD" >a.out 2>&1 || fail "rdma-core 65 is missing"
  compiles_with cc "$BUILD/rdma-core-65/include"
}

test_builds_against_old_headers_with_clang() {
  "$TESTS/lab/get-old-headers" "$BUILD" >a.out 2>&1 || fail "the old headers are missing"
  compiles_with clang "$BUILD/old-headers/usr/include"
}

# Before glibc 2.30, the loader also insists that a function is in the library that the link named.
test_needs_only_glibc_2_28() {
  objdump -T "$LIBRARY" | sed -En 's/.*\*UND\*.*GLIBC_([0-9.]+)\)? +(.*)/\1 \2/p' | sort -V >versions.txt
  has versions.txt pthread_create
  equal "$(awk -F '[. ]' '$2 > 28' versions.txt)" "" "newer symbols"
  equal "$(nm -D --undefined-only "$LIBRARY" | awk '$1 == "U" && $2 !~ /@GLIBC_/')" "" "symbols from elsewhere"
  equal "$(objdump -p "$LIBRARY" | sed -n 's/ *required from \(.*\):/\1/p' | sort | xargs)" \
    "libc.so.6 libdl.so.2 libpthread.so.0" libraries
}

test_exports() {
  wraps_everything_in "$(pkg-config --variable=libdir libibverbs)"
  equal "$(nm -D --defined-only "$LIBRARY" | awk '$2 != "A" { print $3 }' | grep -vE '^(_?ibv|rdma|mlx5dv|efadv)_' | LC_ALL=C sort | xargs)" \
    "__asan_default_options abort close close_range closefrom dlsym dlvsym wait wait4 waitpid" "other exports"
  equal "$(readelf -d "$LIBRARY" | grep NEEDED | grep -vE '\[lib(c|dl|pthread)\.so')" "" "dependencies"
}
