#include "preload/check/digest.h"

#include <string.h>
#include <sys/param.h>

#include "base/syscall.h"
#include "preload/runtime/process.h"
#include "tracepoints/event_table.h"

#define DIGESTED 4096

/* Through the kernel, because the program may have unmapped or protected the memory. */
uint64_t rt_digest(const struct iovec *pieces, size_t count)
{
	static uint64_t copy[DIGESTED / sizeof(uint64_t) + 4];
	struct iovec from[RT_DIGESTED_PIECES + 1];
	uint64_t lanes[4] = { 1, 2, 3, 4 };
	size_t total = 0;

	count = MIN(count, RT_DIGESTED_PIECES);
	for (size_t i = 0; i < count; i++)
		from[i] = (struct iovec){ pieces[i].iov_base,
					  MIN(pieces[i].iov_len, DIGESTED / count) };
	if (count == 1 && pieces->iov_len > DIGESTED) { /* its two ends */
		from[0].iov_len = DIGESTED / 2;
		from[count++] =
			(struct iovec){ (char *)pieces->iov_base + pieces->iov_len - DIGESTED / 2,
					DIGESTED / 2 };
	}
	for (size_t i = 0; i < count; i++)
		total += from[i].iov_len;
	if (!total ||
	    RT_SYSCALL(process_vm_readv, rt_thread_id(), (long)&(struct iovec){ copy, total }, 1,
		       (long)from, count, 0) != (long)total)
		return 0;
	memset((char *)copy + total, 0, sizeof(lanes));
	for (size_t word = 0; word * sizeof(uint64_t) < total; word += RT_COUNT(lanes))
		for (size_t i = 0; i < RT_COUNT(lanes); i++)
			lanes[i] =
				((lanes[i] ^ lanes[i] >> 29) + copy[word + i]) * 0x9e3779b97f4a7c15;
	return (lanes[0] + lanes[1] * 3 + lanes[2] * 5 + lanes[3] * 7 + total) ?: 1;
}
