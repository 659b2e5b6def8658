/*
 * Preloaded beside the tracer in both ends of perftest -R. Its server listens a second time, its
 * client does not wait for that, and crashes if it is refused. This holds each connect back until
 * its listen has returned, through files in the folder that the guests share.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <unistd.h>

#define POLL_US 20000

struct path {
	char text[64];
};

static struct path next_mark(const struct sockaddr_in *server)
{
	static int turn;
	struct path path;

	snprintf(path.text, sizeof(path.text), "/job/listened.%d.%d", ntohs(server->sin_port),
		 ++turn);
	return path;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	__typeof__(rdma_listen) *real = dlsym(RTLD_NEXT, "rdma_listen");
	int result = real(id, backlog);

	if (!result)
		close(creat(next_mark(&id->route.addr.src_sin).text, 0644));
	return result;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	__typeof__(rdma_connect) *real = dlsym(RTLD_NEXT, "rdma_connect");
	struct path mark = next_mark(&id->route.addr.dst_sin);

	while (access(mark.text, F_OK))
		usleep(POLL_US);
	return real(id, param);
}
