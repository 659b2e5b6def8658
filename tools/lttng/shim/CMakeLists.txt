add_library(daemon_shim MODULE shim.c)
set_target_properties(daemon_shim PROPERTIES PREFIX "" OUTPUT_NAME rdmatrace-sessiond
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/rdmatrace)
install(TARGETS daemon_shim DESTINATION ${CMAKE_INSTALL_LIBDIR}/rdmatrace)
add_dependencies(rdmatrace daemon_shim)
