/* Mistakes that give wrong data and no error, on memory that is really pinned. */
#include <sys/mman.h>

#include "two_hosts.h"

#define MESSAGES 12
#define FAR_ADDRESS 0x200000000000 /* where no other thread's mapping takes the buffer's place */

static void connect_checked(struct end *end)
{
	setenv("RDMATRACE_CHECK", "1", 1);
	connect_cm(end);
}

static void map_buffer(struct end *end, bool registers)
{
	end->buffer = mmap((void *)FAR_ADDRESS, BUFFER_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	MUST(end->buffer != MAP_FAILED);
	if (registers)
		MUST(!ibv_dereg_mr(end->mr) &&
		     (end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE, FULL_ACCESS)));
}

static void write_after_remapping(struct end *end, bool remaps, int pause_seconds)
{
	connect_checked(end);
	map_buffer(end, true);
	try_out(end, IBV_WR_RDMA_WRITE, 64);
	if (remaps) {
		MUST(!munmap(end->buffer, BUFFER_SIZE));
		map_buffer(end, end->fixed);
	}
	end->buffer[0] = (char)end->client;
	sleep(pause_seconds);
	try_out(end, IBV_WR_RDMA_WRITE, 64);
	MUST(end->client || end->buffer[0] == end->fixed);
	if (end->client)
		expect("finding", "error confirmed check.stale-region");
	expect("value", "gone_by=munmap");
}

SCENARIO(stale_region, BOTH)
{
	write_after_remapping(end, end->client, 0);
	expect("live", "[check.stale-region]");
}

/* The pause puts the two events in order, however the hosts' clocks differ. */
SCENARIO(stale_region_at_the_peer, RXE)
{
	write_after_remapping(end, !end->client, end->fixed ? 0 : 3);
}

SCENARIO(send_buffer_reused, BOTH)
{
	connect_checked(end);
	struct remote target = share(end, end->mr);

	for (int i = 0; end->client && i < MESSAGES; i++) {
		memset(end->buffer, i, 64);
		MUST(!HERE(ibv_post_send(end->qp, request(end, IBV_WR_RDMA_WRITE, 64, target),
					 &bad_request)));
		MUST(!end->fixed || await(end) == IBV_WC_SUCCESS);
	}
	for (int i = 0; end->client && !end->fixed && i < MESSAGES; i++)
		MUST(await(end) == IBV_WC_SUCCESS);
	if (end->client)
		expect("finding", "error likely check.buffer-reused");
	expect("live", "[check.buffer-reused]");
}

SCENARIO(unsignaled_for_ever, RXE)
{
	connect_checked(end);
	struct remote target = share(end, end->mr);

	for (int i = 0; end->client && i < 100; i++) {
		struct ibv_send_wr *write = request(end, IBV_WR_RDMA_WRITE, 64, target);

		write->send_flags = end->fixed && i % 10 == 9 ? IBV_SEND_SIGNALED : 0;
		while (ibv_post_send(end->qp, write, &bad_request))
			usleep(1000); /* until Soft-RoCE has freed a slot by itself */
		MUST(!write->send_flags || await(end) == IBV_WC_SUCCESS);
		usleep(5000);
	}
	if (end->client)
		expect("finding", "warning confirmed check.never-signaled");
	expect("live", "[check.never-signaled]");
}
