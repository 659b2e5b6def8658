/* Gives adapters their addresses, and carries packets between them. */
#include <endian.h>
#include <string.h>

#include "tests/mlx5/device/adapter.h"

#define INFINIBAND_GIDS 8
#define LINK_LOCAL_PREFIX 0xfe80000000000000

GPtrArray *adapters;

struct adapter *adapter_find(int host, int index)
{
	for (unsigned i = 0; i < adapters->len; i++) {
		struct adapter *adapter = adapters->pdata[i];

		if (adapter->host == host && adapter->index == index)
			return adapter;
	}
	return NULL;
}

/* A RoCE port has each of its two addresses twice, for RoCE v1 and v2. */
static void fill_gid_table(struct adapter *adapter, unsigned hole)
{
	union ibv_gid link_local = { .global = { htobe64(LINK_LOCAL_PREFIX),
						 htobe64(adapter->guid) } };
	/* 198.18.0.0/15 is set aside for tests. No IP packet is ever sent to it. */
	union ibv_gid ipv4 = {
		.raw = { [10] = 0xff, 0xff, 198, 18, adapter->index, adapter->host }
	};

	if (!adapter->roce) {
		adapter->gids[0] = (struct gid){ link_local, IBV_GID_TYPE_IB };
		return;
	}
	for (unsigned i = 0; i < 4; i++)
		adapter->gids[i < 2 ? i : hole + i] =
			(struct gid){ i < 2 ? link_local : ipv4,
				      i % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1 };
}

void adapter_plug_in(struct adapter *adapter, unsigned gid_hole)
{
	adapter->guid = 0x0002c90300000000 | adapter->host << 8 | adapter->index;
	fill_gid_table(adapter, gid_hole);
	for (int kind = 0; kind < KINDS; kind++) {
		adapter->objects[kind] = g_hash_table_new(NULL, NULL);
		/* Like real ones, all adapters count from the same numbers. */
		adapter->last_number[kind] = 0x100 * (kind + 1);
	}
	g_ptr_array_add(adapters, adapter);
	sysfs_create(adapter);
}

unsigned gid_table_length(const struct adapter *adapter)
{
	return adapter->roce ? MAX_GIDS : INFINIBAND_GIDS;
}

const struct gid *gid_at(const struct adapter *adapter, unsigned index)
{
	return index < MAX_GIDS && adapter->gids[index].value.global.interface_id
		       ? &adapter->gids[index]
		       : NULL;
}

static bool has_gid(const struct adapter *adapter, const union ibv_gid *gid)
{
	for (unsigned i = 0; i < MAX_GIDS; i++)
		if (gid_at(adapter, i) && !memcmp(&adapter->gids[i].value, gid, sizeof(*gid)))
			return true;
	return false;
}

struct adapter *route(const struct adapter *from, const struct address *to)
{
	bool by_gid = from->roce || to->global;

	if (by_gid && !gid_at(from, to->source_gid))
		return NULL;
	for (unsigned i = 0; i < adapters->len; i++) {
		struct adapter *adapter = adapters->pdata[i];

		if (adapter->roce == from->roce && adapter->subnet == from->subnet &&
		    (from->roce || adapter->lid == to->lid) &&
		    (!by_gid || has_gid(adapter, &to->gid)))
			return adapter;
	}
	return NULL;
}

static bool loses_packet(struct adapter *adapter)
{
	return adapter->dead || adapter->link_down ||
	       (adapter->lose_every && ++adapter->packets % adapter->lose_every == 0);
}

/* A whole request counts as one packet. */
bool packet_arrives(struct adapter *from, struct adapter *to, size_t length)
{
	if (loses_packet(from))
		return false;
	from->packets_sent++;
	from->words_sent += length / 4;
	from->traffic_unpublished = true;
	if (!to || (to != from && loses_packet(to)))
		return false;
	to->packets_received++;
	to->words_received += length / 4;
	to->traffic_unpublished = true;
	return true;
}
