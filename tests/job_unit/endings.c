/* Who died first, and whether it matters. */
#include "ring.h"

static void rank_is_blamed(int rank)
{
	assert_int_equal(finding(0)->finding.id, RT_CAUSE_PEER_EXITED);
	assert_int_equal(finding(0)->engine->process.start.rank, rank);
}

/* Each rank times out on the one that has just left, and leaves in turn. */
static void a_death_spreads_through_hundreds_of_ranks(void **state)
{
	(void)state;
	start_ring(MOST_RANKS, 8);
	die(ranks[300].process, SIGKILL);
	for (int i = 299; i > 279; i--) {
		time_out(&ranks[i].to_next, 4096);
		leave(ranks[i].process, 1);
	}
	pass(1000);
	kill_the_rest(SIGTERM);
	findings_are("error confirmed peer.exited");
	rank_is_blamed(300);
	has_values(0, "signal=9, ranks_ended=511");
	assert_int_equal(consequences_with(0, "status=IBV_WC_RETRY_EXC_ERR"), 20);
	prints(0, "ranks 280-299, 20 times");
	prints(0, "ranks 0-299, 301-511 ");
}

static void the_launcher_kills_the_rest_before_any_error(void **state)
{
	static const struct {
		int signal, status, delay_ms, then;
		const char *verdict;
	} cases[] = {
		{ SIGSEGV, 0, 1, SIGTERM, "error confirmed peer.exited" },
		{ SIGKILL, 0, 1, SIGTERM, "error confirmed peer.exited" },
		{ SIGKILL, 0, 1, 0, "error likely peer.exited" },
		{ SIGKILL, 0, 1000, SIGKILL, "error likely peer.exited" },
		{ SIGTERM, 0, 1000, SIGTERM, "error likely peer.exited" },
		{ 0, 3, 1000, SIGTERM, "error likely peer.exited" },
		{ 0, 3, 20, SIGTERM, "error likely peer.exited" },
		{ 0, 0, 3000, SIGTERM, "error likely peer.exited" },
	};

	for (size_t i = 0; i < RT_COUNT(cases); i++) {
		start_ring(6, 2);
		if (cases[i].status)
			leave(ranks[3].process, cases[i].status);
		else
			die(ranks[3].process, cases[i].signal);
		pass(cases[i].delay_ms);
		kill_the_rest(cases[i].then);
		findings_are(cases[i].verdict);
		rank_is_blamed(3);
		clear_cluster(state);
	}
}

static void a_job_killed_whole_has_no_cause(void **state)
{
	static const int signals[] = { SIGTERM, SIGKILL, SIGINT, 0 };

	for (size_t i = 0; i < RT_COUNT(signals); i++) {
		start_ring(6, 2);
		for (int rank = 0; rank < 6; rank++) {
			die(ranks[rank].process, signals[i]);
			pass(30);
		}
		findings_are("");
		clear_cluster(state);
	}
}

static void a_rank_that_ignores_sigterm_is_not_the_cause(void **state)
{
	for (int delay_ms = 10; delay_ms < 20000; delay_ms *= 1000) {
		start_ring(6, 2);
		for (int rank = 1; rank < 6; rank++)
			die(ranks[rank].process, SIGTERM);
		pass(delay_ms);
		kill_the_rest(SIGKILL);
		findings_are("");
		clear_cluster(state);
	}
}

static void ranks_that_all_exit_have_no_cause(void **state)
{
	for (int status = 0; status < 2; status++) {
		start_ring(4, 2);
		for (int rank = 0; rank < 4; rank++) {
			leave(ranks[rank].process, status);
			pass(700);
		}
		findings_are("");
		clear_cluster(state);
	}
}

static void an_rdma_error_explains_the_crash_after_it(void **state)
{
	(void)state;
	start_ring(4, 2);
	post(&ranks[1].to_next, IBV_WR_RDMA_WRITE, 2 << 20);
	fail_with(&ranks[1].to_next, IBV_WC_REM_ACCESS_ERR);
	die(ranks[1].process, SIGABRT);
	time_out(&ranks[0].to_next, 64);
	kill_the_rest(SIGTERM);
	findings_are("error confirmed remote.out-of-bounds");
	assert_int_equal(consequences_with(0, "status=IBV_WC_RETRY_EXC_ERR"), 1);
	has_values(0, "ranks_ended=3, ranks_ended_signal=15");
	prints(0, "ranks 0, 2-3 ");
	peer_is(0, &ranks[2].to_previous);
}

