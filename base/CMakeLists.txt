add_library(base OBJECT clock.c list.c map.c text.c)

# Whatever links this has its own allocations redirected to it.
add_library(allocator OBJECT allocator.c)
target_link_options(allocator INTERFACE
  "LINKER:--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=strdup,--wrap=free")
