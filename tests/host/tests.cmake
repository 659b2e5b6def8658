find_package(Threads REQUIRED)
file(GLOB case_sources CONFIGURE_DEPENDS host/*.c)
add_executable(standin_case ${case_sources})
target_link_libraries(standin_case PRIVATE standin_verbs Threads::Threads)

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
target_link_libraries(preload_tsan PRIVATE allocator base events host adapters)
set_target_properties(preload_tsan PROPERTIES C_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)

add_executable(standin_case_tsan ${case_sources})
target_link_libraries(standin_case_tsan PRIVATE "-Wl,--no-as-needed" preload_tsan standin_verbs Threads::Threads)
set_target_properties(standin_case_tsan PROPERTIES SKIP_BUILD_RPATH OFF EXPORT_COMPILE_COMMANDS OFF)

add_script_tests(host)
