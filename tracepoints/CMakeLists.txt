add_library(events OBJECT constants.c event_table.c launcher.c module_loader.c symbols.c)

if(RDMATRACE_PRELOAD_ONLY)
  return()
endif()

pkg_check_modules(LTTNG_UST REQUIRED IMPORTED_TARGET lttng-ust>=2.13)
add_library(provider MODULE probes_control.c probes_traffic.c constants.c symbols.c module.c)
target_link_libraries(provider PRIVATE PkgConfig::LTTNG_UST ${CMAKE_DL_LIBS})
set_target_properties(provider PROPERTIES PREFIX "" OUTPUT_NAME rdmatrace-lttng
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/rdmatrace)
install(TARGETS provider DESTINATION ${CMAKE_INSTALL_LIBDIR}/rdmatrace)
