# The benchmark's programs. They are optimised whatever the build type, as the baselines must be.
find_package(Threads REQUIRED)

function(optimise target)
  target_compile_options(${target} PRIVATE -O2 -foptimize-sibling-calls)
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()

add_executable(bench_data_path bench/data_path.c bench/workloads.c host/rig.c)
optimise(bench_data_path standin_verbs Threads::Threads)
add_executable(bench_memory bench/memory.c host/rig.c)
optimise(bench_memory standin_verbs)
add_executable(bench_pause bench/pause.c host/rig.c)
optimise(bench_pause standin_verbs Threads::Threads)
add_executable(bench_start_up bench/start_up.c)
add_executable(bench_empty bench/empty.c)

add_library(empty_preload MODULE bench/empty.c)
add_library(stopwatch MODULE bench/stopwatch.c)
optimise(stopwatch ${CMAKE_DL_LIBS})
add_library(bare_tracepoint MODULE bench/bare_tracepoint.c)
optimise(bare_tracepoint PkgConfig::LTTNG_UST ${CMAKE_DL_LIBS})

add_executable(ring_check bench/ring_check.c ${PROJECT_SOURCE_DIR}/preload/queues/ring.c)
target_compile_options(ring_check PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(ring_check PRIVATE -fsanitize=address,undefined)
add_test(NAME bench.ring COMMAND ring_check)

# Not position-independent, so that every recording of it has its region at the same address.
add_executable(bench_rank bench/rank.c host/rig.c)
target_link_libraries(bench_rank PRIVATE standin_verbs -no-pie)

# These two run on the emulated adapter.
pkg_check_modules(MLX5 REQUIRED IMPORTED_TARGET libibverbs libmlx5)
pkg_check_modules(UCX REQUIRED IMPORTED_TARGET ucx)
add_executable(bench_provider bench/provider.c mlx5/programs/endpoint.c)
optimise(bench_provider PkgConfig::MLX5)
add_executable(bench_ucx bench/ucx.c)
optimise(bench_ucx PkgConfig::UCX)
