#include "tools/lttng/ring.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORD sizeof(unsigned long)
#define HEADER_SIZE sizeof(struct rt_packet_header)
#define NATIVE_ORDER 0x1234
#define DISCARD_MODE 1
#define EXTENDED_ID 0xffff

/* Version 0.0 of the description. `at` holds offsets, into the file or an array's element. */
struct __attribute__((packed)) layout {
	uint8_t magic[16];
	uint64_t length;
	uint16_t order, major, minor;
	uint8_t word_size, kind;
	struct __attribute__((packed)) {
		uint32_t produced, consumed, counters, in_order, slots, slot_id, pages, page_place;
		uint32_t page_data, content_bits, packet_bits;
	} at;
	uint8_t field_sizes[8];
	struct __attribute__((packed)) {
		uint32_t counters, slots, pages;
	} stride;
	uint64_t ring_size, packet_size, packets;
	uint32_t mode;
};

/* What LTTng counts for a packet. All are bytes from its start. */
struct progress {
	const uint8_t *bytes;
	uint64_t reserved, committed;
	uint64_t in_order; /* everything before this is committed */
	uint64_t end;	   /* of its events */
};

static const struct layout *layout_of(const struct rt_ring_file *ring)
{
	return (const struct layout *)ring->bytes;
}

static uint64_t word_at(const struct rt_ring_file *ring, uint64_t offset)
{
	unsigned long word = 0;

	if (offset <= ring->size - WORD)
		memcpy(&word, ring->bytes + offset, WORD);
	return word;
}

static bool is_known(const struct layout *layout, size_t size)
{
	static const uint8_t magic[] = { 0x17, 0x7b, 0xf1, 0x77, 0xbf };

	for (size_t i = 0; i < sizeof(layout->magic); i++)
		if (layout->magic[i] != magic[i % sizeof(magic)])
			return false;
	return layout->order == NATIVE_ORDER && !layout->major && !layout->minor &&
	       layout->word_size == WORD && WORD == sizeof(uint64_t) &&
	       layout->mode == DISCARD_MODE && layout->packet_size > HEADER_SIZE &&
	       layout->packet_size < size && layout->packets &&
	       layout->packets <= size / layout->packet_size && layout->at.consumed <= size - WORD;
}

bool rt_ring_file_open(const char *path, struct rt_ring_file *ring)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	void *bytes = MAP_FAILED;
	struct stat status;

	if (fd < 0)
		return false;
	if (!fstat(fd, &status) && (size_t)status.st_size >= sizeof(struct layout))
		bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (bytes == MAP_FAILED)
		return false;
	*ring = (struct rt_ring_file){ .bytes = bytes, .size = status.st_size };
	if (!is_known(bytes, ring->size)) {
		rt_ring_file_close(ring);
		return false;
	}
	ring->packet_size = layout_of(ring)->packet_size;
	ring->packets = layout_of(ring)->packets;
	ring->consumed = word_at(ring, layout_of(ring)->at.consumed);
	ring->produced = word_at(ring, layout_of(ring)->at.produced);
	return true;
}

void rt_ring_file_close(struct rt_ring_file *ring)
{
	munmap(ring->bytes, ring->size);
}

bool rt_ring_file_is_full(const struct rt_ring_file *ring)
{
	return ring->produced - ring->consumed > (ring->packets - 1) * ring->packet_size;
}

static uint64_t page_of(const struct rt_ring_file *ring, uint64_t number)
{
	const struct layout *layout = layout_of(ring);
	uint64_t id =
		word_at(ring, layout->at.slots + number % ring->packets * layout->stride.slots +
				      layout->at.slot_id);

	return word_at(ring, layout->at.pages + id * layout->stride.pages + layout->at.page_place);
}

const struct rt_packet_header *rt_ring_file_header(const struct rt_ring_file *ring, uint64_t number)
{
	uint64_t data = word_at(ring, page_of(ring, number) + layout_of(ring)->at.page_data);
	const struct rt_packet_header *header;

	if (data > ring->size - ring->packet_size)
		return NULL;
	header = (const struct rt_packet_header *)(ring->bytes + data);
	return header->magic == RT_PACKET_MAGIC ? header : NULL;
}

/*
 * The description leaves out two counts, which lie just before fields that it does name: the bytes
 * committed in any order, and where a closed packet's events end. What they say is checked against
 * the events themselves.
 */
static struct progress progress_of(const struct rt_ring_file *ring, uint64_t number)
{
	const struct layout *layout = layout_of(ring);
	uint64_t counter = layout->at.counters + number % ring->packets * layout->stride.counters +
			   layout->at.in_order;
	uint64_t earlier_laps = number / ring->packets * ring->packet_size;
	struct progress progress = {
		.bytes = (const uint8_t *)rt_ring_file_header(ring, number),
		.reserved = MIN(ring->produced - number * ring->packet_size, ring->packet_size),
		.committed = word_at(ring, counter - WORD) - earlier_laps,
		.in_order = word_at(ring, counter) - earlier_laps,
	};

