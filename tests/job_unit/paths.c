/* Addresses that Soft-RoCE does not have, and faults that need more than two hosts. */
#include "ring.h"

static const struct host one = { .number = 1 }, two = { .number = 2 };

/* With the mistake, the first write times out. Without it, the write succeeds. */
static void try_both(struct host first, struct host second,
		     void (*spoil)(struct qp *a, struct qp *b), const char *verdict,
		     const char *values)
{
	for (int fixed = 0; fixed < 2; fixed++) {
		struct qp a, b;

		make_two(&a, &b, fixed ? one : first, fixed ? two : second);
		aim(&a, &b);
		aim(&b, &a);
		if (spoil && !fixed)
			spoil(&a, &b);
		make_ready(&a);
		make_ready(&b);
		if (fixed)
			succeed(&a, IBV_WR_RDMA_WRITE, 64);
		else
			time_out(&a, 64);
		pass(2000);
		findings_are(fixed ? "" : verdict);
		if (!fixed) {
			has_values(0, values);
			peer_is(0, &b);
		}
		clear_cluster(NULL);
	}
}

static void wrong_lid(struct qp *a, struct qp *b)
{
	(void)b;
	a->attr.dlid = 9;
}

static void wrong_lids(struct qp *a, struct qp *b)
{
	a->attr.dlid = 0x200;
	b->attr.dlid = 0x100;
}

static void wrong_gid_with_right_lid(struct qp *a, struct qp *b)
{
	(void)b;
	a->attr.is_global = 1;
	a->attr.dgid = rt_name_of("fe80::99");
}

static void own_numbers(struct qp *a, struct qp *b)
{
	a->attr.dest_qp_num = a->number;
	b->attr.dest_qp_num = b->number;
}

static void infiniband_addresses(void **state)
{
	(void)state;
	try_both(one, two, wrong_lid, "error confirmed pair.address-mismatch",
		 "wrong_side=this, destination=LID 9, peer_source=LID 2");
	try_both(one, two, wrong_lids, "error likely pair.address-mismatch", "destination=LID 512");
	try_both(one, two, wrong_gid_with_right_lid, "error confirmed pair.address-mismatch",
		 "dgid=fe80::99");
	try_both(one, two, own_numbers, "error confirmed pair.wrong-qpn",
		 "dest_qp_num=0x11, peer_dest_qp_num=0x12");
}

static void own_address_and_equal_numbers(void **state)
{
	struct qp a = make_qp(start(one, -1), 0x11, IBV_QPT_RC, 0);
	struct qp b = make_qp(start(two, -1), 0x11, IBV_QPT_RC, 0);

	(void)state;
	aim(&a, &b);
	aim(&b, &b);
	make_ready(&a);
	make_ready(&b);
	time_out(&a, 64);
	findings_are("error confirmed pair.address-mismatch");
}

/* The peer takes the write for a repeat: it acknowledges it, and drops the data. */
static void a_psn_that_is_behind(void **state)
{
	for (int fixed = 0; fixed < 2; fixed++) {
		struct qp a, b;

		make_two(&a, &b, one, two);
		a.attr.sq_psn = fixed ? 0x1000200 : 0x100;
		b.attr.rq_psn = 0x200;
		join(&a, &b);
		succeed(&a, IBV_WR_RDMA_WRITE, 64);
		findings_are(fixed ? "" : "warning confirmed pair.psn-mismatch");
		clear_cluster(state);
	}
}

static void partitions(void **state)
{
	(void)state;
	try_both(one, (struct host){ .number = 2, .pkey = 0x8001 }, NULL,
		 "error confirmed pair.address-mismatch", "pkey=0xffff, peer_pkey=0x8001");
	try_both((struct host){ .number = 1, .pkey = 0x7fff },
		 (struct host){ .number = 2, .pkey = 0x7fff }, NULL,
		 "error confirmed pair.address-mismatch", "pkey=0x7fff, peer_pkey=0x7fff");
	try_both(one, (struct host){ .number = 2, .pkey = 0x7fff }, NULL,
		 "error likely network.unreachable", "source=LID 1, peer_source=LID 2");
}

static void roce_versions(void **state)
{
	(void)state;
	try_both((struct host){ .number = 1, .fabric = ROCE },
		 (struct host){ .number = 2, .fabric = ROCE, .gid_type = "IB/RoCE v1" }, NULL,
		 "error confirmed pair.address-mismatch",
		 "gid_type=RoCE v2, sgid_index=0, peer_gid_type=IB/RoCE v1");
}

/* Their QPs are unpaired and face the same device, but they were never meant for each other. */
static void two_clients_of_an_untraced_server(void **state)
{
	struct process *server = start(one, -1);
	struct qp clients[2], served[2];

	(void)state;
	for (int i = 0; i < 2; i++) {
		clients[i] = make_qp(start(one, -1), 17 + i, IBV_QPT_RC, 0);
		served[i] = make_qp(server, 20 - i, IBV_QPT_RC, 0);
	}
	for (int i = 0; i < 2; i++)
		join(&clients[i], &served[i]);
	for (int i = 0; i < 2; i++)
		time_out(&clients[i], 64);
	lose_trace(server);
	findings_are("error possible peer.no-response");
	has_values(0, "failures_with_this_peer=2");
	assert_int_equal(finding(0)->finding.peer.lid, 1);
}

static void cut(const int *senders, size_t count)
{
	for (size_t i = 0; i < count; i++)
		post(&ranks[senders[i]].to_next, IBV_WR_RDMA_WRITE, 64);
	pass(600);
	for (size_t i = 0; i < count; i++)
		fail_with(&ranks[senders[i]].to_next, IBV_WC_RETRY_EXC_ERR);
	pass(2000);
}

