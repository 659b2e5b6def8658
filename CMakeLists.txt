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
# Clang's -Wextra objects to the initializers that leave a struct's last fields at 0.
add_compile_options(-Wall -Wextra $<$<C_COMPILER_ID:Clang>:-Wno-missing-field-initializers>)
if(RDMATRACE_WERROR)
  add_compile_options(-Werror)
endif()

# The name of LTTng's socket holds the oldest protocol version that lttng-ust speaks.
set(lttng_protocol 8)
if(NOT RDMATRACE_PRELOAD_ONLY)
  pkg_check_modules(LTTNG_UST REQUIRED IMPORTED_TARGET GLOBAL lttng-ust)
  pkg_check_modules(LTTNG_CTL REQUIRED lttng-ctl)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" lttng_series ${LTTNG_UST_VERSION})
  if(lttng_series VERSION_LESS 2.13 OR NOT LTTNG_CTL_VERSION MATCHES "^${lttng_series}\\.")
    message(FATAL_ERROR "Recording needs LTTng 2.13 or later, with lttng-ust and lttng-tools of one series, but "
      "they are ${LTTNG_UST_VERSION} and ${LTTNG_CTL_VERSION}. -DRDMATRACE_PRELOAD_ONLY=ON builds without LTTng.")
  endif()
  find_file(LTTNG_ABI_HEADER lttng/ust-abi.h HINTS ${LTTNG_UST_INCLUDE_DIRS} REQUIRED)
  file(STRINGS ${LTTNG_ABI_HEADER} line REGEX "define.LTTNG_UST_ABI_MAJOR_VERSION_OLDEST_COMPATIBLE")
  string(REGEX MATCH "[0-9]+$" lttng_protocol "${line}")
  string(REPLACE "." "" lttng_number ${lttng_series})
  add_compile_definitions(RT_LTTNG_SERIES="${lttng_series}" RT_LTTNG_NUMBER=${lttng_number})
endif()

# The build tree has the layout of an installed one, so the parts find each other in both.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
add_compile_definitions(_GNU_SOURCE RT_VERSION="${PROJECT_VERSION}" RT_BIN_TO_LIB="${bin_to_lib}"
  RT_LTTNG_PROTOCOL="${lttng_protocol}" RT_LTTNG_MODULE="rdmatrace/rdmatrace-lttng.so")
include_directories(${PROJECT_SOURCE_DIR})

# Only rdma-core's headers are needed: nothing installed links its libraries.
find_path(VERBS_INCLUDE infiniband/verbs.h)
find_path(RDMACM_INCLUDE rdma/rdma_cma.h)
if(NOT VERBS_INCLUDE OR NOT RDMACM_INCLUDE)
  message(FATAL_ERROR "rdma-core's headers are missing: install libibverbs-dev and librdmacm-dev")
endif()
include_directories(SYSTEM ${VERBS_INCLUDE} ${RDMACM_INCLUDE})

add_subdirectory(base)
add_subdirectory(tracepoints)
add_subdirectory(host)
add_subdirectory(adapters)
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
