/* Pairing and ordering, when numbers repeat and clocks are wrong. */
#include <stdlib.h>

#include "cluster.h"

static const struct host one = { .number = 1 }, two = { .number = 2 };
static const int64_t skews[] = { 0, TEN_MINUTES_MS, -TEN_MINUTES_MS };

static struct host skewed(struct host host, int64_t ms)
{
	host.wall_error_ms = ms;
	return host;
}

static const struct rt_engine *peer_of(const struct qp *qp)
{
	const struct rt_engine *engine = qp->process->engine;

	return rt_find_peer(&job, engine, rt_find(&engine->process, RT_KIND_QP, qp->handle), NULL)
		.engine;
}

/* The client writes 4096 bytes to a region of this size, and both leave. */
static void run_once(struct qp *client, struct qp *server, struct host second, uint64_t size)
{
	make_two(client, server, one, second);
	register_memory(server->process, KEY, size);
	join(client, server);
	if (size < 4096) {
		post(client, IBV_WR_RDMA_WRITE, 4096);
		fail_with(client, IBV_WC_REM_ACCESS_ERR);
	} else {
		succeed(client, IBV_WR_RDMA_WRITE, 4096);
	}
	pass(100);
	leave(client->process, 0);
	leave(server->process, 0);
	pass(60000);
}

static void hosts_with_the_same_numbers_and_name(void **state)
{
	struct qp qps[4];

	(void)state;
	for (int i = 0; i < 4; i++)
		qps[i] = make_qp(start((struct host){ .number = i + 1, .name = "pod" }, -1), 0x11,
				 IBV_QPT_RC, 0);
	join(&qps[0], &qps[2]);
	join(&qps[1], &qps[3]);
	findings_are("");
	for (int i = 0; i < 4; i++)
		assert_ptr_equal(peer_of(&qps[i]), qps[i ^ 2].process->engine);
}

static void a_port_has_several_lids(void **state)
{
	struct qp a, b;

	(void)state;
	make_two(&a, &b, one, (struct host){ .number = 8, .lmc = 2 });
	aim(&a, &b);
	aim(&b, &a);
	a.attr.dlid = 11;
	make_ready(&a);
	make_ready(&b);
	findings_are("");
	assert_ptr_equal(peer_of(&a), b.process->engine);
}

/* Numbers, keys, pids and PSNs are the same in each run, and the skew exceeds their spacing. */
static void several_runs_in_one_folder(void **state)
{
	for (size_t i = 0; i < RT_COUNT(skews); i++) {
		struct qp clients[3], servers[3];

		for (int run = 0; run < 3; run++)
			run_once(&clients[run], &servers[run], skewed(two, skews[i]),
				 run == 1 ? 4000 : 4096);
		findings_are("error confirmed remote.out-of-bounds");
		has_values(0, "bytes_past=96, peer_mr_length=4000");
		for (int run = 0; run < 3; run++)
			assert_ptr_equal(peer_of(&clients[run]), servers[run].process->engine);
		clear_cluster(state);
	}
}

static void another_run_does_not_stand_in_for_a_missing_peer(void **state)
{
	struct qp client, server, first_client, first_server;

	(void)state;
	run_once(&first_client, &first_server, two, 4096);
	run_once(&client, &server, two, 4000);
	lose_trace(server.process);
	findings_are("error possible remote.access");
	gaps_say("no trace of the peer of pid 100 on host node1, at LID 2");
	assert_ptr_equal(peer_of(&first_client), first_server.process->engine);
}

static void a_host_rebooted_between_runs(void **state)
{
	struct qp client, server;

	(void)state;
	run_once(&client, &server, two, 4096);
	run_once(&client, &server, (struct host){ .number = 2, .boots = 1 }, 4000);
	findings_are("error confirmed remote.out-of-bounds");
	assert_ptr_equal(peer_of(&client), server.process->engine);
}

static void a_doubtful_pairing_confirms_nothing(void **state)
{
	struct qp client, server, other_client, other_server;

	(void)state;
	run_once(&other_client, &other_server, two, 4096);
	run_once(&client, &server, two, 4000);
	lose_trace(other_client.process);
	findings_are("error likely remote.out-of-bounds");
	has_values(0, "peer_ambiguous=1");
}

