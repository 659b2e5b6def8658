#include "base/allocator.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <stdbool.h>

#include "base/syscall.h"

#define LINE 64
#define LARGEST_POOLED 8192 /* a larger block is a mapping of its own */
#define CHUNK ((size_t)128 * 1024)

/* This lies just before its block, in the last bytes of the previous cache line. */
struct header {
	struct header *next_free;
	size_t size; /* with the header; a multiple of LINE */
};

#define PADDING (LINE - sizeof(struct header))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool {
	struct header *free[LARGEST_POOLED / LINE + 1]; /* by size */
	char *unused;
	size_t unused_size;
} pool;

/* A process that has reached vm.max_map_count can map nothing more, just when the tracer must say
 * so. These pages cost nothing until then, and large blocks taken from them are never given back.
 */
static _Alignas(LINE) char reserve[8 * CHUNK];
static size_t reserve_used;

static bool is_reserve(const void *address)
{
	return (uintptr_t)address - (uintptr_t)reserve < sizeof(reserve);
}

static char *take_reserve(size_t size)
{
	char *room = reserve + reserve_used + PADDING;

	if (size + LINE > sizeof(reserve) - reserve_used)
		return NULL;
	reserve_used += size + LINE;
	return room;
}

/* Returns room for `size` bytes, placed so that a header there ends on a cache line. */
static char *map(size_t size)
{
	long address = RT_SYSCALL(mmap, 0, PADDING + size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return address < 0 && address > -4096 ? take_reserve(size) : (char *)address + PADDING;
}

static struct header *take_pooled(size_t size)
{
	struct header *header = pool.free[size / LINE];

	if (header) {
		pool.free[size / LINE] = header->next_free;
		return header;
	}
	if (pool.unused_size < size) {
		pool.unused = map(CHUNK - LINE);
		pool.unused_size = pool.unused ? CHUNK - LINE : 0;
	}
	if (!pool.unused)
		return NULL;
	header = (struct header *)pool.unused;
	pool.unused += size;
	pool.unused_size -= size;
	return header;
}

__attribute__((used)) void *__wrap_malloc(size_t wanted)
{
	size_t size = (wanted + sizeof(struct header) + LINE - 1) / LINE * LINE;
	struct header *header;

	if (wanted > PTRDIFF_MAX)
		return NULL;
	pthread_mutex_lock(&lock);
	header = size > LARGEST_POOLED ? (struct header *)map(size) : take_pooled(size);
	pthread_mutex_unlock(&lock);
	if (!header)
		return NULL;
	header->size = size;
	return header + 1;
}

__attribute__((used)) void __wrap_free(void *block)
{
	struct header *header;

	if (!block)
		return;
	header = (struct header *)block - 1;
	pthread_mutex_lock(&lock);
	if (header->size > LARGEST_POOLED) {
		if (!is_reserve(header))
			RT_SYSCALL(munmap, (long)header - PADDING, PADDING + header->size);
	} else {
		header->next_free = pool.free[header->size / LINE];
		pool.free[header->size / LINE] = header;
	}
	pthread_mutex_unlock(&lock);
}

__attribute__((used)) void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
	size_t room = old ? ((struct header *)old - 1)->size - sizeof(struct header) : 0;
	void *block;

	if (__builtin_mul_overflow(count, size, &size))
		return NULL;
	if (old && size <= room)
		return old;
	block = __wrap_malloc(size);
	if (block && old) {
		memcpy(block, old, room);
		__wrap_free(old);
	}
	return block;
}

__attribute__((used)) void *__wrap_calloc(size_t count, size_t size)
{
	void *block = __wrap_reallocarray(NULL, count, size);

	/* A new mapping is zeroed already, and its pages cost nothing until they are touched. */
	return block && count * size <= LARGEST_POOLED ? memset(block, 0, count * size) : block;
}

__attribute__((used)) char *__wrap_strdup(const char *text)
{
	char *copy = __wrap_malloc(strlen(text) + 1);

	return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

void rt_allocator_after_fork(void)
{
	if (!pthread_mutex_trylock(&lock)) {
		pthread_mutex_unlock(&lock);
		return;
	}
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	pool = (struct pool){ 0 };
}
