file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(adapters OBJECT ${sources})
