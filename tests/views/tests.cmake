add_executable(view_case views/cases.c host/main.c host/rig.c)
target_link_libraries(view_case PRIVATE standin_mlx5 Threads::Threads)
