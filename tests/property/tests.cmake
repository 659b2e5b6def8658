# The programs of suites/property.sh.
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
add_executable(mutate property/mutate.c scenarios/main.c scenarios/connect.c scenarios/traffic.c)
target_link_libraries(mutate PRIVATE PkgConfig::RDMA)

pkg_check_modules(READER_LIBRARIES REQUIRED IMPORTED_TARGET babeltrace2 libdw json-c glib-2.0)
add_executable(blame property/blame.c "$<FILTER:$<TARGET_OBJECTS:rdmatrace>,INCLUDE,/trace/[^/]*$>")
add_dependencies(blame rdmatrace)
target_link_libraries(blame PRIVATE events engine job PkgConfig::READER_LIBRARIES ${CMAKE_DL_LIBS})
