add_library(events OBJECT address.c constants.c event_table.c event_text.c faults.c launcher.c
  module_loader.c pack.c symbols.c)

if(RDMATRACE_PRELOAD_ONLY)
  return()
endif()

add_library(lttng_module MODULE probes_control.c probes_traffic.c constants.c symbols.c module.c)
target_link_libraries(lttng_module PRIVATE PkgConfig::LTTNG_UST ${CMAKE_DL_LIBS})
set_target_properties(lttng_module PROPERTIES PREFIX "" OUTPUT_NAME rdmatrace-lttng
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/rdmatrace)
install(TARGETS lttng_module DESTINATION ${CMAKE_INSTALL_LIBDIR}/rdmatrace)
