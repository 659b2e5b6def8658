/* The packets of LTTng's stream files. Only their headers are read. */
#pragma once

#include "tools/lttng/metadata.h"

#define RT_PACKET_MAGIC 0xc1fc1fc1
#define RT_PACKET_ALIGNMENT 4096

/* As a 64-bit process writes it. */
struct __attribute__((packed)) rt_packet_header {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t channel;
	uint64_t instance, begin, end, content_bits, packet_bits, number, discarded;
	uint32_t cpu;
};

struct rt_packet {
	uint64_t offset, size, content; /* in bytes; the size includes padding */
	uint64_t begin, end, number;
	uint64_t discarded; /* since the stream began */
	uint64_t channel, instance;
	bool empty, swapped;
	bool cut; /* the file ends inside it; size and content are what is there */
};

struct rt_stream_file {
	char *name;
	GArray *packets;
	uint64_t size, damaged; /* bytes in all, and outside any packet */
};

/* Finds the packets, stepping over damage. Returns false with errno if the file does not open. */
bool rt_scan_packets(const char *folder, const struct rt_metadata *metadata,
		     struct rt_stream_file *file);
/* The same, from LTTng's index. Returns false unless the index covers the whole file. */
bool rt_index_packets(const char *folder, struct rt_stream_file *file);
/* Appends a packet to another file, correcting the sizes in its header if it was cut. */
bool rt_copy_packet(int from, const struct rt_packet *packet, int to);

#define RT_PACKET(file, i) (&g_array_index((file)->packets, struct rt_packet, i))
