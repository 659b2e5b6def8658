/* Sends and receives, with the statuses that hardware gives. */
#include "cluster.h"

#define SRQ 0x400
#define AH 0x500

static const struct host one = { .number = 1 }, two = { .number = 2 };

static void too_small_whichever_side_polls(void **state)
{
	for (int pollers = 1; pollers < 4; pollers++) {
		struct qp a, b;

		make_two(&a, &b, one, two);
		join(&a, &b);
		register_memory(b.process, KEY, 4096);
		post_receive(&b, 1024);
		post(&a, IBV_WR_SEND, 4096);
		if (pollers & 1)
			fail_with(&a, IBV_WC_REM_INV_REQ_ERR);
		if (pollers & 2)
			fail_receive(&b, IBV_WC_LOC_LEN_ERR);
		pass(2000);
		findings_are("error confirmed recv.too-small");
		has_values(0, "message_length=4096, recv_length=1024");
		peer_is(0, pollers & 1 ? &b : &a);
		clear_cluster(state);
	}
}

static void a_bad_receive_explains_the_senders_error(void **state)
{
	struct qp a, b;

	(void)state;
	make_two(&a, &b, one, two);
	join(&a, &b);
	post_receive(&b, 4096);
	post(&a, IBV_WR_SEND, 64);
	fail_with(&a, IBV_WC_REM_OP_ERR);
	fail_receive(&b, IBV_WC_LOC_PROT_ERR);
	findings_are("error confirmed local.lkey-unknown");
	assert_int_equal(consequences_with(0, "status=IBV_WC_REM_OP_ERR"), 1);
}

/* Another sender has used up the queue that the two share. */
static void an_empty_shared_queue(void **state)
{
	for (int spare = 0; spare < 2; spare++) {
		struct process *server = start(two, -1);
		struct qp senders[2], served[2];

		FEED(server, ibv_create_srq, create_srq, .pd = PD, .max_wr = 16, .srq = SRQ);
		FEED(server, srq_snapshot, srq_snapshot, .srq = SRQ, .recv_posted = 1 + spare,
		     .largest_recv = 64);
		for (int i = 0; i < 2; i++) {
			senders[i] = make_qp(start(one, -1), 0x20 + i, IBV_QPT_RC, 0);
			served[i] = make_qp(server, 0x30 + i, IBV_QPT_RC, SRQ);
			join(&senders[i], &served[i]);
		}
		succeed(&senders[0], IBV_WR_SEND, 64);
		served[0].counts.recv_completed = 1;
		snapshot(&served[0], RT_SNAPSHOT_IDLE);
		post(&senders[1], IBV_WR_SEND, 64);
		stall(&senders[1], 4000);
		findings_are(spare ? "error possible hang.no-progress"
				   : "error confirmed hang.rnr-forever");
		peer_is(0, &served[1]);
		if (!spare)
			has_values(0, "peer_recv_posted=1, peer_uses_srq=1");
		clear_cluster(state);
	}
}

static void a_count_from_before_the_wait_proves_nothing(void **state)
{
	struct qp a, b;

	(void)state;
	make_two(&a, &b, one, two);
	join(&a, &b);
	post_receive(&b, 64);
	succeed(&a, IBV_WR_SEND, 64);
	b.process->ended = true;
	pass(1000);
	post(&a, IBV_WR_SEND, 64);
	stall(&a, 4000);
	FEED(b.process, heartbeat, heartbeat, .blocked = "", .stalled = "", .unreported = 1);
	findings_are("error possible hang.no-progress");
}

static void a_message_that_came_before_the_arming(void **state)
{
	for (int drained = 0; drained < 2; drained++) {
		struct process *waiter = start(two, -1);
		struct qp a = make_qp(start(one, -1), 0x11, IBV_QPT_RC, 0), b;

		FEED(waiter, ibv_create_cq, create_cq, .context = CONTEXT, .cq = CQ,
		     .granted_cqe = 16);
		b = make_qp(waiter, 0x12, IBV_QPT_RC, 0);
		join(&a, &b);
		post_receive(&b, 64);
		succeed(&a, IBV_WR_SEND, 64);
		b.counts.recv_completed = drained;
		snapshot(&b, RT_SNAPSHOT_IDLE);
		pass(3000);
		FEED(waiter, cq_snapshot, cq_snapshot, .cq = CQ, .reason = RT_SNAPSHOT_STALLED,
		     .arms = 1, .armed = 1, .slept_on = 1);
		FEED(waiter, process_stall, process_stall, .waited_ms = 3000,
		     .reason = RT_SNAPSHOT_STALLED);
		findings_are(drained ? "" : "error confirmed hang.cq-not-drained");
		clear_cluster(state);
	}
}

