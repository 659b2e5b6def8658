pkg_check_modules(OPEN_MPI REQUIRED IMPORTED_TARGET ompi-c)
add_executable(mpi_ring demo/mpi_ring.c)
target_link_libraries(mpi_ring PRIVATE PkgConfig::OPEN_MPI)

add_test(NAME demo.show COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo/show ${CMAKE_CURRENT_BINARY_DIR}/demo-trace)
set_tests_properties(demo.show PROPERTIES FIXTURES_REQUIRED demo.rxe LABELS lab
  ENVIRONMENT BUILD=${PROJECT_BINARY_DIR}
  PASS_REGULAR_EXPRESSION "loopback-address.*remote.out-of-bounds.*rnr-forever.*no errors.*peer.exited.*The traces are in")
