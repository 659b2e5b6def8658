/* `rdmatrace attach` listens for preloaded processes, and passes their events on to LTTng. */
#pragma once

#include "tools/commands/record/record.h"

struct rt_attach {
	struct rt_client client;
	struct rt_mailbox *mailbox;
	int socket_number;
	GHashTable *listeners; /* a descriptor for each network namespace, by its inode */
	GPtrArray *followed;
	GHashTable *answered; /* the pids that have made contact */
	size_t recorded;
};

/* listeners.c. The first fails with errno, which is EADDRINUSE if another attach has the socket. */
bool rt_listen(struct rt_attach *attach);
/* For root, follows the containers that come and go. */
void rt_listen_in_other_namespaces(struct rt_attach *attach);
void rt_accept_processes(struct rt_attach *attach);
void rt_stop_listening(struct rt_attach *attach);

/* relays.c. This takes the descriptor of a process's relay. */
void rt_follow(struct rt_attach *attach, pid_t pid, int fd);
/* Returns true if it passed on any event. */
bool rt_drain_relays(struct rt_attach *attach, bool look_for_ends);
bool rt_awaits_a_dump(const struct rt_attach *attach);
void rt_detach_all(struct rt_attach *attach);

/* missing.c. Says which processes use RDMA and were not recorded, and why. */
void rt_note_not_attached(struct rt_attach *attach, const char *why);
size_t rt_list_missing(struct rt_attach *attach);
