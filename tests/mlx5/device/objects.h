/* What programs create on an adapter, and the events that those objects raise. */
#pragma once
#include <sys/types.h>

#include "tests/mlx5/device/adapter.h"

/* A file from which a program reads events. */
struct channel {
	int read_end, write_end;
	ino_t inode;
	bool omit_data; /* A DEVX event is then its cookie alone. */
};

/* An open device node. */
struct context {
	struct adapter *adapter;
	int connection;
	int pci_memory; /* The file in which the program maps doorbell pages and device memory. */
	bool devx;
	uint32_t last_handle;
	uint8_t device_memory_allocations;
	GHashTable *handles;
	GQueue objects[KINDS];
	GPtrArray *channels;
	struct channel *async;
};

struct object {
	enum kind kind;
	struct context *context;
	pid_t pid;	 /* Whose memory its addresses are in. */
	uint32_t handle; /* The kernel's name for it, within the context. */
	uint32_t number; /* The adapter's name for it, within its kind. */
	struct object *pd, *uses[4];
	unsigned users;
	bool devx;

	uint64_t user_handle; /* libibverbs' name for it, in events. */
	unsigned events_sent;
	struct {
		struct channel *channel;
		uint64_t cookie, types;
	} subscription;
};

/* A UMEM is a range of the program's memory. A UAR and a DM are mapped in the emulator. */
struct range {
	struct object object;
	uint64_t address, length;
};

struct mkey {
	struct object object;
	uint32_t key, access;
	uint64_t iova, length, address;
	/* An indirect (KSM) key is cut into equal pieces, each of which lies in another key. */
	uint64_t piece_size;
	uint32_t piece_count;
	struct piece {
		uint32_t key;
		uint64_t address;
	} pieces[];
};

struct ring {
	uint64_t address;
	uint32_t count, stride;
	uint32_t next; /* How many entries the adapter has consumed or, in a CQ, produced. */
};

struct cq {
	struct object object;
	struct ring ring;
	uint64_t doorbell;
	uint32_t consumed, last_solicited;
	uint32_t arming,
		spent_arming; /* The doorbell record's second word, now and when it fired. */
	bool ignore_overrun, overrun;
	struct channel *channel;
	unsigned completion_events_sent;
};

struct receive_queue {
	struct ring ring;
	uint64_t doorbell;
};

struct srq {
	struct object object;
	struct receive_queue queue;
	bool linked_list;
	uint16_t list_head;
	uint32_t limit;
};

enum service {
	SERVICE_RC,
	SERVICE_UC,
	SERVICE_UD,
	SERVICE_DCI,
	SERVICE_DCT
};

struct qp {
	struct object object;
	enum service service;
	enum ibv_qp_state state;
	uint32_t user_index;
	struct cq *send_cq, *receive_cq;
	struct srq *srq;
	struct receive_queue rq; /* Its doorbell record has the send queue's counter too. */
	struct ring sq;

	struct address path;
	uint32_t access, remote_qpn, qkey, send_psn, receive_psn;
	uint8_t mtu, timeout, retry_count, rnr_retry, min_rnr_timer, read_depth, responder_depth;
	uint64_t dc_key;

	/* The send queue's progress. */
	uint16_t posted;   /* The doorbell record's counter. */
	uint16_t released; /* How far a delaying adapter has let the queue go. */
	unsigned timeouts, rnr_naks;
	bool awaiting_ack;
	int64_t resume_at;
};

/* objects.c */
extern GPtrArray *contexts;
struct context *context_open(struct adapter *adapter, int connection);
void context_close(struct context *context);
uint8_t resource_status(const struct adapter *adapter, enum kind kind);
int resource_error(const struct adapter *adapter, enum kind kind);
void *object_new(struct context *context, pid_t pid, enum kind kind, size_t size);
void *object_use(struct object *user, void *used);
int object_destroy(struct object *object);
void *by_handle(const struct context *context, enum kind kind, uint32_t handle);
void *by_number(const struct adapter *adapter, enum kind kind, uint32_t number);
void qp_set_state(struct qp *qp, enum ibv_qp_state state);

/* events.c */
struct channel *channel_new(struct context *context);
void channel_free(void *channel);
struct channel *channel_of(const struct context *context, pid_t pid, int fd);
unsigned retract_events(struct channel *channel, const struct object *object, unsigned sent);
void raise_event(struct object *object, enum ibv_event_type type);
void raise_completion_event(struct cq *cq);
void raise_adapter_event(const struct adapter *adapter, enum ibv_event_type type);

/* memory.c */
bool dma_read(pid_t pid, uint64_t address, void *data, size_t length);
bool dma_write(pid_t pid, uint64_t address, const void *data, size_t length);
uint32_t read_doorbell(const struct object *owner, uint64_t record, int word);
bool owner_lives(const struct object *object);
bool can_pin(pid_t pid, uint64_t address, uint64_t length, bool writable);

struct transfer {
	uint32_t key;
	uint64_t address;
	void *data;
	size_t length;
	bool write;
};
bool transfer(const struct object *pd, struct transfer transfer, uint32_t access);
