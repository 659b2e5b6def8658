# The programs of suites/property.sh.
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
add_executable(mutate property/mutate.c scenarios/main.c scenarios/connect.c scenarios/traffic.c)
target_link_libraries(mutate PRIVATE PkgConfig::RDMA)

add_executable(blame property/blame.c)
target_link_libraries(blame PRIVATE reader)
