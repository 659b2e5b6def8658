#include "tools/lttng/packets.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PACKET_SIZE ((uint64_t)1 << 30)
#define MAX_DAMAGE ((uint64_t)64 << 20) /* how far to look for the next packet */
#define MAX_TIME ((uint64_t)1 << 62)
#define INDEX_MAGIC 0xc1f1dcc1

/* Big-endian, like the entries. */
struct index_header {
	uint32_t magic, major, minor, entry_size;
};

struct index_entry {
	uint64_t offset, packet_bits, content_bits, begin, end, discarded;
	uint64_t channel, instance, number;
};

static uint64_t ordered(uint64_t value, bool swapped)
{
	return swapped ? GUINT64_SWAP_LE_BE(value) : value;
}

static bool parse(const struct rt_packet_header *header, const struct rt_metadata *metadata,
		  struct rt_packet *packet)
{
	bool swapped = header->magic == GUINT32_SWAP_LE_BE(RT_PACKET_MAGIC);
	size_t header_size = sizeof(*header) - (metadata->narrow ? sizeof(uint32_t) : 0);
	uint32_t narrow_count;

	*packet = (struct rt_packet){
		.size = ordered(header->packet_bits, swapped) / 8,
		.content = ordered(header->content_bits, swapped) / 8,
		.begin = ordered(header->begin, swapped),
		.end = ordered(header->end, swapped),
		.number = ordered(header->number, swapped),
		.discarded = ordered(header->discarded, swapped),
		.channel = swapped ? GUINT32_SWAP_LE_BE(header->channel) : header->channel,
		.instance = ordered(header->instance, swapped),
		.swapped = swapped,
	};
	if (metadata->narrow) {
		memcpy(&narrow_count, &header->discarded, sizeof(narrow_count));
		packet->discarded = swapped ? GUINT32_SWAP_LE_BE(narrow_count) : narrow_count;
	}
	packet->empty = packet->content == header_size;
	/* lttng-crash leaves the end of an open packet at 0. */
	return (swapped || header->magic == RT_PACKET_MAGIC) &&
	       !memcmp(header->uuid, metadata->uuid, sizeof(header->uuid)) &&
	       !(ordered(header->packet_bits, swapped) % 8) && packet->content >= header_size &&
	       packet->size >= packet->content && packet->size <= MAX_PACKET_SIZE &&
	       packet->begin < MAX_TIME && packet->end < MAX_TIME && packet->number < MAX_TIME &&
	       packet->discarded < MAX_TIME && packet->instance < MAX_TIME &&
	       (!packet->end || packet->end >= packet->begin);
}

static bool follows(const struct rt_packet *packet, const struct rt_packet *earlier)
{
	return packet->channel == earlier->channel && packet->instance == earlier->instance &&
	       packet->number > earlier->number && packet->begin >= earlier->begin &&
	       packet->end >= (packet->end ? earlier->end : 0) &&
	       packet->discarded >= earlier->discarded;
}

/* If a packet cannot follow the last, one is damaged. Keep the one that fits those before. */
static void add(struct rt_stream_file *file, const struct rt_packet *packet)
{
	guint count = file->packets->len;

	if (count && !follows(packet, RT_PACKET(file, count - 1))) {
		if (count > 1 && !follows(packet, RT_PACKET(file, count - 2))) {
			file->damaged += packet->size;
			return;
		}
		file->damaged += RT_PACKET(file, count - 1)->size;
		g_array_set_size(file->packets, count - 1);
	}
	g_array_append_val(file->packets, *packet);
}

/* Packets saved from the buffers have no padding, so a header may begin at any byte. */
static uint64_t next_candidate(int fd, const struct rt_metadata *metadata, uint64_t offset)
{
	char window[RT_PACKET_ALIGNMENT + sizeof(metadata->uuid) - 1];
	ssize_t size = pread(fd, window, sizeof(window),
			     (off_t)(offset + offsetof(struct rt_packet_header, uuid)));
	const char *found = memmem(window, MAX(size, 0), metadata->uuid, sizeof(metadata->uuid));

	return offset + (found ? found - window : RT_PACKET_ALIGNMENT);
}

