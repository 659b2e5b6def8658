#include "ring.h"

struct rank ranks[MOST_RANKS];
static int ring_size;

void start_ring(int size, int per_host)
{
	ring_size = size;
	job_id = "7";
	for (int i = 0; i < size; i++) {
		int number = i / per_host + 1;
		struct host host = { .number = number,
				     .wall_error_ms = (number % 3 - 1) * TEN_MINUTES_MS };

		ranks[i].process = start(host, i);
		register_memory(ranks[i].process, KEY, 1 << 20);
	}
	for (int i = 0; i < size; i++) {
		struct rank *next = &ranks[(i + 1) % size];

		ranks[i].to_next = make_qp(ranks[i].process, 0x100 + i % per_host, IBV_QPT_RC, 0);
		next->to_previous =
			make_qp(next->process, 0x200 + (i + 1) % per_host, IBV_QPT_RC, 0);
		join(&ranks[i].to_next, &next->to_previous);
		succeed(&ranks[i].to_next, IBV_WR_RDMA_WRITE, 4096);
	}
	pass(3300);
}

void kill_the_rest(int signal)
{
	for (int i = 0; i < ring_size; i++)
		if (!ranks[i].process->ended)
			die(ranks[i].process, signal);
}
