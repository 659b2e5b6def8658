# What one process can decide. This is linked into librdmatrace.so, so it uses only libc.
file(GLOB engine_sources CONFIGURE_DEPENDS model/*.c engine/*.c rules/*.c feed/*.c)
add_library(engine OBJECT ${engine_sources})

# What needs every process of a job.
file(GLOB job_sources CONFIGURE_DEPENDS job/*.c)
add_library(job OBJECT ${job_sources})