bool rt_scan_packets(const char *folder, const struct rt_metadata *metadata,
		     struct rt_stream_file *file)
{
	g_autofree char *path = g_build_filename(folder, file->name, NULL);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint64_t offset = 0, good_end = 0;
	struct rt_packet_header header;
	struct rt_packet packet;

	if (fd < 0)
		return false;
	while (offset + sizeof(header) <= file->size && offset - good_end <= MAX_DAMAGE &&
	       pread(fd, &header, sizeof(header), (off_t)offset) == sizeof(header)) {
		if (!parse(&header, metadata, &packet)) {
			offset = next_candidate(fd, metadata, offset + 1);
			continue;
		}
		packet.offset = offset;
		packet.cut = packet.size > file->size - offset;
		/* LTTng pads only to a page. More is a damaged size, which would hide later
		 * packets. */
		if (packet.size - packet.content >= RT_PACKET_ALIGNMENT && packet.cut)
			packet.size = packet.content;
		packet.size = MIN(packet.size, file->size - offset);
		packet.content = MIN(packet.content, packet.size);
		file->damaged += offset - good_end;
		add(file, &packet);
		good_end = offset += packet.size;
	}
	file->damaged += file->size - good_end;
	close(fd);
	return true;
}

static bool add_entry(struct rt_stream_file *file, const struct index_entry *entry, uint64_t *end)
{
	struct rt_packet packet = {
		.offset = GUINT64_FROM_BE(entry->offset),
		.size = GUINT64_FROM_BE(entry->packet_bits) / 8,
		.content = GUINT64_FROM_BE(entry->content_bits) / 8,
		.begin = GUINT64_FROM_BE(entry->begin),
		.end = GUINT64_FROM_BE(entry->end),
		.number = GUINT64_FROM_BE(entry->number),
		.discarded = GUINT64_FROM_BE(entry->discarded),
		.channel = GUINT64_FROM_BE(entry->channel),
		.instance = GUINT64_FROM_BE(entry->instance),
	};

	if (packet.offset != *end || !packet.size || packet.end >= MAX_TIME ||
	    packet.begin > packet.end ||
	    (*end && !follows(&packet, RT_PACKET(file, file->packets->len - 1))))
		return false;
	*end += packet.size;
	g_array_append_val(file->packets, packet);
	return true;
}

bool rt_index_packets(const char *folder, struct rt_stream_file *file)
{
	g_autofree char *path = g_strdup_printf("%s/index/%s.idx", folder, file->name);
	FILE *index = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
	struct index_header header;
	struct index_entry entry;
	uint64_t end = 0;

	if (!index)
		return false;
	if (fread(&header, sizeof(header), 1, index) &&
	    GUINT32_FROM_BE(header.magic) == INDEX_MAGIC &&
	    GUINT32_FROM_BE(header.entry_size) == sizeof(entry))
		while (fread(&entry, sizeof(entry), 1, index) && add_entry(file, &entry, &end))
			;
	fclose(index);
	if (end != file->size)
		g_array_set_size(file->packets, 0);
	return end == file->size;
}

bool rt_copy_packet(int from, const struct rt_packet *packet, int to)
{
	uint64_t bits = ordered(packet->content * 8, packet->swapped), sizes[] = { bits, bits };
	off_t start = lseek(to, 0, SEEK_CUR), offset = (off_t)packet->offset;

	for (uint64_t left = packet->content; left;) {
		ssize_t sent = sendfile(to, from, &offset, left);

		if (sent <= 0)
			return false;
		left -= sent;
	}
	return pwrite(to, sizes, sizeof(sizes),
		      start + (off_t)offsetof(struct rt_packet_header, content_bits)) ==
	       sizeof(sizes);
}
