# The join and the job's rules on hand-made events, for clusters that the lab cannot be.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

get_target_property(job_sources job SOURCES)
add_library(job_sanitized STATIC ${job_sources})
target_link_libraries(job_sanitized PUBLIC engine_sanitized)
set_target_properties(job_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(GLOB job_unit_sources CONFIGURE_DEPENDS job_unit/*.c)
add_executable(job_unit ${job_unit_sources})
target_link_libraries(job_unit PRIVATE job_sanitized PkgConfig::CMOCKA)
add_test(NAME unit.job COMMAND job_unit)
