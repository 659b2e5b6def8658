/* Programs that work, and crawl. */
#include "tests/bench/clock.h"
#include "two_hosts.h"

#define RUN_NS 3000000000LL
#define LARGE (64 * 1024)
#define DEPTH 8

static void enlarge_buffer(struct end *end)
{
	MUST(!ibv_dereg_mr(end->mr));
	MUST(end->buffer = realloc(end->buffer, LARGE));
	MUST(end->mr = ibv_reg_mr(end->pd, end->buffer, LARGE, FULL_ACCESS));
}

/* Keeps `depth` requests outstanding for the length of a run. */
static void stream(struct end *end, enum ibv_wr_opcode opcode, uint32_t length, int depth,
		   struct remote target)
{
	int64_t until = now_ns() + RUN_NS;
	long posted = 0;

	for (long done = 0; done < posted || now_ns() < until; done++) {
		for (; posted - done < depth && now_ns() < until; posted++)
			MUST(!ibv_post_send(end->qp, request(end, opcode, length, target),
					    &bad_request));
		MUST(done == posted || await(end) == IBV_WC_SUCCESS);
	}
}

static void expect_slow(const char *finding)
{
	expect("finding", "%s", finding);
	expect("value", "host=a");
	expect("value", "cost_percent=[1-9][0-9]*");
}

/* An empty message ends the stream. */
SCENARIO(receiver_runs_dry, RXE, EXCLUSIVE)
{
	int receives = end->fixed ? 2 * DEPTH : 2;
	struct ibv_wc wc = { .byte_len = 1 };

	end->attr.min_rnr_timer = end->fixed ? 1 : 0;
	connect_verbs(end);
	for (int i = 0; !end->client && i < receives; i++)
		post_receive(end, 64);
	meet(end);
	if (end->client) {
		stream(end, IBV_WR_SEND, 64, end->fixed ? 1 : DEPTH, (struct remote){ 0 });
		MUST(perform(end, IBV_WR_SEND, 0, (struct remote){ 0 }) == IBV_WC_SUCCESS);
		expect_slow("warning likely slow.receiver-not-ready");
		expect("value", "rnr_timer_us=655360");
		expect("live", "[slow.receiver-not-ready]");
	}
	for (; !end->client && wc.byte_len; usleep(end->fixed ? 500 : 20000))
		while (wc.byte_len && ibv_poll_cq(end->cq, 1, &wc) == 1)
			post_receive(end, 64);
}

static void stream_through(struct end *end, const char *netem, enum ibv_wr_opcode opcode,
			   uint32_t length, int depth)
{
	connect_verbs(end);
	enlarge_buffer(end);
	struct remote target = share(end, end->mr);

	if (!end->client)
		return;
	shell("tc qdisc add dev eth0 root netem %s", netem);
	stream(end, opcode, length, depth, target);
	shell("tc qdisc del dev eth0 root");
}

SCENARIO(lossy_link, RXE, EXCLUSIVE)
{
	end->attr.timeout = end->fixed ? PATIENT_TIMEOUT : BRIEF_TIMEOUT;
	stream_through(end, end->fixed ? "delay 1ms" : "delay 1ms loss 5%", IBV_WR_RDMA_WRITE,
		       BUFFER_SIZE, 1);
	if (!end->client)
		return;
	expect_slow("warning likely slow.packet-loss");
	expect("value", "timeout_ms=134");
	expect("live", "[slow.packet-loss]");
}

SCENARIO(one_read_at_a_time, RXE, EXCLUSIVE)
{
	end->attr.max_rd_atomic = end->attr.max_dest_rd_atomic = end->fixed ? DEPTH : 1;
	stream_through(end, "delay 10ms", IBV_WR_RDMA_READ, 64, DEPTH);
	if (!end->client)
		return;
	expect_slow("warning likely slow.read-depth");
	expect("value", "max_rd_atomic=1");
	expect("value", "reads_outstanding=%d", DEPTH);
	expect("live", "[slow.read-depth]");
}

SCENARIO(tiny_packets, RXE, EXCLUSIVE)
{
	end->attr.path_mtu = end->fixed ? IBV_MTU_1024 : IBV_MTU_256;
	end->attr.timeout = PATIENT_TIMEOUT;
	stream_through(end, "delay 1ms", IBV_WR_RDMA_WRITE, LARGE / 4, 2);
	if (!end->client)
		return;
	expect_slow("warning likely slow.small-mtu");
	expect("value", "path_mtu=256");
	expect("value", "peer_active_mtu=1024");
}

SCENARIO(registration_for_each_write, RXE, EXCLUSIVE)
{
	static char memory[8 << 20];
	const size_t size = sizeof(memory);
	int64_t until;

	memset(memory, 1, size);
	connect_verbs(end);
	struct remote target = share(end, end->mr);

	until = now_ns() + RUN_NS;
	for (int i = 0; end->client && (i < 40 || now_ns() < until); i++) {
		if (!i || !end->fixed) {
			MUST(!ibv_dereg_mr(end->mr));
			end->mr = ibv_reg_mr(end->pd, memory, size, FULL_ACCESS);
		}
		struct ibv_send_wr *write = request(end, IBV_WR_RDMA_WRITE, 64, target);

		write->sg_list->addr = (uintptr_t)memory;
		MUST(!ibv_post_send(end->qp, write, &bad_request) && await(end) == IBV_WC_SUCCESS);
	}
	if (!end->client)
		return;
	expect_slow("warning confirmed slow.registration");
	expect("value", "length=%zu", size);
	expect("both", "[slow.registration]");
}
