# The version script: each wrapper gets the version that its original has.
file(STRINGS loader/exports.def exports REGEX "^RT_EXPORT")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS loader/exports.def)
foreach(line IN LISTS exports)
  string(REGEX MATCH "\\((.+), (.+)\\)" unused "${line}")
  list(APPEND versions ${CMAKE_MATCH_2})
  string(APPEND names_${CMAKE_MATCH_2} " ${CMAKE_MATCH_1};")
endforeach()
list(REMOVE_DUPLICATES versions)
foreach(version IN LISTS versions)
  string(APPEND script "${version} { global:${names_${version}} };\n")
endforeach()
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/librdmatrace.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "${script}")

find_package(Threads REQUIRED)
add_subdirectory(loader/glibc)
file(GLOB sources CONFIGURE_DEPENDS */*.c */*.S)
add_library(preload SHARED ${sources})
target_link_libraries(preload PRIVATE old_glibc allocator base events host adapters engine Threads::Threads ${CMAKE_DL_LIBS})
# Otherwise a change elsewhere in a file can move a hook so that it costs twice as much.
set(hooks queues/post.c queues/poll.c queues/wr.c)
set_property(SOURCE ${hooks} APPEND PROPERTY COMPILE_OPTIONS -falign-functions=64)
# Skylake and its relatives decode a jump slowly, every time, if it touches a 32-byte boundary.
include(CheckCCompilerFlag)
check_c_compiler_flag(-Wa,-mbranches-within-32B-boundaries HAVE_BRANCH_ALIGNMENT)
if(HAVE_BRANCH_ALIGNMENT)
  set_property(SOURCE ${hooks} APPEND PROPERTY COMPILE_OPTIONS -Wa,-mbranches-within-32B-boundaries)
endif()
# nodelete: hooks and a thread point into the library, so it must outlive any dlclose.
target_link_options(preload PRIVATE
  "LINKER:--version-script=${version_script},-Bsymbolic,-z,nodelete,--as-needed")
set_target_properties(preload PROPERTIES OUTPUT_NAME rdmatrace SKIP_BUILD_RPATH ON LINK_DEPENDS ${version_script}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
install(TARGETS preload DESTINATION ${CMAKE_INSTALL_LIBDIR})
