# librdmatrace.so is mounted into containers, so it must load on glibc 2.28 wherever it was built.
# glibc 2.34 moved these functions into libc, under new versions. Linking against stubs of the old
# libraries gives each its old version and its old home, which every later glibc honours.
add_library(old_glibc OBJECT renamed.c)
target_link_options(old_glibc INTERFACE "LINKER:--wrap=stat,--wrap=lstat,--wrap=fstat,--wrap=strerrordesc_np"
  "LINKER:--wrap=__isoc23_strtol,--wrap=__isoc23_strtoul,--wrap=__isoc23_strtoll,--wrap=__isoc23_strtoull")

# Each argument is VERSION:FUNCTION, with the version that it has on x86-64.
function(add_stub name soversion)
  unset(versions)
  unset(script)
  foreach(entry IN LISTS ARGN)
    string(REGEX MATCH "(.+):(.+)" unused ${entry})
    set(version GLIBC_${CMAKE_MATCH_1})
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
      set(version GLIBC_2.17)
    endif()
    list(APPEND versions ${version})
    string(APPEND names_${version} " ${CMAKE_MATCH_2};")
    string(APPEND source "void ${CMAKE_MATCH_2}(void) {}\n")
  endforeach()
  list(REMOVE_DUPLICATES versions)
  foreach(version IN LISTS versions)
    string(APPEND script "${version} { global:${names_${version}} };\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name}.c CONTENT "${source}")
  file(CONFIGURE OUTPUT ${name}.map CONTENT "${script}")
  add_library(${name}_stub SHARED ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_link_options(${name}_stub PRIVATE -nostdlib "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
  set_target_properties(${name}_stub PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion}
    C_VISIBILITY_PRESET default EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(old_glibc INTERFACE ${name}_stub)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  add_stub(dl 2 2.2.5:dladdr 2.2.5:dlclose 2.2.5:dlerror 2.2.5:dlopen 2.3.3:dladdr1 2.3.3:dlinfo)
  add_stub(pthread 0 2.2.5:pthread_attr_getstack 2.2.5:pthread_getattr_np
    2.2.5:pthread_attr_setstacksize 2.2.5:pthread_create 2.2.5:pthread_detach
    2.2.5:pthread_key_create 2.2.5:pthread_mutex_trylock 2.2.5:pthread_setspecific 2.2.5:pthread_sigmask
    2.3.4:pthread_setaffinity_np 2.12:pthread_setname_np)
endif()