static void job_ids_keep_runs_apart(void **state)
{
	struct qp client, server, other_client, other_server;

	(void)state;
	job_id = "41";
	run_once(&other_client, &other_server, skewed(two, -60000), 4096);
	job_id = "42";
	run_once(&client, &server, skewed(two, -60000), 4000);
	lose_trace(other_client.process);
	findings_are("error confirmed remote.out-of-bounds");
	assert_ptr_equal(peer_of(&client), server.process->engine);
}

static void a_number_is_reused_within_a_process(void **state)
{
	struct process *server = start(two, -1);
	struct qp clients[3];

	(void)state;
	for (int i = 0; i < 3; i++) {
		struct qp served = make_qp(server, 0x12, IBV_QPT_RC, 0);

		clients[i] = make_qp(start(one, -1), 0x11, IBV_QPT_RC, 0);
		served.attr.path_mtu = i == 1 ? IBV_MTU_1024 : IBV_MTU_4096;
		join(&clients[i], &served);
		succeed(&clients[i], IBV_WR_RDMA_WRITE, 8);
		leave(clients[i].process, 0);
		destroy(&served);
		pass(5);
	}
	findings_are("warning confirmed pair.mtu-mismatch");
	assert_ptr_equal(finding(0)->engine, clients[1].process->engine);
}

static void wall_clocks_are_corrected_along_a_chain(void **state)
{
	struct process *hosts[3];

	(void)state;
	for (int i = 0; i < 3; i++)
		hosts[i] = start(skewed((struct host){ .number = i + 1 }, skews[i]), i);
	for (int i = 0; i < 2; i++) {
		struct qp a = make_qp(hosts[i], 0x20 + i, IBV_QPT_RC, 0);
		struct qp b = make_qp(hosts[i + 1], 0x30 + i, IBV_QPT_RC, 0);

		pass(2);
		join(&a, &b);
	}
	findings_are("");
	for (int i = 1; i < 3; i++)
		assert_true(llabs(clock_of(hosts[i]) + hosts[i]->engine->process.wall_offset -
				  clock_of(hosts[0]) - hosts[0]->engine->process.wall_offset) <
			    5 * RT_NS_PER_MS);
}

/* Numbers that were exchanged slowly leave the clocks too loosely tied to order a destroy. */
static void an_unknown_order_is_not_confirmed(void **state)
{
	for (int slow = 0; slow < 2; slow++) {
		struct qp a, b;

		make_two(&a, &b, one, two);
		pass(slow ? 5000 : 1);
		join(&a, &b);
		destroy(&b);
		pass(10);
		time_out(&a, 8);
		pass(8000);
		findings_are(slow ? "error likely peer.qp-destroyed"
				  : "error confirmed peer.qp-destroyed");
		clear_cluster(state);
	}
}

static void lost_events_lower_the_confidence(void **state)
{
	struct qp a, b;

	(void)state;
	make_two(&a, &b, one, two);
	register_memory(b.process, KEY, 8);
	b.process->seq += 12;
	join(&a, &b);
	post(&a, IBV_WR_RDMA_WRITE, 64);
	fail_with(&a, IBV_WC_REM_ACCESS_ERR);
	findings_are("error likely remote.out-of-bounds");
	gaps_say("12 events of pid 100 on host node2 are missing");
}

int run_joins(void)
{
	const struct CMUnitTest tests[] = {
		TEST(hosts_with_the_same_numbers_and_name),
		TEST(a_port_has_several_lids),
		TEST(several_runs_in_one_folder),
		TEST(another_run_does_not_stand_in_for_a_missing_peer),
		TEST(a_host_rebooted_between_runs),
		TEST(a_doubtful_pairing_confirms_nothing),
		TEST(job_ids_keep_runs_apart),
		TEST(a_number_is_reused_within_a_process),
		TEST(wall_clocks_are_corrected_along_a_chain),
		TEST(an_unknown_order_is_not_confirmed),
		TEST(lost_events_lower_the_confidence),
	};

	return cmocka_run_group_tests_name("joins", tests, NULL, NULL);
}
