#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdarg.h>

#include "scenario.h"

#define TIME_LIMIT 200
#define RETRY_MICROSECONDS 20000

extern const struct scenario first_scenario[] __asm__("__start_scenarios");
extern const struct scenario last_scenario[] __asm__("__stop_scenarios");

static bool quiet;

void give_up(const char *what, const char *file, int line)
{
	printf("scenario failed: %s:%d: %s (errno: %s)\n", file, line, what, strerror(errno));
	exit(3);
}

void expect(const char *kind, const char *format, ...)
{
	int saved_errno = errno;
	va_list args;

	if (quiet)
		return;
	va_start(args, format);
	printf("%s: ", kind);
	vprintf(format, args);
	putchar('\n');
	va_end(args);
	errno = saved_errno;
}

void shell(const char *format, ...)
{
	char command[512];
	va_list args;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	if (system(command))
		give_up(command, __FILE__, __LINE__);
}

/* Otherwise an iWARP connection fails if rdma_cm happens to give it this socket's port. */
static int reusable_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	MUST(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	return fd;
}

static int dial(const struct end *end)
{
	for (;; usleep(RETRY_MICROSECONDS)) {
		int fd = reusable_socket();

		if (!connect(fd, address_of(end->peer, end->port + 1), sizeof(struct sockaddr_in)))
			return fd;
		close(fd);
	}
}

static void open_side_channel(struct end *end)
{
	int on = 1, listener;

	if (end->client) {
		end->side_channel = dial(end);
	} else {
		listener = reusable_socket();
		MUST(!bind(listener, address_of(end->self, end->port + 1),
			   sizeof(struct sockaddr_in)));
		MUST(!listen(listener, 1));
		end->side_channel = accept(listener, NULL, NULL);
		close(listener);
	}
	setsockopt(end->side_channel, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

void exchange(struct end *end, const void *mine, void *theirs, size_t size)
{
	if (end->side_channel < 0) {
		memmove(theirs, mine, size);
		return;
	}
	MUST(send(end->side_channel, mine, size, MSG_NOSIGNAL) == (ssize_t)size);
	MUST(recv(end->side_channel, theirs, size, MSG_WAITALL) == (ssize_t)size);
}

void meet(struct end *end)
{
	char token = 0;

	exchange(end, &token, &token, 1);
}

void outlive_peer(struct end *end)
{
	char token;

	if (end->side_channel < 0)
		return;
	shutdown(end->side_channel, SHUT_WR);
	while (recv(end->side_channel, &token, 1, 0) > 0)
		;
}

static struct end defaults(char **argv)
{
	return (struct end){
		.client = strcmp(argv[2], "server") != 0,
		.self = argv[3],
		.peer = strcmp(argv[2], "alone") ? argv[4] : argv[3],
		.port = (int)strtol(argv[5], NULL, 10),
		.fixed = argv[6] && !strcmp(argv[6], "--fixed"),
		.side_channel = -1,
		.param = { .initiator_depth = 4,
			   .responder_resources = 4,
			   .retry_count = 7,
			   .rnr_retry_count = 7 },
		.init = { .qp_type = IBV_QPT_RC, .cap = { 16, 16, 2, 2, 0 } },
		.attr = { .port_num = 1,
			  .qp_access_flags = FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC,
			  .path_mtu = IBV_MTU_1024,
			  .max_rd_atomic = 4,
			  .max_dest_rd_atomic = 4,
			  .min_rnr_timer = 12,
			  .timeout = 18,
			  .retry_cnt = 7,
			  .rnr_retry = 7,
			  .qkey = 0x1234,
			  .ah_attr = { .is_global = 1,
				       .port_num = 1,
				       .grh = { .sgid_index = 1, .hop_limit = 64 } } },
	};
}

int main(int argc, char **argv)
{
	static struct end end;

	if (argc < 6) {
		fputs("usage: scenario NAME client|server|alone SELF PEER PORT [--fixed|--quiet]\n",
		      stderr);
		return 2;
	}
	end = defaults(argv);
	quiet = argc > 6;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct scenario *scenario = first_scenario; scenario < last_scenario;
	     scenario++) {
		if (strcmp(scenario->name, argv[1]) != 0)
			continue;
		if (strcmp(argv[2], "alone") != 0)
			open_side_channel(&end);
		alarm(TIME_LIMIT);
		scenario->run(&end);
		finish(&end);
		return 0;
	}
	fprintf(stderr, "scenario: there is none named %s\n", argv[1]);
	return 2;
}
