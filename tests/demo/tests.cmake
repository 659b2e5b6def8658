pkg_check_modules(OPEN_MPI REQUIRED IMPORTED_TARGET ompi-c)
foreach(name mpi_ring mpi_hang)
  add_executable(${name} demo/${name}.c)
  target_link_libraries(${name} PRIVATE PkgConfig::OPEN_MPI pthread)
endforeach()

add_test(NAME demo.show COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo/show ${CMAKE_CURRENT_BINARY_DIR}/demo-trace)
set_tests_properties(demo.show PROPERTIES FIXTURES_REQUIRED "demo.rxe;mlx5.demo" LABELS lab
  ENVIRONMENT BUILD=${PROJECT_BINARY_DIR}
  PASS_REGULAR_EXPRESSION "loopback-address.*remote.out-of-bounds.*rnr-forever.*no errors.*peer.exited.*absent-peer.*ucp_fault.*remote.out-of-bounds.*The traces are in")
