/*
 * stream server|client SECONDS [PATH_MTU [GID_INDEX]]
 *
 * The client writes 64 KiB at a time into the server, with a few writes outstanding.
 */
#include <stdlib.h>

#include "tests/bench/clock.h"
#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/endpoint.h"
#include "tests/mlx5/programs/meeting.h"

#define OUTSTANDING 4

static char data[64 * 1024];

int main(int argc, char **argv)
{
	struct endpoint end = { .path_mtu = argc > 3 ? __builtin_ctz(atoi(argv[3])) - 7 : 0 };
	bool server = argc > 2 && is(argv[1], "server");
	struct ibv_mr *mr;
	struct card peer;
	int64_t until;

	if (argc < 3)
		errx(2, "usage: stream server|client SECONDS [PATH_MTU [GID_INDEX]]");
	endpoint_open(&end, "mlx5_0");
	if (argc > 4) {
		end.gid_index = atoi(argv[4]);
		CHECK(!ibv_query_gid(end.context, 1, end.gid_index, &end.card.gid));
	}
	CHECK(mr = ibv_reg_mr(end.pd, data, sizeof(data),
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	end.sge = (struct ibv_sge){ (uintptr_t)data, sizeof(data), mr->lkey };
	end.card.address = end.sge.addr;
	end.card.rkey = mr->rkey;
	leave_note(argv[1], &end.card, sizeof(end.card));
	await_note(server ? "client" : "server", &peer, sizeof(peer));
	endpoint_connect(&end, &peer);
	if (server) {
		leave_note("ready", NULL, 0);
		await_note("done", NULL, 0);
	} else {
		await_note("ready", NULL, 0);
		leave_note("streaming", NULL, 0);
		until = now_ns() + atoi(argv[2]) * 1000000000LL;
		for (int out = 0; out || now_ns() < until; out--) {
			for (; out < OUTSTANDING && (!out || now_ns() < until); out++)
				CHECK(!endpoint_post(&end, IBV_WR_RDMA_WRITE, &peer));
			CHECK(!endpoint_poll(&end).status);
		}
		leave_note("done", NULL, 0);
	}
	CHECK(!ibv_dereg_mr(mr));
	endpoint_close(&end);
	return 0;
}
