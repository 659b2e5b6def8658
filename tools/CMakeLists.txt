pkg_check_modules(TOOL_LIBRARIES REQUIRED IMPORTED_TARGET
  babeltrace2 lttng-ctl>=2.13 libdw json-c glib-2.0)

# The HTML report's style sheet, as the bytes of a C array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/style.css)
file(READ report/style.css style HEX)
string(REGEX REPLACE ".." "0x\\0," style "${style}")
file(CONFIGURE OUTPUT report_style.inc CONTENT "${style}")

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
# doctor reads the host with the preload's own readers, so that the two see the same facts.
file(GLOB host_readers CONFIGURE_DEPENDS ../preload/host/*.c)
add_executable(rdmatrace ${sources} ${host_readers})
target_include_directories(rdmatrace PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rdmatrace PRIVATE events engine job PkgConfig::TOOL_LIBRARIES ${CMAKE_DL_LIBS})
set_target_properties(rdmatrace PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
install(TARGETS rdmatrace DESTINATION ${CMAKE_INSTALL_BINDIR})
add_subdirectory(record/shim)
