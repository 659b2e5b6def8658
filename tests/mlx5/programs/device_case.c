/*
 * Tests of the emulated adapter itself: device_case NAME. Each case gets a connection from
 * mlx5_0 to mlx5_1 of host 1, and harms the fabric through the mlx5emu command.
 */
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/endpoint.h"

#define FABRIC(command) CHECK(!system("mlx5emu 1 " command))

static struct endpoint near, far;

static long port_file(const char *adapter, const char *name)
{
	char path[512], text[64];
	FILE *file;

	snprintf(path, sizeof(path), "%s/class/infiniband/%s/ports/1/%s", getenv("SYSFS_PATH"),
		 adapter, name);
	CHECK((file = fopen(path, "r")) && fgets(text, sizeof(text), file));
	fclose(file);
	return strtol(text, NULL, 10);
}

static struct ibv_wc write_once(void)
{
	CHECK(!endpoint_post(&near, IBV_WR_RDMA_WRITE, &far.card));
	return endpoint_poll(&near);
}

static bool failed_with(struct ibv_wc completion, enum ibv_wc_status status, unsigned vendor_err)
{
	return completion.status == status && completion.vendor_err == vendor_err;
}

static void send_once(void)
{
	CHECK(!endpoint_post(&near, IBV_WR_SEND, &far.card) && !endpoint_poll(&near).status);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0);
}

static bool has_event(const struct endpoint *end)
{
	return is_readable(end->context->async_fd);
}

static enum ibv_event_type next_event(const struct endpoint *end)
{
	struct ibv_async_event event;

	CHECK(!ibv_get_async_event(end->context, &event));
	ibv_ack_async_event(&event);
	return event.event_type;
}

static enum ibv_port_state port_state(const struct endpoint *end)
{
	struct ibv_port_attr port;

	CHECK(!ibv_query_port(end->context, 1, &port));
	return port.state;
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void data(void)
{
	snprintf(near.buffer, BUFFER_SIZE, "there");
	CHECK(!write_once().status && is(far.buffer, "there"));
	snprintf(far.buffer, BUFFER_SIZE, "and back");
	CHECK(!endpoint_post(&near, IBV_WR_RDMA_READ, &far.card));
	CHECK(!endpoint_poll(&near).status && is(near.buffer, "and back"));
}

/* The requests have all been carried out, yet their slots stay taken until a poll. */
static void send_slots(void)
{
	int posted = 0;

	while (!endpoint_post(&near, IBV_WR_RDMA_WRITE, &far.card))
		posted++;
	do
		FABRIC("mlx5_1 delay 0"); /* Any command brings the counters up to date. */
	while (port_file("mlx5_1", "counters/port_rcv_packets") < posted);
	CHECK(endpoint_post(&near, IBV_WR_RDMA_WRITE, &far.card) == ENOMEM);
	CHECK(!endpoint_poll(&near).status && !endpoint_post(&near, IBV_WR_RDMA_WRITE, &far.card));
}

static void access_error(void)
{
	endpoint_post_receive(&far);
	far.card.rkey++;
	CHECK(failed_with(write_once(), IBV_WC_REM_ACCESS_ERR, 0x88));
	CHECK(failed_with(write_once(), IBV_WC_WR_FLUSH_ERR, 0xf9));
	CHECK(next_event(&far) == IBV_EVENT_QP_ACCESS_ERR && !has_event(&near));
	CHECK(endpoint_poll(&far).status == IBV_WC_WR_FLUSH_ERR);
	CHECK(port_file("mlx5_0", "hw_counters/req_remote_access_errors") == 1);
	CHECK(port_file("mlx5_1", "hw_counters/resp_remote_access_errors") == 1);
}

static void solicited_event(void)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(far.cq);
	void *unused;