static void identical_failures_merge_and_others_stay_apart(void **state)
{
	(void)state;
	start_ring(16, 4);
	for (int i = 2; i < 6; i++) {
		post(&ranks[i].to_next, IBV_WR_RDMA_WRITE, 2 << 20);
		fail_with(&ranks[i].to_next, IBV_WC_REM_ACCESS_ERR);
	}
	pass(10);
	die(ranks[12].process, SIGSEGV);
	pass(1000);
	kill_the_rest(SIGTERM);
	findings_are("error confirmed remote.out-of-bounds, error confirmed peer.exited");
	ranks_are(0, 2, 5);
	assert_int_equal(finding(0)->count, 4);

	ranks_are(1, 12, 12);
	has_values(1, "signal=11");
}

static void a_host_that_goes_dark_is_named(void **state)
{
	(void)state;
	start_ring(12, 3);
	for (int i = 6; i < 9; i++)
		die(ranks[i].process, 0);
	pass(2000);
	time_out(&ranks[5].to_next, 64);
	pass(1000);
	kill_the_rest(SIGTERM);
	findings_are("error likely peer.exited");
	ranks_are(0, 6, 8);
	has_values(0, "shared_host=node3");
}

static void an_mpi_rank_leaves_without_finalizing(void **state)
{
	for (int variant = 0; variant < 3; variant++) {
		start_ring(4, 2);
		if (variant != 1)
			FEED(ranks[2].process, software, software, 0, { "libmpi" }, { "40" });
		leave(ranks[2].process, 0);
		pass(variant == 2 ? 60000 : 1000);
		kill_the_rest(SIGTERM);
		findings_are(variant ? "" : "error likely peer.exited");
		if (!variant)
			rank_is_blamed(2);
		clear_cluster(state);
	}
}

static void a_dead_rank_without_a_trace_is_a_gap(void **state)
{
	(void)state;
	start_ring(4, 1);
	die(ranks[2].process, SIGKILL);
	time_out(&ranks[1].to_next, 64);
	leave(ranks[1].process, 1);
	pass(1000);
	kill_the_rest(SIGTERM);
	lose_trace(ranks[2].process);
	findings_are("error possible peer.no-response");
	gaps_say("there is no trace of rank 2");
}

/* The peer was alive all the while that the request went unanswered. */
static void being_killed_while_stuck_is_not_the_cause(void **state)
{
	(void)state;
	start_ring(2, 1);
	post(&ranks[0].to_previous, IBV_WR_SEND, 64);
	stall(&ranks[0].to_previous, 5000);
	die(ranks[1].process, SIGKILL);
	pass(1000);
	kill_the_rest(SIGTERM);
	findings_are("error confirmed hang.rnr-forever");
}

static void a_running_peer_has_not_exited(void **state)
{
	(void)state;
	start_ring(2, 1);
	die(ranks[1].process, 0);
	ranks[1].process->engine->process.still_recording = true;
	pass(1000);
	time_out(&ranks[0].to_next, 64);
	findings_are("error possible peer.no-response");
	gaps_say("still being written");
}

static void a_server_killed_after_its_client_left_is_no_fault(void **state)
{
	for (int client_first = 0; client_first < 2; client_first++) {
		struct qp client, server;

		make_two(&client, &server, (struct host){ .number = 1 },
			 (struct host){ .number = 2 });
		join(&client, &server);
		succeed(&client, IBV_WR_RDMA_WRITE, 64);
		pass(1500);
		if (client_first)
			leave(client.process, 1);
		pass(1500);
		die(server.process, SIGKILL);
		pass(100);
		if (!client_first)
			leave(client.process, 1);
		findings_are(client_first ? "" : "error confirmed peer.exited");
		clear_cluster(state);
	}
}

