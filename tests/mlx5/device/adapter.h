/* The fabric's adapters: their addresses, their health, their counters and their sysfs. */
#pragma once
#include <glib.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define DEVICE_MEMORY_SIZE (128 << 10)
#define MAX_GIDS 64
#define PORT_MTU IBV_MTU_4096

/* In the order in which a closing context's objects are freed: users come before what they use. */
enum kind {
	KIND_QP,
	KIND_SRQ,
	KIND_CQ,
	KIND_MKEY,
	KIND_AH,
	KIND_DM,
	KIND_UMEM,
	KIND_UAR,
	KIND_PD,
	KINDS
};

struct gid {
	union ibv_gid value; /* All zeros in an empty slot. */
	enum ibv_gid_type type;
};

struct adapter {
	int host, index, subnet;
	uint16_t lid, sm_lid;
	uint64_t guid;
	bool roce, has_devx;
	struct gid gids[MAX_GIDS];
	uint64_t memory_size, memory_used;
	int64_t timer_floor; /* In microseconds, as all times are. */

	/* What a test has done to it. */
	bool link_down, dead;
	unsigned lose_every, packets;
	int64_t delay;
	struct {
		unsigned most;
		uint8_t status; /* The firmware's answer beyond `most`, or 0 for no limit. */
	} limits[KINDS];

	GHashTable *objects[KINDS]; /* By number. */
	uint32_t last_number[KINDS];
	uint64_t words_sent, words_received, packets_sent, packets_received;
	bool traffic_unpublished;
};

/* Where a QP or an address vector sends to. */
struct address {
	uint16_t lid;
	bool global;
	uint8_t source_gid;
	union ibv_gid gid;
};

/* adapter.c */
extern GPtrArray *adapters;
struct adapter *adapter_find(int host, int index);
void adapter_plug_in(struct adapter *adapter, unsigned gid_hole);
unsigned gid_table_length(const struct adapter *adapter);
const struct gid *gid_at(const struct adapter *adapter, unsigned index);
struct adapter *route(const struct adapter *from, const struct address *to);
bool packet_arrives(struct adapter *from, struct adapter *to, size_t length);

/* sysfs.c */
extern const char *fabric_folder;
void sysfs_create(const struct adapter *adapter);
void sysfs_remove(const struct adapter *adapter);
void sysfs_publish_state(const struct adapter *adapter);
void sysfs_publish_traffic(struct adapter *adapter);
bool counter_add(const struct adapter *adapter, const char *name, uint64_t amount);