static void failures_that_share_a_port(void **state)
{
	(void)state;
	start_ring(12, 1);
	cut((int[]){ 4, 5 }, 2);
	findings_are("error likely network.link-lost");
	has_values(0, "shared_host=node6, shared_device=mlx5_0, shared_port=1");
	assert_int_equal(finding(0)->count, 2);
	ranks_are(0, 4, 5);
}

static void failures_on_separate_links(void **state)
{
	(void)state;
	start_ring(12, 1);
	cut((int[]){ 1, 7 }, 2);
	findings_are("error likely network.link-lost, error likely network.link-lost");
}

static void failures_all_over_the_fabric(void **state)
{
	(void)state;
	start_ring(12, 1);
	cut((int[]){ 0, 3, 6, 9 }, 4);
	findings_are("error likely network.link-lost");
	has_values(0, "separate_faults=4");
}

static void a_port_that_went_down_is_named(void **state)
{
	(void)state;
	start_ring(4, 1);
	scan(ranks[2].process, IBV_PORT_DOWN);
	FEED(ranks[2].process, ibv_get_async_event, async_event, .context = CONTEXT,
	     .event_type = IBV_EVENT_PORT_ERR, .element = 1);
	cut((int[]){ 1, 2 }, 2);
	findings_are("error likely network.link-lost");
	has_values(0, "port_down_host=node3");
	assert_int_equal(consequences_with(0, "event=IBV_EVENT_PORT_ERR"), 1);
}

/* NCCL flushes with a read on such a QP, which can be all that fails on the host at fault. */
static void a_loopback_failure_is_the_same_fault(void **state)
{
	for (int has_worked = 0; has_worked < 2; has_worked++) {
		struct qp flush;

		start_ring(4, 1);
		flush = make_qp(ranks[2].process, 0x99, IBV_QPT_RC, 0);
		aim(&flush, &flush);
		make_ready(&flush);
		if (has_worked)
			succeed(&flush, IBV_WR_RDMA_WRITE, 1);
		scan(ranks[2].process, IBV_PORT_DOWN);
		time_out(&ranks[1].to_next, 64);
		time_out(&flush, 1);
		pass(2000);
		findings_are("error likely network.link-lost");
		has_values(0, "port_down_host=node3");
		if (has_worked)
			assert_ptr_equal(finding(0)->engine, ranks[2].process->engine);
		clear_cluster(state);
	}
}

static void a_size_that_has_worked_is_not_the_mtu(void **state)
{
	for (int large_worked = 0; large_worked < 2; large_worked++) {
		struct qp a, b;

		make_two(&a, &b, (struct host){ .number = 1, .fabric = ROCE },
			 (struct host){ .number = 2, .fabric = ROCE });
		join(&a, &b);
		succeed(&a, IBV_WR_RDMA_WRITE, large_worked ? 4096 : 1000);
		time_out(&a, 65536);
		pass(2000);
		findings_are(large_worked ? "error likely network.link-lost"
					  : "error likely network.mtu");
		clear_cluster(state);
	}
}

static void the_peers_qp_had_failed(void **state)
{
	struct qp a, b;

	(void)state;
	make_two(&a, &b, one, two);
	join(&a, &b);
	succeed(&a, IBV_WR_RDMA_WRITE, 64);
	register_memory(b.process, KEY, 4096);
	post_receive(&b, 64);
	fail_receive(&b, IBV_WC_WR_FLUSH_ERR);
	pass(100);
	time_out(&a, 64);
	pass(2000);
	findings_are("error confirmed peer.qp-failed");
	assert_int_equal(consequences_with(0, "status=IBV_WC_WR_FLUSH_ERR, opcode=receive"), 1);
}

/* Two subnets have the same LIDs and QP numbers, and connect in an order that would cross them. */
static void equal_lids_in_two_subnets(void **state)
{
	for (uint32_t sm_lid = 0; sm_lid < 2; sm_lid++) {
		struct qp a, b, c, d;

		make_two(&a, &b, one, two);
		make_two(&c, &d, (struct host){ 1, .name = "c", .boots = 1, .sm_lid = sm_lid },
			 (struct host){ 2, .name = "d", .boots = 1, .sm_lid = sm_lid });
		aim(&a, &b), aim(&b, &a), aim(&c, &d), aim(&d, &c);
		make_ready(&a), make_ready(&d), make_ready(&c), make_ready(&b);
		succeed(&a, IBV_WR_RDMA_WRITE, 64);
		succeed(&c, IBV_WR_RDMA_WRITE, 64);
		pass(1500);
		die(d.process, SIGKILL);
		pass(100);
		time_out(&c, 64);
		pass(2000);
		if (sm_lid) {
			findings_are("error confirmed peer.exited");
			assert_ptr_equal(finding(0)->engine, d.process->engine);
		} else {
			rt_judge(&job);
			RT_EACH_ITEM(each, job.findings)
				assert_int_not_equal((*each)->finding.confidence, RT_CONFIRMED);
		}
		clear_cluster(state);
	}
}

int run_paths(void)
{
	const struct CMUnitTest tests[] = {
		TEST(infiniband_addresses),
		TEST(own_address_and_equal_numbers),
		TEST(a_psn_that_is_behind),
		TEST(partitions),
		TEST(roce_versions),
		TEST(two_clients_of_an_untraced_server),
		TEST(failures_that_share_a_port),
		TEST(failures_on_separate_links),
		TEST(failures_all_over_the_fabric),
		TEST(a_port_that_went_down_is_named),
		TEST(a_loopback_failure_is_the_same_fault),
		TEST(a_size_that_has_worked_is_not_the_mtu),
		TEST(the_peers_qp_had_failed),
		TEST(equal_lids_in_two_subnets),
	};

	return cmocka_run_group_tests_name("paths", tests, NULL, NULL);
}
