# The join and the job's rules on hand-made events, for clusters that the lab cannot be.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

get_target_property(engine_sources engine SOURCES)
get_target_property(job_sources job SOURCES)
file(GLOB job_unit_sources CONFIGURE_DEPENDS job_unit/*.c)
add_executable(job_unit ${job_unit_sources} ${job_sources} ${engine_sources}
  ../tracepoints/constants.c ../tracepoints/event_table.c)
target_compile_options(job_unit PRIVATE ${sanitizers} -O0)
target_link_options(job_unit PRIVATE ${sanitizers})
target_link_libraries(job_unit PRIVATE PkgConfig::CMOCKA)
add_test(NAME unit.job COMMAND job_unit)