static void send_datagram(struct qp *receiver, uint32_t own_qkey, uint32_t sent_qkey, uint64_t room)
{
	struct qp sender = make_qp(start(one, -1), 0x11, IBV_QPT_UD, 0);

	*receiver = make_qp(start(two, -1), 0x12, IBV_QPT_UD, 0);
	sender.attr.qkey = own_qkey;
	receiver->attr.qkey = 0x1234;
	make_ready(&sender);
	make_ready(receiver);
	register_memory(receiver->process, KEY, 4096);
	post_receive(receiver, room);
	FEED(sender.process, ibv_create_ah, create_ah, .pd = PD, .port_num = 1, .dlid = 2,
	     .ah = AH);
	FEED(sender.process, datagram, datagram, sender.handle, AH, 0x12, sent_qkey, 100);
}

static void a_top_bit_stands_for_the_senders_own_qkey(void **state)
{
	struct qp receiver;

	send_datagram(&receiver, 0x1234, 0x80000001, 140);
	findings_are("");
	clear_cluster(state);
	send_datagram(&receiver, 0x99, 0x80001234, 140);
	findings_are("warning confirmed ud.qkey-mismatch");
	has_values(0, "qkey=0x99, peer_qkey=0x1234");
	peer_is(0, &receiver);
}

static void hardware_fails_a_receive_without_room_for_the_header(void **state)
{
	struct qp receiver;

	(void)state;
	send_datagram(&receiver, 0x1234, 0x1234, 139);
	fail_receive(&receiver, IBV_WC_LOC_LEN_ERR);
	findings_are("error confirmed recv.no-grh-room");
	has_values(0, "recv_length=139, needed_length=140");
	assert_string_equal(finding(0)->finding.peer.host.text, "node1");
}

/* The peer connects late, which makes all that it does seem earlier than it was. */
static void a_stale_region_that_goes_just_after_the_write(void **state)
{
	for (int key_reused = 0; key_reused < 2; key_reused++) {
		struct qp a, b;
		uint64_t mr;

		make_two(&a, &b, one, two);
		aim(&a, &b);
		aim(&b, &a);
		pass(500);
		make_ready(&a);
		pass(200);
		make_ready(&b);
		register_memory(b.process, KEY, 4096);
		mr = b.process->last_handle;
		FEED(b.process, pages_gone, pages_gone, .mr = mr, .addr = BUFFER, .length = 4096,
		     .call = { "munmap" }, .noticed_at = clock_of(b.process));
		pass(3000);
		post(&a, IBV_WR_RDMA_WRITE, 64);
		feed(a.process, (struct rt_event){ .type = RT_EV_request, .request = a.last });
		FEED(a.process, check, check, .qp = a.handle, .kind = RT_CHECK_ACCESS,
		     .noticed_at = clock_of(a.process));
		pass(1);
		feed(b.process, (struct rt_event){ .type = RT_EV_ibv_dereg_mr, .subject = mr });
		if (key_reused)
			register_memory(b.process, KEY, 4096);
		findings_are(key_reused ? "" : "error confirmed check.stale-region");
		clear_cluster(state);
	}
}

int run_messages(void)
{
	const struct CMUnitTest tests[] = {
		TEST(too_small_whichever_side_polls),
		TEST(a_bad_receive_explains_the_senders_error),
		TEST(an_empty_shared_queue),
		TEST(a_count_from_before_the_wait_proves_nothing),
		TEST(a_message_that_came_before_the_arming),
		TEST(a_top_bit_stands_for_the_senders_own_qkey),
		TEST(hardware_fails_a_receive_without_room_for_the_header),
		TEST(a_stale_region_that_goes_just_after_the_write),
	};

	return cmocka_run_group_tests_name("messages", tests, NULL, NULL);
}
