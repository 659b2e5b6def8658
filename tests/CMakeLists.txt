set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
set(CMAKE_C_VISIBILITY_PRESET default)
set(CMAKE_SKIP_BUILD_RPATH ON) # the tests choose between the stand-in and the real libraries
add_compile_options(-g -fno-optimize-sibling-calls)
add_subdirectory(standin)

add_executable(loader programs/loader.c)
target_link_libraries(loader PRIVATE ${CMAKE_DL_LIBS})
add_library(loader_plugin MODULE programs/loader.c)
target_compile_definitions(loader_plugin PRIVATE PLUGIN)
target_link_libraries(loader_plugin PRIVATE standin_verbs)
add_library(other_preload MODULE programs/other_preload.c)
if(RDMATRACE_PRELOAD_ONLY)
  return()
endif()
add_library(close_together MODULE programs/close_together.c)
add_executable(registration_cache programs/registration_cache.c host/rig.c)
target_link_libraries(registration_cache PRIVATE standin_verbs)
foreach(name listen_first late_lookups later lock_audit)
  add_library(${name} MODULE programs/${name}.c)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# A test whose programs have time-outs reserves the cores that it needs, in thirds. The others
# reserve none, and run at the lowest priority, in the time that guests spend waiting.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
if(cores LESS 2)
  set(cores 2)
endif()
math(EXPR thirds "3 * ${cores}")
set(CTEST_RESOURCE_SPEC_FILE ${CMAKE_CURRENT_BINARY_DIR}/cores.json PARENT_SCOPE)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cores.json
  "{\"version\": {\"major\": 1, \"minor\": 0}, \"local\": [{\"thirds\": [{\"id\": \"all\", \"slots\": ${thirds}}]}]}")
set(when_idle nice -n 19)

# Tests that record here have a /run each, where lib/isolation.sh can give them one. Elsewhere they
# would share LTTng's daemon, so they take turns.
execute_process(COMMAND unshare -m true RESULT_VARIABLE cannot_isolate ERROR_QUIET)
set(on_this_machine RESOURCE_GROUPS thirds:2 COST 500 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
if(cannot_isolate)
  list(APPEND on_this_machine RESOURCE_LOCK lttng)
endif()

# Each name that FOLDER/run lists becomes a test that runs on this machine.
function(add_script_tests folder)
  set(runner ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/run)
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
  execute_process(COMMAND ${runner} list OUTPUT_VARIABLE names OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" ";" names "${names}")
  foreach(name IN LISTS names)
    add_test(NAME ${folder}.${name} COMMAND ${runner} ${name})
    set_tests_properties(${folder}.${name} PROPERTIES LABELS ${folder} ${on_this_machine})
  endforeach()
endfunction()

add_test(NAME lint COMMAND ${when_idle} ${CMAKE_CURRENT_SOURCE_DIR}/lint/run)
set_tests_properties(lint PROPERTIES COST 2000 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})

file(GLOB test_groups CONFIGURE_DEPENDS */tests.cmake)
foreach(group IN LISTS test_groups)
  include(${group})
endforeach()

pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(FABRIC REQUIRED IMPORTED_TARGET libfabric)

file(GLOB scenario_sources CONFIGURE_DEPENDS scenarios/*.c)
add_executable(scenario ${scenario_sources})
target_link_libraries(scenario PRIVATE PkgConfig::RDMA)
# Unoptimised, rdma-core's inline verbs are real calls, which is the harder case for call sites.
set_source_files_properties(scenarios/read_depth.c PROPERTIES COMPILE_OPTIONS -O0)

add_executable(overrun programs/overrun.c)
target_link_libraries(overrun PRIVATE PkgConfig::RDMA)

add_executable(fabric_client programs/fabric_client.c)
target_link_libraries(fabric_client PRIVATE PkgConfig::FABRIC)

pkg_check_modules(UCX REQUIRED IMPORTED_TARGET ucx)
add_executable(library_caches programs/library_caches.c)
target_link_libraries(library_caches PRIVATE PkgConfig::FABRIC PkgConfig::UCX)

# One test boots the guests and runs a whole suite; each case is then a test of its own.
function(add_lab_suite suite)
  set(runner ${CMAKE_CURRENT_SOURCE_DIR}/suite)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS suites/${suite}.sh ${scenario_sources})
  file(STRINGS suites/${suite}.sh needs_one_core REGEX "^HOSTS=1 CPUS=1")
  # Those that need both cores go first, or they would wait for all the others.
  set(scheduling RESOURCE_GROUPS thirds:6 COST 1000)
  if(needs_one_core)
    set(scheduling RESOURCE_GROUPS thirds:3 COST 100)
  endif()
  foreach(device IN LISTS ARGN)
    set(boot ${suite}.${device})
    add_test(NAME ${boot} COMMAND ${runner} boot ${suite} ${device})
    set_tests_properties(${boot} PROPERTIES FIXTURES_SETUP ${boot} ${scheduling} LABELS lab
      ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
    execute_process(COMMAND ${runner} list ${suite} ${device} OUTPUT_VARIABLE cases
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT cases)
      message(FATAL_ERROR "the suite ${suite} lists no case for ${device}")
    endif()
    string(REPLACE "\n" ";" cases "${cases}")
    foreach(case IN LISTS cases)
      add_test(NAME ${boot}.${case} COMMAND ${when_idle} ${runner} check ${suite} ${device} ${case})
      set_tests_properties(${boot}.${case} PROPERTIES FIXTURES_REQUIRED ${boot} LABELS lab
        ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
    endforeach()
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS suites/*.sh)
foreach(file IN LISTS suites)
  get_filename_component(suite ${file} NAME_WE)
  file(STRINGS ${file} devices REGEX "^# Devices: ")
  string(REGEX MATCHALL "rxe|siw" devices "${devices}")
  if(NOT devices)
    message(FATAL_ERROR "${file} has no line like '# Devices: rxe siw'")
  endif()
  add_lab_suite(${suite} ${devices})
endforeach()
