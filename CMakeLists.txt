cmake_minimum_required(VERSION 3.18)
project(rdmatrace VERSION 0.1.0 LANGUAGES C ASM)

option(RDMATRACE_TESTS "Build the tests and the demo programs" OFF)
option(RDMATRACE_WERROR "Treat compiler warnings as errors" OFF)
option(RDMATRACE_PRELOAD_ONLY "Build only librdmatrace.so, which needs no LTTng" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Library folder, relative to the prefix")
include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)
if(RDMATRACE_WERROR)
  add_compile_options(-Werror)
endif()

# The build tree has the layout of an installed one, so the parts find each other in both.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
add_compile_definitions(_GNU_SOURCE RT_VERSION="${PROJECT_VERSION}" RT_BIN_TO_LIB="${bin_to_lib}"
  RT_PROVIDER_MODULE="rdmatrace/rdmatrace-lttng.so")
include_directories(${PROJECT_SOURCE_DIR})

# Only rdma-core's headers are needed: nothing installed links its libraries.
find_path(VERBS_INCLUDE infiniband/verbs.h)
find_path(RDMACM_INCLUDE rdma/rdma_cma.h)
if(NOT VERBS_INCLUDE OR NOT RDMACM_INCLUDE)
  message(FATAL_ERROR "rdma-core's headers are missing: install libibverbs-dev and librdmacm-dev")
endif()
include_directories(SYSTEM ${VERBS_INCLUDE} ${RDMACM_INCLUDE})

add_subdirectory(tracepoints)
add_subdirectory(diagnosis)
add_subdirectory(preload)
if(NOT RDMATRACE_PRELOAD_ONLY)
  add_subdirectory(tools)
endif()
add_subdirectory(packaging)
if(RDMATRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
