/* The commands with which a test builds the fabric and harms it. README.md lists them. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/mlx5/device/kernel.h"
#include "tests/mlx5/device/prm.h"

#define MILLISECOND 1000

static const char *const kind_names[KINDS] = {
	[KIND_QP] = "qp",     [KIND_SRQ] = "srq", [KIND_CQ] = "cq",
	[KIND_MKEY] = "mkey", [KIND_AH] = "ah",	  [KIND_DM] = "dm",
	[KIND_UMEM] = "umem", [KIND_UAR] = "uar", [KIND_PD] = "pd",
};

static bool is(const char *word, const char *expected)
{
	return !g_strcmp0(word, expected);
}

/* Reads a word that is the prefix followed by a number. */
static bool number_after(const char *word, const char *prefix, uint64_t most, uint64_t *number)
{
	return word && g_str_has_prefix(word, prefix) &&
	       g_ascii_string_to_unsigned(word + strlen(prefix), 10, 0, most, number, NULL);
}

static bool add(int host, int index, char **options)
{
	struct adapter adapter = {
		.host = host, .index = index, .has_devx = true, .memory_size = DEVICE_MEMORY_SIZE
	};
	uint64_t lid = index << 8 | host, subnet = 0, sm_lid = 1, gid_hole = 0, floor = 0;

	for (; *options; options++)
		if (is(*options, "roce"))
			adapter.roce = true;
		else if (is(*options, "no-devx"))
			adapter.has_devx = false;
		else if (is(*options, "memory=absent"))
			adapter.memory_size = 0;
		else if (is(*options, "memory=used"))
			adapter.memory_used = DEVICE_MEMORY_SIZE;
		else if (!number_after(*options, "lid=", UINT16_MAX, &lid) &&
			 !number_after(*options, "sm-lid=", UINT16_MAX, &sm_lid) &&
			 !number_after(*options, "subnet=", INT_MAX, &subnet) &&
			 !number_after(*options, "gid-hole=", MAX_GIDS - 4, &gid_hole) &&
			 !number_after(*options, "timer-floor=", INT_MAX, &floor))
			return false;
	adapter.lid = adapter.roce ? 0 : lid;
	adapter.sm_lid = adapter.roce ? 0 : sm_lid;
	adapter.subnet = subnet;
	adapter.timer_floor = floor * MILLISECOND;
	adapter_plug_in(g_memdup2(&adapter, sizeof(adapter)), gid_hole);
	return true;
}

static void set_link(struct adapter *adapter, bool down)
{
	if (down == adapter->link_down)
		return;
	adapter->link_down = down;
	counter_add(adapter, "link_downed", down);
	sysfs_publish_state(adapter);
	raise_adapter_event(adapter, down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

static void fail_fatally(struct adapter *adapter, bool removed)
{
	GHashTableIter qps;
	void *qp;

	adapter->dead = true;
	sysfs_publish_state(adapter);
	if (removed)
		sysfs_remove(adapter);
	raise_adapter_event(adapter, IBV_EVENT_DEVICE_FATAL);
	g_hash_table_iter_init(&qps, adapter->objects[KIND_QP]);
	while (g_hash_table_iter_next(&qps, NULL, &qp))
		if (((struct qp *)qp)->state != IBV_QPS_RESET)
			qp_set_state(qp, IBV_QPS_ERR);
}

static bool limit(struct adapter *adapter, char **words)
{
	uint64_t most;

	for (int kind = 0; kind < KINDS; kind++) {
		if (!is(words[0], kind_names[kind]) ||
		    !number_after(words[1], "", UINT_MAX, &most) ||
		    (words[2] && !is(words[2], "no-resources")))
			continue;
		adapter->limits[kind].most = most;
		adapter->limits[kind].status = words[2] ? STAT_NO_RES_ERR : STAT_LIM_ERR;
		return true;
	}
	return false;
}

static void list_objects(const struct adapter *adapter, GString *output)
{
	for (int kind = 0; kind < KINDS; kind++)
		if (g_hash_table_size(adapter->objects[kind]))
			g_string_append_printf(output, "%s %u\n", kind_names[kind],
					       g_hash_table_size(adapter->objects[kind]));
}

static bool command_adapter(struct adapter *adapter, char **words, GString *output)
{
	uint64_t number;

	sysfs_publish_traffic(adapter);
	if (is(words[0], "link") && (is(words[1], "down") || is(words[1], "up")))
		set_link(adapter, is(words[1], "down"));
	else if (is(words[0], "lose") && number_after(words[1], "", UINT_MAX, &number))
		adapter->lose_every = number;
	else if (is(words[0], "delay") && number_after(words[1], "", INT_MAX, &number))
		adapter->delay = number * MILLISECOND;
	else if (is(words[0], "fatal") || is(words[0], "remove"))
		fail_fatally(adapter, is(words[0], "remove"));
	else if (is(words[0], "objects"))
		list_objects(adapter, output);
	else if (is(words[0], "limit"))
		return limit(adapter, words + 1);
	else
		return is(words[0], "count") && words[1] &&
		       number_after(words[2], "", UINT64_MAX, &number) &&
		       counter_add(adapter, words[1], number);
	return true;
}

/*
 * The socket stays bound for as long as the fabric runs, so the kernel gives its port to nobody
 * else. It never listens, so a server that sets SO_REUSEADDR can bind the port too.
 */
static bool reserve_port(GString *output)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }))
		return false;
	g_string_append_printf(output, "%u\n", ntohs(address.sin_port));
	return true;
}

bool run_control(const char *command, GString *output)
{
	g_auto(GStrv) words = g_strsplit(command, " ", 0);
	struct adapter *adapter;
	uint64_t host, index;

	if (is(command, "port"))
		return reserve_port(output);
	if (g_strv_length(words) < 3 || !number_after(words[0], "", UINT8_MAX, &host) ||
	    !number_after(words[1], "mlx5_", 127, &index))
		return false;
	adapter = adapter_find(host, index);
	if (is(words[2], "add"))
		return !adapter && add(host, index, words + 3);
	return adapter && command_adapter(adapter, words + 2, output);
}