	progress.end =
		progress.reserved < ring->packet_size
			? progress.reserved
			: word_at(ring, page_of(ring, number) + layout->at.page_data - 2 * WORD);
	progress.end = MIN(progress.end, progress.reserved);
	progress.committed = MIN(progress.committed, progress.reserved);
	if (progress.in_order > progress.reserved)
		progress.in_order = 0;
	return progress;
}

static bool event_ends_at(const struct progress *progress, uint64_t offset, uint64_t run)
{
	return offset >= HEADER_SIZE + sizeof(run) &&
	       !memcmp(progress->bytes + offset - sizeof(run), &run, sizeof(run));
}

/* Old data in the ring looks like events too, but its times lie outside this packet's. */
static bool event_begins_at(const struct progress *progress, uint64_t offset,
			    const struct rt_packet_header *header)
{
	struct __attribute__((packed)) {
		uint16_t id;
		uint32_t short_time;
		uint64_t time;
	} event;

	if (offset + sizeof(event) > progress->end)
		return false;
	memcpy(&event, progress->bytes + offset, sizeof(event));
	if (event.id == EXTENDED_ID)
		return event.time >= header->begin && event.time <= header->end;
	return (uint32_t)(event.short_time - header->begin) <= header->end - header->begin;
}

/* True if [from, to) is one unfinished event, and not two with a finished one between them. */
static bool is_only_hole(const struct progress *progress, uint64_t from, uint64_t to, uint64_t run,
			 const struct rt_packet_header *header)
{
	for (uint64_t at = from + sizeof(run); at < to; at++)
		if (event_ends_at(progress, at, run) && event_begins_at(progress, at, header))
			return false;
	return event_ends_at(progress, progress->end, run) && event_begins_at(progress, to, header);
}

/* Other writers go on past an unfinished event, and this keeps what they wrote. */
static void repair(const struct progress *progress, uint64_t run, struct rt_saved_packet *packet)
{
	uint64_t missing = progress->reserved - progress->committed;
	uint64_t sound = MAX(progress->in_order, HEADER_SIZE),
		 resumed = progress->in_order + missing;

	packet->jammed = missing;
	if (!missing && event_ends_at(progress, progress->end, run))
		sound = resumed = progress->end;
	/* The count includes the padding once the packet is closed. */
	if (sound == progress->reserved && !event_ends_at(progress, sound, run))
		sound = HEADER_SIZE;
	packet->pieces[0].size = sound - HEADER_SIZE;
	if (resumed >= progress->end)
		return;
	if (resumed >= sound && is_only_hole(progress, sound, resumed, run, &packet->header)) {
		packet->pieces[1].bytes = progress->bytes + resumed;
		packet->pieces[1].size = progress->end - resumed;
	} else {
		packet->unsaved = progress->end - resumed;
	}
}

static uint64_t end_time(const struct rt_ring_file *ring, const struct rt_packet_header *header)
{
	const struct rt_packet_header *next = rt_ring_file_header(ring, header->number + 1);
	uint64_t end =
		next && next->number == header->number + 1 ? next->begin : (uint64_t)rt_now();

	return MAX(end, header->begin);
}

bool rt_ring_file_packet(const struct rt_ring_file *ring, uint64_t number, uint64_t run,
			 struct rt_saved_packet *packet)
{
	const struct rt_packet_header *header = rt_ring_file_header(ring, number);
	struct progress progress = progress_of(ring, number);
	uint64_t content;

	*packet = (struct rt_saved_packet){ .jammed = progress.committed < progress.reserved };
	if (!header || header->number != number) {
		/* Its writer died before it had written the header. */
		packet->unsaved = packet->jammed && progress.committed ? progress.end : 0;
		return false;
	}
	packet->header = *header;
	packet->pieces[0].bytes = progress.bytes + HEADER_SIZE;
	content = header->content_bits / 8;
	if (progress.in_order == ring->packet_size && content >= HEADER_SIZE &&
	    content <= ring->packet_size && header->end) {
		packet->pieces[0].size = content - HEADER_SIZE;
	} else {
		packet->header.end = end_time(ring, header);
		repair(&progress, run, packet);
	}
	content = HEADER_SIZE + packet->pieces[0].size + packet->pieces[1].size;
	packet->header.content_bits = packet->header.packet_bits = content * 8;
	return true;
}

void rt_ring_file_consume(struct rt_ring_file *ring)
{
	unsigned long whole = ring->produced - ring->produced % ring->packet_size;

	if (whole > ring->consumed)
		memcpy(ring->bytes + layout_of(ring)->at.consumed, &whole, WORD);
}
