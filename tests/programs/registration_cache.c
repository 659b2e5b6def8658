/*
 * A registration cache, as MPI libraries keep one. Its hook on free() and its fork handler take the
 * cache's lock, and it registers memory with that lock held. Another thread meanwhile fails, makes
 * queues and forks, so that the tracer has much to do.
 */
#include <pthread.h>
#include <sys/wait.h>

#include "tests/host/rig.h"

#define ROUNDS 40

void __libc_free(void *block);

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static __thread bool in_cache;
static bool stopping;

static void enter_cache(void)
{
	pthread_mutex_lock(&cache);
	in_cache = true;
}

static void leave_cache(void)
{
	in_cache = false;
	pthread_mutex_unlock(&cache);
}

void free(void *block)
{
	if (block && !in_cache) {
		enter_cache();
		leave_cache();
	}
	__libc_free(block);
}

static void *register_for_ever(void *data)
{
	const struct rig *rig = data;

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
		enter_cache();
		MUST(!ibv_dereg_mr(ibv_reg_mr(rig->pd, rig->mr->addr, RIG_SIZE, RIG_ACCESS)));
		leave_cache();
		usleep(10);
	}
	return NULL;
}

int main(void)
{
	static struct rig rig;
	pthread_t thread;
	int status;

	pthread_atfork(enter_cache, leave_cache, leave_cache);
	rig_open(&rig, 16);
	MUST(!pthread_create(&thread, NULL, register_for_ever, &rig));
	for (int i = 0; i < ROUNDS; i++) {
		MUST(!ibv_reg_mr(rig.pd, rig.mr->addr, RIG_SIZE, IBV_ACCESS_REMOTE_WRITE));
		MUST(!ibv_destroy_cq(ibv_create_cq(rig.context, 16, NULL, NULL, 0)));
		if (!fork())
			_exit(0);
		MUST(wait(&status) > 0 && !status);
		usleep(40000); /* in all, long enough for the heartbeat to read the host */
	}
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	puts("done");
	return 0;
}