	endpoint_post_receive(&far);
	endpoint_post_receive(&far);
	CHECK(!ibv_req_notify_cq(cq, true));
	send_once();
	CHECK(!is_readable(far.channel->fd));
	near.send_flags = IBV_SEND_SOLICITED;
	send_once();
	CHECK(!ibv_get_cq_event(far.channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
}

static void cq_overrun(void)
{
	for (int i = 0; i <= ibv_cq_ex_to_cq(far.cq)->cqe + 1; i++) {
		CHECK(!has_event(&far));
		endpoint_post_receive(&far);
		send_once();
	}
	CHECK(next_event(&far) == IBV_EVENT_CQ_ERR);
}

static void srq_events(void)
{
	endpoint_post_receive(&far);
	endpoint_post_receive(&far);
	CHECK(!ibv_modify_srq(far.srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT));
	send_once();
	CHECK(!has_event(&far));
	send_once();
	CHECK(next_event(&far) == IBV_EVENT_SRQ_LIMIT_REACHED);
	CHECK(!ibv_modify_qp(far.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			     IBV_QP_STATE));
	CHECK(next_event(&far) == IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void lost_link(void)
{
	FABRIC("mlx5_1 link down");
	CHECK(next_event(&far) == IBV_EVENT_PORT_ERR && !has_event(&near));
	CHECK(port_state(&far) == IBV_PORT_DOWN && port_file("mlx5_1", "state") == IBV_PORT_DOWN);
	CHECK(port_file("mlx5_1", "counters/link_downed") == 1);
	CHECK(failed_with(write_once(), IBV_WC_RETRY_EXC_ERR, 0x81));
	CHECK(port_file("mlx5_0", "hw_counters/local_ack_timeout_err") == 8);
	FABRIC("mlx5_1 link up");
	CHECK(next_event(&far) == IBV_EVENT_PORT_ACTIVE && port_state(&far) == IBV_PORT_ACTIVE);
}

/* The first write arrives, and each of the others is lost once. */
static void lost_packets(void)
{
	FABRIC("mlx5_1 lose 2");
	for (int i = 0; i < 4; i++)
		CHECK(!write_once().status);
	CHECK(port_file("mlx5_0", "hw_counters/local_ack_timeout_err") == 3);
}

static void delay(void)
{
	double start = seconds();

	FABRIC("mlx5_0 delay 500");
	CHECK(!write_once().status && seconds() - start >= 0.499);
}

/* The QP's own timer would give up after 0.54 s. */
static void timer_floor(void)
{
	double start = seconds();

	FABRIC("mlx5_1 lose 1");
	CHECK(write_once().status == IBV_WC_RETRY_EXC_ERR && seconds() - start >= 1.59);
}

static void fatal(void)
{
	struct ibv_port_attr port;

	endpoint_post_receive(&far);
	FABRIC("mlx5_1 fatal");
	CHECK(next_event(&far) == IBV_EVENT_DEVICE_FATAL);
	CHECK(endpoint_poll(&far).status == IBV_WC_WR_FLUSH_ERR);
	CHECK(!ibv_alloc_pd(far.context) && errno == EIO);
	CHECK(ibv_query_port(far.context, 1, &port) == EIO);
	CHECK(write_once().status == IBV_WC_RETRY_EXC_ERR);
}

static void resources(void)
{
	struct ibv_pd *pd;

	FABRIC("mlx5_0 limit pd 2");
	CHECK(pd = ibv_alloc_pd(near.context));
	CHECK(!ibv_alloc_pd(near.context) && errno == ENOMEM);
	CHECK(!ibv_dealloc_pd(pd) && ibv_alloc_pd(near.context));
	FABRIC("mlx5_0 limit cq 1 no-resources");
	CHECK(!ibv_create_cq(near.context, 1, NULL, NULL, 0) && errno == EAGAIN);
}

static void counters(void)
{
	CHECK(!endpoint_post(&near, IBV_WR_SEND, &far.card));
	CHECK(failed_with(endpoint_poll(&near), IBV_WC_RNR_RETRY_EXC_ERR, 0x87));
	FABRIC("mlx5_0 count port_xmit_wait 5000000000");
	CHECK(port_file("mlx5_0", "counters/port_xmit_wait") == 5000000000);
	CHECK(port_file("mlx5_0", "counters/port_xmit_data") == 3 * near.sge.length / 4);
	CHECK(port_file("mlx5_0", "hw_counters/rnr_nak_retry_err") == 3);
	CHECK(port_file("mlx5_1", "hw_counters/out_of_buffer") == 3);
}

/* mlx5_0 has device memory, mlx5_1 has none, and that of mlx5_2 is used up. */
static void device_memory(void)
{
	struct ibv_alloc_dm_attr size = { .length = 8192 };
	struct ibv_dm *dm = ibv_alloc_dm(near.context, &size);
	struct ibv_mr *mr;

	CHECK(dm && !ibv_memcpy_to_dm(dm, 4096, "on chip", 8));
	CHECK(mr = ibv_reg_dm_mr(near.pd, dm, 0, size.length, IBV_ACCESS_ZERO_BASED));
	near.sge = (struct ibv_sge){ 4096, 8, mr->lkey };
	CHECK(!write_once().status && is(far.buffer, "on chip"));
	CHECK(ibv_free_dm(dm) == EBUSY && !ibv_dereg_mr(mr) && !ibv_free_dm(dm));
	CHECK(!ibv_alloc_dm(far.context, &size) && errno == EINVAL);
	CHECK(!ibv_alloc_dm(open_adapter("mlx5_2"), &size) && errno == ENOMEM);
}

static void bad_command(void)
{
	__be32 in[68] = { htobe32(0x500 << 16) }, out[4]; /* CREATE_QP, with no PD */

	CHECK(!mlx5dv_devx_obj_create(near.context, in, sizeof(in), out, sizeof(out)));
	CHECK(errno == EREMOTEIO && be32toh(out[0]) >> 24 == 0x5 && be32toh(out[1]) == 0x50005);
	FABRIC("mlx5_0 limit qp 1 no-resources");
	CHECK(!mlx5dv_devx_obj_create(near.context, in, sizeof(in), out, sizeof(out)));
	CHECK(errno == EREMOTEIO && be32toh(out[0]) >> 24 == 0xf);
}

static void bad_transition(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR, .port_num = 1 };

	CHECK(ibv_modify_qp(near.qp, &attr, IBV_QP_STATE) == EINVAL);
	attr.qp_state = IBV_QPS_RESET;
	CHECK(!ibv_modify_qp(near.qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_INIT;
	CHECK(ibv_modify_qp(near.qp, &attr, IBV_QP_STATE | IBV_QP_PORT) == EINVAL);
}

static void gid_holes(void)
{
	struct ibv_gid_entry entry;

	CHECK(ibv_query_gid_ex(near.context, 1, 2, &entry, 0) == ENODATA);
	CHECK(near.gid_index == 23 && !ibv_query_gid_ex(near.context, 1, 23, &entry, 0));
	CHECK(entry.gid_type == IBV_GID_TYPE_ROCE_V2);
	data();
}

static void other_subnet(void)
{
	CHECK(write_once().status == IBV_WC_RETRY_EXC_ERR);
}

/* Closing a context frees what was still in it. */
static void closed_context(void)
{
	CHECK(ibv_dealloc_pd(far.pd) == EBUSY && ibv_destroy_cq(ibv_cq_ex_to_cq(far.cq)) == EBUSY);
	CHECK(!ibv_close_device(far.context));
	FABRIC("mlx5_1 objects | diff - /dev/null");
	CHECK(write_once().status == IBV_WC_RETRY_EXC_ERR);
	endpoint_open(&far, "mlx5_1");
}

static const struct {
	const char *name;
	void (*run)(void);
	struct endpoint far;
} cases[] = {
	{ "data", data, { 0 } },
	{ "send_slots", send_slots, { 0 } },
	{ "access_error", access_error, { 0 } },
	{ "lost_link", lost_link, { 0 } },
	{ "lost_packets", lost_packets, { 0 } },
	{ "delay", delay, { 0 } },
	{ "timer_floor", timer_floor, { 0 } },
	{ "fatal", fatal, { 0 } },
	{ "resources", resources, { 0 } },
	{ "counters", counters, { 0 } },
	{ "device_memory", device_memory, { 0 } },
	{ "bad_command", bad_command, { 0 } },
	{ "bad_transition", bad_transition, { 0 } },
	{ "gid_holes", gid_holes, { 0 } },
	{ "other_subnet", other_subnet, { 0 } },
	{ "closed_context", closed_context, { 0 } },
	{ "solicited_event", solicited_event, { .with_channel = true } },
	{ "cq_overrun", cq_overrun, { .cq_entries = 3 } },
	{ "srq_events", srq_events, { .with_srq = true } },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!is(argv[1], cases[i].name))
			continue;
		far = cases[i].far;
		endpoint_open(&near, "mlx5_0");
		endpoint_open(&far, "mlx5_1");
		endpoint_connect(&near, &far.card);
		endpoint_connect(&far, &near.card);
		cases[i].run();
		endpoint_close(&near);
		endpoint_close(&far);
		return 0;
	}
	errx(2, "usage: device_case NAME");
}
