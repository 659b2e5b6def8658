# The engine on hand-made events, for what the software devices cannot produce.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

get_target_property(engine_sources engine SOURCES)
get_target_property(adapter_sources adapters SOURCES)
add_library(engine_sanitized STATIC ${engine_sources} ${adapter_sources} ../base/list.c ../base/map.c
  ../base/text.c ../tracepoints/address.c ../tracepoints/constants.c ../tracepoints/event_table.c
  ../tracepoints/event_text.c)
target_compile_options(engine_sanitized PUBLIC ${sanitizers} -O0)
target_link_options(engine_sanitized PUBLIC ${sanitizers})
set_target_properties(engine_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # or it is linted twice

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit ${unit_sources})
target_link_libraries(unit PRIVATE engine_sanitized PkgConfig::CMOCKA)
add_test(NAME unit.engine COMMAND unit)

foreach(name explain logs catalogue)
  add_test(NAME unit.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/unit/${name}.sh $<TARGET_FILE:rdmatrace>)
endforeach()
