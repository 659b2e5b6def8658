# The engine on hand-made events, for what the software devices cannot produce.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

get_target_property(engine_sources engine SOURCES)
add_library(engine_sanitized STATIC ${engine_sources} ../tracepoints/constants.c ../tracepoints/event_table.c)
target_compile_options(engine_sanitized PUBLIC ${sanitizers} -O0)
target_link_options(engine_sanitized PUBLIC ${sanitizers})

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit ${unit_sources})
target_link_libraries(unit PRIVATE engine_sanitized PkgConfig::CMOCKA)
add_test(NAME unit.engine COMMAND unit)

foreach(name explain catalogue)
  add_test(NAME unit.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/unit/${name}.sh $<TARGET_FILE:rdmatrace>)
endforeach()
