# The preload and `doctor` read the host with the same code, so that they see the same facts.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(host OBJECT ${sources})
