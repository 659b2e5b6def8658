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
foreach(name listen_first late_lookups)
  add_library(${name} MODULE programs/${name}.c)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# A test whose programs have time-outs reserves the cores that it needs. The others reserve none,
# and run at the lowest priority, in the time that guests spend waiting.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
if(cores LESS 2)
  set(cores 2)
endif()
set(CTEST_RESOURCE_SPEC_FILE ${CMAKE_CURRENT_BINARY_DIR}/cores.json PARENT_SCOPE)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cores.json
  "{\"version\": {\"major\": 1, \"minor\": 0}, \"local\": [{\"cores\": [{\"id\": \"all\", \"slots\": ${cores}}]}]}")
set(when_idle nice -n 19)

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

# One test boots the guests and runs a whole suite; each case is then a test of its own.
function(add_lab_suite suite)
  set(runner ${CMAKE_CURRENT_SOURCE_DIR}/suite)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS suites/${suite}.sh ${scenario_sources})
  file(STRINGS suites/${suite}.sh needs_one_core REGEX "^HOSTS=1 CPUS=1")
  # Those that need both cores go first, or they would wait for all the others.
  set(scheduling RESOURCE_GROUPS cores:2 COST 1000)
  if(needs_one_core)
    set(scheduling RESOURCE_GROUPS cores:1 COST 100)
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
