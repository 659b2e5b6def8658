# The join and the job's rules on hand-made events, for clusters that the lab cannot be.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

get_target_property(job_sources job SOURCES)
file(GLOB job_unit_sources CONFIGURE_DEPENDS job_unit/*.c)
add_executable(job_unit ${job_unit_sources} ${job_sources})
target_link_libraries(job_unit PRIVATE engine_sanitized PkgConfig::CMOCKA)
add_test(NAME unit.job COMMAND job_unit)
