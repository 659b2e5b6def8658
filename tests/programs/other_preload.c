/* A second preload, which finds the next function as librspreload and profilers do. */
#include <dlfcn.h>
#include <stdio.h>

void *ibv_alloc_pd(void *context);
void *ibv_alloc_pd(void *context)
{
	void *(*next)(void *context) = dlsym(RTLD_NEXT, "ibv_alloc_pd");

	puts(next == ibv_alloc_pd ? "the other preload found itself" : "the other preload ran");
	return next == ibv_alloc_pd ? NULL : next(context);
}
