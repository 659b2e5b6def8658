pkg_check_modules(TOOL_LIBRARIES REQUIRED IMPORTED_TARGET
  babeltrace2 lttng-ctl>=2.13 libdw json-c glib-2.0)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_executable(rdmatrace ${sources})
target_link_libraries(rdmatrace PRIVATE events engine job PkgConfig::TOOL_LIBRARIES ${CMAKE_DL_LIBS})
set_target_properties(rdmatrace PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
install(TARGETS rdmatrace DESTINATION ${CMAKE_INSTALL_BINDIR})
