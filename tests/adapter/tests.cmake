add_executable(adapter_fault adapter/faults.c host/main.c host/rig.c)
target_link_libraries(adapter_fault PRIVATE standin_cuda)
add_executable(efa_case adapter/efa.c host/main.c host/rig.c)
target_link_libraries(efa_case PRIVATE standin_efa)
