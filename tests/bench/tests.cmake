# The benchmark's programs. They are optimised whatever the build type, as the baselines must be.
find_package(Threads REQUIRED)
pkg_check_modules(LTTNG_UST REQUIRED IMPORTED_TARGET lttng-ust>=2.13)

function(optimise target)
  target_compile_options(${target} PRIVATE -O2 -foptimize-sibling-calls)
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()

add_executable(bench_data_path bench/data_path.c bench/workloads.c host/rig.c)
optimise(bench_data_path standin_verbs Threads::Threads)
add_executable(bench_memory bench/memory.c host/rig.c)
optimise(bench_memory standin_verbs)
add_executable(bench_start_up bench/start_up.c)
add_executable(bench_empty bench/empty.c)

add_library(empty_preload MODULE bench/empty.c)
add_library(stopwatch MODULE bench/stopwatch.c)
optimise(stopwatch ${CMAKE_DL_LIBS})
add_library(bare_copy MODULE bench/bare_copy.c)
optimise(bare_copy ${CMAKE_DL_LIBS})
add_library(bare_tracepoint MODULE bench/bare_tracepoint.c)
optimise(bare_tracepoint PkgConfig::LTTNG_UST ${CMAKE_DL_LIBS})

add_executable(ring_check bench/ring_check.c ${PROJECT_SOURCE_DIR}/preload/queues/ring.c
  ${PROJECT_SOURCE_DIR}/preload/queues/pool.c ${PROJECT_SOURCE_DIR}/preload/queues/depth.c)
add_test(NAME bench.ring COMMAND ring_check)
add_executable(by_address_check bench/by_address_check.c ${PROJECT_SOURCE_DIR}/preload/queues/by_address.c)
optimise(by_address_check Threads::Threads)
add_test(NAME bench.by_address COMMAND by_address_check)
set_tests_properties(bench.by_address PROPERTIES TIMEOUT 120)

# Not position-independent, so that every recording of it has its region at the same address.
add_executable(bench_rank bench/rank.c host/rig.c)
target_link_libraries(bench_rank PRIVATE standin_verbs -no-pie)

pkg_check_modules(READER REQUIRED IMPORTED_TARGET babeltrace2 glib-2.0 libdw)
add_executable(bench_job bench/job.c bench/ctf.c
  "$<FILTER:$<TARGET_OBJECTS:rdmatrace>,INCLUDE,/trace/[^/]*$>")
optimise(bench_job events engine job PkgConfig::READER ${CMAKE_DL_LIBS})
add_dependencies(bench_job rdmatrace)

add_executable(workers_check bench/workers_check.c
  "$<FILTER:$<TARGET_OBJECTS:rdmatrace>,INCLUDE,/trace/(workers|progress)\\.>")
target_link_libraries(workers_check PRIVATE PkgConfig::READER util)
add_dependencies(workers_check rdmatrace)
add_test(NAME bench.workers COMMAND workers_check)
set_tests_properties(bench.workers PROPERTIES TIMEOUT 120)
