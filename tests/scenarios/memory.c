/* Registrations that are refused. */
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "alone.h"

#define PAGE ((size_t)4096)
#define MEBIBYTE ((size_t)1 << 20)

static char *map(size_t length, int protection)
{
	char *memory = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(memory != MAP_FAILED);
	return memory;
}

static void limit_pinning(struct end *end, rlim_t bytes)
{
	MUST(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
	drop_capability(CAP_IPC_LOCK);
	create_resources(end);
}

static void exceed_limit(struct end *end)
{
	limit_pinning(end, end->fixed ? 2 * MEBIBYTE : 16 * PAGE);
	NOT_MADE(end, ibv_reg_mr(end->pd, map(MEBIBYTE, PROT_WRITE), MEBIBYTE, FULL_ACCESS));
	EXPECT_ERROR("mr.memlock-limit");
	expect("value", "limit=65536");
	expect("value", "pinned=4096");
	expect("value", "requested=1048576");
}

SCENARIO(memlock, BOTH, ALONE)
{
	exceed_limit(end);
	expect("both", "/etc/security/limits.conf");
}

SCENARIO(memlock_in_container, RXE, ALONE)
{
	setenv("container", "podman", 1);
	exceed_limit(end);
	expect("both", "--ulimit memlock=-1");
}

SCENARIO(memlock_under_systemd, RXE, ALONE)
{
	setenv("INVOCATION_ID", "1", 1);
	exceed_limit(end);
	expect("both", "LimitMEMLOCK=infinity");
}

/* Upwards, so that the failure is the last thing that it does. */
SCENARIO(search_for_largest_region, RXE, ALONE)
{
	char *memory = map(MEBIBYTE, PROT_WRITE);
	struct ibv_mr *mr = NULL;

	limit_pinning(end, end->fixed ? 2 * MEBIBYTE : 64 * PAGE);
	for (size_t size = PAGE;
	     size <= MEBIBYTE && (mr = ibv_reg_mr(end->pd, memory, size, FULL_ACCESS)); size *= 2)
		MUST(!ibv_dereg_mr(mr));
	MUST(!mr != end->fixed);
	expect("finding", "none");
}

SCENARIO(unmapped_range, BOTH, ALONE)
{
	char *memory;

	create_resources(end);
	memory = map(4 * PAGE, PROT_READ | PROT_WRITE);
	MUST(end->fixed || !munmap(memory + 2 * PAGE, PAGE));
	NOT_MADE(end, ibv_reg_mr(end->pd, memory, 4 * PAGE, FULL_ACCESS));
	EXPECT_ERROR("mr.unmapped-range");
	expect("value", "bad_addr=%p", (void *)(memory + 2 * PAGE));
	expect("value", "bad_offset=8192");
}

SCENARIO(read_only_mapping, BOTH, ALONE)
{
	char *memory = map(PAGE, PROT_READ);

	create_resources(end);
	NOT_MADE(end, ibv_reg_mr(end->pd, memory, PAGE,
				 end->fixed ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_LOCAL_WRITE));
	EXPECT_ERROR("mr.read-only-mapping");
	expect("value", "access=%d", IBV_ACCESS_LOCAL_WRITE);
	expect("value", "permissions=r--p");
}

SCENARIO(access_flags, BOTH, ALONE)
{
	create_resources(end);
	NOT_MADE(end, ibv_reg_mr(end->pd, end->buffer, PAGE,
				 end->fixed ? FULL_ACCESS : IBV_ACCESS_REMOTE_WRITE));
	EXPECT_ERROR("mr.access-flags");
	expect("value", "access=%d", IBV_ACCESS_REMOTE_WRITE);
}
