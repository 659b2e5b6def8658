find_package(Threads REQUIRED)
file(GLOB case_sources CONFIGURE_DEPENDS host/*.c)
add_executable(standin_case ${case_sources})
target_link_libraries(standin_case PRIVATE standin_mlx5 Threads::Threads)

# The library again, under ThreadSanitizer. Its loader runs before the sanitizer is ready.
get_target_property(preload_sources preload SOURCES)
get_target_property(preload_link_options preload LINK_OPTIONS)
get_target_property(engine_sources engine SOURCES)
set(loader_sources ${preload_sources})
list(FILTER loader_sources INCLUDE REGEX /loader/)
set_source_files_properties(${loader_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
add_library(preload_tsan SHARED ${preload_sources} ${engine_sources})
target_compile_options(preload_tsan PUBLIC -fsanitize=thread -O1)
target_link_options(preload_tsan PRIVATE ${preload_link_options} PUBLIC -fsanitize=thread)
target_link_libraries(preload_tsan PRIVATE events)
set_target_properties(preload_tsan PROPERTIES C_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)

add_executable(standin_case_tsan ${case_sources})
target_link_libraries(standin_case_tsan PRIVATE "-Wl,--no-as-needed" preload_tsan standin_mlx5 Threads::Threads)
set_target_properties(standin_case_tsan PROPERTIES SKIP_BUILD_RPATH OFF EXPORT_COMPILE_COMMANDS OFF)

file(GLOB host_scripts CONFIGURE_DEPENDS host/*.sh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${host_scripts})
execute_process(COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/host/run list OUTPUT_VARIABLE names
  OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" ";" names "${names}")
foreach(name IN LISTS names)
  add_test(NAME host.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/host/run ${name})
  # As root they share the system's session daemon. One at a time is slow, so they start early.
  set_tests_properties(host.${name} PROPERTIES LABELS host RESOURCE_LOCK lttng RESOURCE_GROUPS cores:1 COST 500
    ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
endforeach()