/* It waits only for a message, which alone is no hang. */
static void a_receiver_is_left_waiting(void **state)
{
	for (int killed = 0; killed < 2; killed++) {
		struct qp sender, receiver;

		make_two(&sender, &receiver, (struct host){ .number = 1 },
			 (struct host){ .number = 2 });
		join(&sender, &receiver);
		post_receive(&receiver, 64);
		succeed(&sender, IBV_WR_RDMA_WRITE, 64);
		if (killed)
			die(sender.process, SIGKILL);
		else
			leave(sender.process, 0);
		pass(5000);
		FEED(receiver.process, process_stall, process_stall, .waited_ms = 4000,
		     .reason = RT_SNAPSHOT_STALLED);
		die(receiver.process, SIGTERM);
		findings_are(killed ? "error confirmed peer.exited" : "");
		clear_cluster(state);
	}
}

static void an_error_that_lay_unpolled_may_be_older_than_the_death(void **state)
{
	(void)state;
	start_ring(2, 1);
	post(&ranks[0].to_next, IBV_WR_RDMA_WRITE, 64);
	pass(20000);
	leave(ranks[1].process, 0);
	pass(20000);
	fail_with(&ranks[0].to_next, IBV_WC_RETRY_EXC_ERR);
	findings_are("error likely peer.exited");
}

/* Rank 2 is dead, so rank 1 never gets round to posting a receive for rank 0. */
static void a_hang_leads_on_to_the_peers_hang(void **state)
{
	(void)state;
	start_ring(4, 1);
	die(ranks[2].process, SIGKILL);
	post(&ranks[1].to_next, IBV_WR_RDMA_WRITE, 64);
	post(&ranks[0].to_next, IBV_WR_SEND, 64);
	stall(&ranks[1].to_next, 5000);
	ranks[0].to_next.counts.waited_ms = 5000;
	snapshot(&ranks[0].to_next, RT_SNAPSHOT_STALLED);
	findings_are("error confirmed peer.exited");
	assert_int_equal(consequences_with(0, "waited_ms=5000"), 2);
}

static void ranks_that_leave_through_exit_at_their_own_pace(void **state)
{
	(void)state;
	start_ring(6, 2);
	for (int rank = 0; rank < 6; rank++) {
		die(ranks[rank].process, 0);
		ranks[rank].process->engine->process.recorded_to_end = true;
		pass(3000);
	}
	findings_are("");
}

static void a_death_that_is_reported_late(void **state)
{
	(void)state;
	start_ring(2, 1);
	die(ranks[1].process, SIGKILL);
	ranks[1].process->engine->process.reaped_at += 11 * RT_NS_PER_SECOND;
	post(&ranks[0].to_next, IBV_WR_RDMA_WRITE, 64);
	stall(&ranks[0].to_next, 3000);
	findings_are("error confirmed peer.exited");
	gaps_say("stop more than 5 s before its end");
}

int run_endings(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_death_spreads_through_hundreds_of_ranks),
		TEST(the_launcher_kills_the_rest_before_any_error),
		TEST(a_job_killed_whole_has_no_cause),
		TEST(a_rank_that_ignores_sigterm_is_not_the_cause),
		TEST(ranks_that_all_exit_have_no_cause),
		TEST(an_rdma_error_explains_the_crash_after_it),
		TEST(identical_failures_merge_and_others_stay_apart),
		TEST(a_host_that_goes_dark_is_named),
		TEST(an_mpi_rank_leaves_without_finalizing),
		TEST(a_dead_rank_without_a_trace_is_a_gap),
		TEST(being_killed_while_stuck_is_not_the_cause),
		TEST(a_running_peer_has_not_exited),
		TEST(a_death_that_is_reported_late),
		TEST(a_receiver_is_left_waiting),
		TEST(an_error_that_lay_unpolled_may_be_older_than_the_death),
		TEST(a_hang_leads_on_to_the_peers_hang),
		TEST(ranks_that_leave_through_exit_at_their_own_pace),
		TEST(a_server_killed_after_its_client_left_is_no_fault),
	};

	return cmocka_run_group_tests_name("endings", tests, NULL, NULL);
}
