/* A stand-in for libcuda. As with the real one, GPU memory is a range that the CPU cannot touch. */
#include <sys/mman.h>

#include "standin.h"

void *standin_gpu_allocate(size_t length)
{
	standin_gpu.memory = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return standin_gpu.memory;
}
