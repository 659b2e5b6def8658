pkg_check_modules(TOOL_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL
  babeltrace2 lttng-ctl libdw json-c glib-2.0)
# For its demangler.
set_property(TARGET PkgConfig::TOOL_LIBRARIES APPEND PROPERTY INTERFACE_LINK_LIBRARIES -l:libstdc++.so.6)

# The HTML report's style sheet, as the bytes of a C array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS render/html/style.css)
file(READ render/html/style.css style HEX)
string(REGEX REPLACE ".." "0x\\0," style "${style}")
file(CONFIGURE OUTPUT report_style.inc CONTENT "${style}")

# The tests' own programs link the reader too.
file(GLOB reader_sources CONFIGURE_DEPENDS common/*.c lttng/*.c reader/*.c)
add_library(reader STATIC ${reader_sources})
target_link_libraries(reader PUBLIC base events host adapters engine job PkgConfig::TOOL_LIBRARIES ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS commands/*.c render/*.c)
add_executable(rdmatrace main.c ${sources})
target_include_directories(rdmatrace PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rdmatrace PRIVATE reader)
set_target_properties(rdmatrace PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
install(TARGETS rdmatrace DESTINATION ${CMAKE_INSTALL_BINDIR})
add_subdirectory(lttng/shim)
