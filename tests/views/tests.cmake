add_executable(view_case views/cases.c host/main.c host/rig.c)
target_link_libraries(view_case PRIVATE standin_verbs Threads::Threads)

# The generator of large jobs, and the check of the processes that read them.
add_executable(bench_job bench/job.c bench/ctf.c)
target_compile_options(bench_job PRIVATE -O2)
target_link_libraries(bench_job PRIVATE reader)

add_executable(workers_check bench/workers_check.c)
target_link_libraries(workers_check PRIVATE reader util)
add_test(NAME bench.workers COMMAND workers_check)
set_tests_properties(bench.workers PROPERTIES TIMEOUT 120)
