# In a folder of their own, since they have the real libraries' names.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(add_standin target name map)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${map}")
endfunction()

add_standin(standin_verbs ibverbs verbs.map objects.c queues.c)
add_standin(standin_efa efa efa.map efa.c)
target_link_libraries(standin_efa PUBLIC standin_verbs)
add_standin(standin_cuda cuda cuda.map cuda.c)
target_link_libraries(standin_cuda PUBLIC standin_verbs)
