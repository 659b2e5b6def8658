/* Mistakes that give wrong data and no error: check_case NAME [fixed]. One process is both ends. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <ucontext.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"

#define FIXED is(argument, "fixed")
#define SIZE ((size_t)1 << 20)
#define PAGE ((size_t)4096)

static struct endpoint from, to;

/* The emulated adapter pins nothing, so each buffer is touched before it is registered. */
static struct ibv_mr *register_at(struct endpoint *end, void *address, size_t size)
{
	struct ibv_mr *mr = ibv_reg_mr(end->pd, memset(address, 1, size), size,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
					       IBV_ACCESS_REMOTE_READ);

	CHECK(mr);
	end->buffer = address;
	end->sge = (struct ibv_sge){ (uintptr_t)address, 64, mr->lkey };
	end->card.address = end->sge.addr;
	end->card.rkey = mr->rkey;
	return mr;
}

static char *map(void *address, size_t size)
{
	return mmap(address, size, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

static void connect_both(void)
{
	endpoint_open(&from, "mlx5_0");
	endpoint_open(&to, "mlx5_0");
	endpoint_connect(&from, &to.card);
	endpoint_connect(&to, &from.card);
	register_at(&from, map(NULL, PAGE), PAGE);
	register_at(&to, map(NULL, PAGE), PAGE);
}

static void post(enum ibv_wr_opcode opcode)
{
	CHECK(!endpoint_post(&from, opcode, &to.card));
}

static void write_once(void)
{
	post(IBV_WR_RDMA_WRITE);
	CHECK(!endpoint_poll(&from).status);
}

static void by_munmap(char *memory)
{
	CHECK(!munmap(memory, SIZE) && map(memory, SIZE) == memory);
}

static void by_mmap(char *memory)
{
	CHECK(map(memory, SIZE) == memory);
}

static void by_madvise(char *memory)
{
	CHECK(!madvise(memory, PAGE, MADV_DONTNEED));
}

static void by_mremap(char *memory)
{
	CHECK(mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL, SIZE)) !=
	      MAP_FAILED);
	CHECK(map(memory, SIZE) == memory);
}

static void by_free(char *memory)
{
	uintptr_t address = (uintptr_t)memory;

	free(memory);
	CHECK((uintptr_t)(from.buffer = malloc(SIZE)) == address);
}

/* The twin is a cache that hears of it late: it keeps the old region, but no longer uses it. */
static void go_stale(const char *argument, struct endpoint *end, char *memory, void (*lose)(char *),
		     const char *call)
{
	struct ibv_mr *old = register_at(end, memory, SIZE);

	write_once();
	lose(memory);
	if (FIXED)
		register_at(end, memory, SIZE);
	EXPECT("gone_by=%s", call);
	write_once();
	CHECK(!ibv_dereg_mr(old));
}

#define STALE_CASE(call, memory)                                     \
	CASE(stale_by_##call)                                        \
	{                                                            \
		connect_both();                                      \
		mallopt(M_MMAP_THRESHOLD, SIZE / 2);                 \
		go_stale(argument, &from, memory, by_##call, #call); \
	}

STALE_CASE(munmap, map(NULL, SIZE))
STALE_CASE(mmap, map(NULL, SIZE))
STALE_CASE(madvise, map(NULL, SIZE))
STALE_CASE(mremap, map(NULL, SIZE))
STALE_CASE(free, malloc(SIZE))

CASE(stale_at_the_peer)
{
	connect_both();
	go_stale(argument, &to, map(NULL, SIZE), by_munmap, "munmap");
}

/* The heap shrinks only at a later free, of another block. The twin's never does. */
CASE(stale_by_trimming)
{
	char *memory, *last;

	connect_both();
	mallopt(M_MMAP_THRESHOLD, 8 * SIZE);
	mallopt(M_TRIM_THRESHOLD, FIXED ? 8 * SIZE : PAGE);
	memory = malloc(SIZE);
	last = malloc(SIZE);
	register_at(&from, memory, SIZE);
	from.sge.addr += SIZE - PAGE;
	write_once();
	free(memory);
	free(last);
	CHECK(from.buffer = memset(malloc(SIZE), 2, SIZE));
	EXPECT("gone_by=%s", "free");
	write_once();
}

CASE(source_changed)
{
	connect_both();
	for (int i = 0; i < 4; i++) {
		from.sge.addr = (uintptr_t)memset(from.buffer + (FIXED ? i * 64 : 0), i, 64);
		post(IBV_WR_RDMA_WRITE);
	}
	for (int i = 0; i < 4; i++)
		CHECK(!endpoint_poll(&from).status);
	EXPECT("length=%d", 64);
}

static void send_four(int receives_apart, int first_byte, bool varied)
{
	for (int i = 0; i < 4; i++, to.sge.addr += receives_apart)
		endpoint_post_receive(&to);
	for (int i = 0; i < 4; i++) {
		memset(from.buffer, first_byte + (varied ? i : 0), 64);
		post(IBV_WR_SEND);
		CHECK(!endpoint_poll(&from).status);
	}
	for (int i = 0; i < 4; i++)
		CHECK(!endpoint_poll(&to).status);
}

/* The twin is a benchmark. */
CASE(one_receive_buffer)
{
	connect_both();
	send_four(0, 0, !FIXED);
	EXPECT("shared_bytes=%d", 64);
}

/* Enough for the receiver to tell by itself. The twin is a benchmark with a few messages in turn.
 */
CASE(stream_into_one_buffer)
{
	connect_both();
	for (int round = 0; round < 20; round++)
		send_four(0, 4 * (FIXED ? round % 4 : round), true);
	EXPECT("shared_bytes=%d", 64);
}

CASE(receives_overlap)
{
	connect_both();
	send_four(FIXED ? 64 : 48, 0, true);
	EXPECT("shared_bytes=%d", 16);
}

CASE(reads_overlap)
{
	connect_both();
	post(IBV_WR_RDMA_READ);
	to.card.address += 64;
	from.sge.addr += FIXED ? 64 : 32;
	post(IBV_WR_RDMA_READ);
	sleep(1); /* so that no poll finds the CQ empty between the two */
	CHECK(!endpoint_poll(&from).status && !endpoint_poll(&from).status);
	EXPECT("shared_bytes=%d", 32);
}

CASE(small_cq)
{
	to.cq_entries = FIXED ? QUEUE_DEPTH : 3;
	connect_both();
	for (int i = 0; i < QUEUE_DEPTH; i++, to.sge.addr += 64)
		endpoint_post_receive(&to);
	EXPECT("cqe=%d", 3);
}

/* No message ever comes, so without the checker nothing fails. */
CASE(receive_past_its_region)
{
	to.with_srq = true;
	connect_both();
	to.sge.addr += PAGE - (FIXED ? 64 : 60);
	endpoint_post_receive(&to);
	EXPECT("bytes_past=%d", 4);
}

static void fail_on_own_stack(void)
{
	CHECK(!ibv_reg_mr(from.pd, from.buffer, 1, IBV_ACCESS_REMOTE_WRITE));
	puts("done");
	exit(0);
}

/* Some coroutine libraries leave garbage where the first function's return address would be. */
CASE(coroutine)
{
	static ucontext_t context;

	connect_both();
	CHECK(!getcontext(&context));
	context.uc_stack = (stack_t){ .ss_sp = map(NULL, SIZE), .ss_size = SIZE };
	makecontext(&context, fail_on_own_stack, 0);
#ifdef __x86_64__
	*(uint64_t *)context.uc_mcontext.gregs[REG_RSP] = 0x1234;
#endif
	setcontext(&context);
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
