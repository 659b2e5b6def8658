/*
 * One CPU's ring buffer, read from its file. The file begins with a description of its own layout,
 * which lttng-ust writes for tools that read it after a crash.
 */
#pragma once

#include "tools/lttng/packets.h"

struct rt_ring_file {
	uint8_t *bytes;
	size_t size;
	uint64_t packet_size, packets;
	/* Positions in the stream. Packet number n begins at n * packet_size. */
	uint64_t produced, consumed;
};

/* A packet, as it should be written: the header, then the pieces. */
struct rt_saved_packet {
	struct rt_packet_header header;
	struct {
		const uint8_t *bytes;
		size_t size;
	} pieces[2];
	bool jammed;	  /* a writer never finished its event */
	uint64_t unsaved; /* bytes of finished events that could not be told from that one */
};

/* Returns false for any other file, and for a layout that it does not know. */
bool rt_ring_file_open(const char *path, struct rt_ring_file *ring);
void rt_ring_file_close(struct rt_ring_file *ring);
bool rt_ring_file_is_full(const struct rt_ring_file *ring);
/* The header in this packet's slot, or NULL. It can be an older or newer packet's. */
const struct rt_packet_header *rt_ring_file_header(const struct rt_ring_file *ring,
						   uint64_t number);
/* Returns false if the packet is lost. Events are found by the run's id, which ends each one. */
bool rt_ring_file_packet(const struct rt_ring_file *ring, uint64_t number, uint64_t run,
			 struct rt_saved_packet *packet);
/* Tells LTTng that nothing is left to read, without which it could never destroy the session. */
void rt_ring_file_consume(struct rt_ring_file *ring);
