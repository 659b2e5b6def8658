/*
 * Moves what LTTng's consumer has not written from the buffers to the trace. Each stream gets one
 * more file, which goes on where the others end, so that any CTF reader sees a single stream.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tools/lttng/recording.h"
#include "tools/lttng/ring.h"
#include "tools/lttng/survey.h"

#define SUFFIX "_end"
#define ROOM_TIMEOUT RT_NS_PER_SECOND
#define POLL_MICROSECONDS 4000

struct salvage {
	struct rt_status *status;
	const char *folder; /* of one CTF trace */
	struct rt_survey survey;
	uint64_t traffic_per_cpu; /* its share of --max-size */
};

/* There is a folder per user that ran a traced process. Matches are sorted. */
static void find_buffers(const struct rt_status *status, const char *name, glob_t *found)
{
	g_autofree char *pattern = g_strdup_printf("%s/" RT_BUFFERS_FOLDER "/ust/uid/*/*-bit/%s",
						   status->buffers.text, name);

	if (glob(pattern, 0, NULL, found))
		found->gl_pathc = 0;
}

static bool has_gone_round(const struct rt_ring_file *ring)
{
	return ring->produced > (ring->packets - 1) * ring->packet_size;
}

/* Counts the buffers of a channel that pass a test, or that can be read if the test is NULL. */
static size_t count_rings(const struct rt_status *status, const char *channel,
			  bool (*test)(const struct rt_ring_file *ring))
{
	g_autofree char *name = g_strconcat(channel, "*", NULL);
	glob_t buffers = { 0 };
	size_t count = 0;

	find_buffers(status, name, &buffers);
	for (size_t i = 0; i < buffers.gl_pathc; i++) {
		struct rt_ring_file ring;

		if (!rt_ring_file_open(buffers.gl_pathv[i], &ring))
			continue;
		count += !test || test(&ring);
		rt_ring_file_close(&ring);
	}
	globfree(&buffers);
	return count;
}

void rt_wait_for_room(const struct rt_status *status, const char *channel)
{
	int64_t deadline = rt_now() + ROOM_TIMEOUT;

	while (count_rings(status, channel, rt_ring_file_is_full) && rt_now() < deadline)
		g_usleep(POLL_MICROSECONDS);
}

bool rt_can_read_buffers(const struct rt_status *status)
{
	return count_rings(status, "", NULL);
}

bool rt_salvage_is_enough(const struct rt_status *status)
{
	return rt_can_read_buffers(status) && !count_rings(status, "", has_gone_round);
}

/* The daemon keeps a copy beside the buffers, which is ahead of the trace's. */
static bool save_metadata(const char *source, const char *folder)
{
	g_autofree char *path = g_build_filename(folder, "metadata", NULL);
	g_autofree char *draft = g_build_filename(folder, ".metadata", NULL);
	struct rt_metadata kept, written;
	g_autofree char *no_copy = rt_metadata_load(source, &kept);
	g_autofree char *unreadable = rt_metadata_load(path, &written);
	bool saved = true;

	if (!no_copy &&
	    (unreadable || written.cut || written.repaired || written.text->len < kept.text->len))
		saved = !g_mkdir_with_parents(folder, 0700) &&
			g_file_set_contents_full(draft, kept.text->str, (gssize)kept.text->len,
						 G_FILE_SET_CONTENTS_NONE, 0600, NULL) &&
			!rename(draft, path);
	rt_metadata_release(&kept);
	rt_metadata_release(&written);
	return saved;
}

/* Returns the stream's last whole packet, and removes what a dying consumer left after that. */
static const struct rt_packet *trim(const struct salvage *salvage, const struct rt_stream *stream)
{
	for (guint i = stream ? stream->files->len : 0; i--;) {
		const struct rt_stream_file *file = stream->files->pdata[i];
		g_autofree char *path = g_build_filename(salvage->folder, file->name, NULL);
		const struct rt_packet *last = RT_PACKET(file, file->packets->len - 1);
		uint64_t end = last->offset + (last->cut ? 0 : last->size);

		if (end < file->size && truncate(path, (off_t)end))
			return last;
		if (!last->cut || file->packets->len > 1)
			return last - last->cut;
	}
	return NULL;
}

static bool append(int fd, const struct rt_saved_packet *packet)
{
	const struct iovec parts[] = {
		{ (void *)&packet->header, sizeof(packet->header) },
		{ (void *)packet->pieces[0].bytes, packet->pieces[0].size },
		{ (void *)packet->pieces[1].bytes, packet->pieces[1].size },
	};
	off_t start = lseek(fd, 0, SEEK_END);
	int error;

	errno = ENOSPC; /* what a short write means */
	if (writev(fd, parts, G_N_ELEMENTS(parts)) == (ssize_t)(packet->header.content_bits / 8))
		return true;
	error = errno;
	if (!ftruncate(fd, start))
		errno = error;
	return false;
}

static bool write_packets(const char *path, GArray *packets, guint first)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	bool written = fd >= 0;
	int error;

	for (guint i = first; written && i < packets->len; i++)
		written = append(fd, &g_array_index(packets, struct rt_saved_packet, i));
	error = errno;
	if (fd >= 0 && close(fd))
		return false;
	errno = error;
	return written;
}

/* Deletes the oldest files to keep to --max-size. Returns the first of the packets that fits. */
static guint make_way(const struct salvage *salvage, const struct rt_stream *stream,
		      GArray *packets)
{
	uint64_t total = 0;
	guint first = 0;

	for (guint i = packets->len; i-- && !first;) {
		total += g_array_index(packets, struct rt_saved_packet, i).header.content_bits / 8;
		if (total > salvage->traffic_per_cpu)
			first = i + 1;
	}
	for (guint i = stream ? stream->files->len : 0; i--;) {
		const struct rt_stream_file *file = stream->files->pdata[i];
		g_autofree char *path = g_build_filename(salvage->folder, file->name, NULL);

		total += file->size;
		if (total > salvage->traffic_per_cpu)
			unlink(path);
	}
	return first;
}

static GArray *collect(struct rt_status *status, const struct rt_ring_file *ring,
		       const struct rt_packet *last)
{
	GArray *packets = g_array_new(FALSE, FALSE, sizeof(struct rt_saved_packet));
	uint64_t end = (ring->produced + ring->packet_size - 1) / ring->packet_size;
	uint64_t next = last ? last->number + 1 : 0, discarded = last ? last->discarded : 0;
	bool jammed = false;

	/* The consumer took packets that it could not write. */
	status->disk_full |= next < ring->consumed / ring->packet_size;
	for (next = MAX(next, end - MIN(end, ring->packets)); next < end; next++) {
		struct rt_saved_packet packet;

		if (rt_ring_file_packet(ring, next, status->run, &packet)) {
			packet.header.discarded = discarded =
				MAX(discarded, packet.header.discarded);
			g_array_append_val(packets, packet);
		}
		jammed |= packet.jammed;
		status->unsaved += packet.unsaved;
	}
	status->jammed += jammed;
	status->overflowed += rt_ring_file_is_full(ring);
	return packets;
}

static bool save_ring(const struct salvage *salvage, struct rt_ring_file *ring, const char *name)
{
	g_autofree char *path = g_strdup_printf("%s/%s" SUFFIX, salvage->folder, name);
	const struct rt_packet_header *header = rt_ring_file_header(ring, 0);
	const struct rt_stream *stream =
		header ? rt_find_stream(&salvage->survey, header->channel, header->instance) : NULL;
	g_autoptr(GArray) packets = collect(salvage->status, ring, trim(salvage, stream));
	guint first = 0;

	if (packets->len && salvage->traffic_per_cpu && g_str_has_prefix(name, RT_TRAFFIC_CHANNEL))
		first = make_way(salvage, stream, packets);
	if (first < packets->len && !write_packets(path, packets, first))
		return false;
	rt_ring_file_consume(ring);
	return true;
}

static int save_trace(const char *metadata, const char *folder, struct rt_status *status)
{
	g_autofree char *source = g_path_get_dirname(metadata);
	g_autofree char *pattern = g_build_filename(source, "*_*", NULL);
	struct salvage salvage = { .status = status, .folder = folder };
	rt_lines ignored = { 0 };
	glob_t buffers = { 0 };
	int error = 0;

	if (!save_metadata(metadata, folder))
		return errno ?: EIO;
	if (glob(pattern, 0, NULL, &buffers))
		return 0;
	salvage.traffic_per_cpu = status->max_size / MAX(buffers.gl_pathc / 2, 1);
	g_free(rt_survey(folder, false, &salvage.survey, &ignored));
	/* By name, so the control channel comes first. */
	for (size_t i = 0; i < buffers.gl_pathc; i++) {
		struct rt_ring_file ring;

		if (!rt_ring_file_open(buffers.gl_pathv[i], &ring))
			continue;
		if (!save_ring(&salvage, &ring, buffers.gl_pathv[i] + strlen(source) + 1))
			error = errno;
		rt_ring_file_close(&ring);
	}
	rt_survey_release(&salvage.survey);
	rt_free_lines(&ignored);
	globfree(&buffers);
	return error;
}

static char *trace_of(const char *folder, const char *buffers_metadata)
{
	g_autofree char *below = g_path_get_dirname(g_strrstr(buffers_metadata, "/ust/"));

	return g_strconcat(folder, below, NULL);
}

GPtrArray *rt_traces_with_buffers(const char *folder, const struct rt_status *status)
{
	GPtrArray *traces = g_ptr_array_new_with_free_func(g_free);
	glob_t found = { 0 };

	find_buffers(status, "metadata", &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		g_ptr_array_add(traces, trace_of(folder, found.gl_pathv[i]));
	globfree(&found);
	return traces;
}

void rt_update_metadata(const char *folder, const struct rt_status *status)
{
	static off_t copied;
	glob_t found = { 0 };
	struct stat info;
	off_t size = 0;

	find_buffers(status, "metadata", &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		size += stat(found.gl_pathv[i], &info) ? 0 : info.st_size;
	for (size_t i = 0; size != copied && i < found.gl_pathc; i++) {
		g_autofree char *trace = trace_of(folder, found.gl_pathv[i]);

		save_metadata(found.gl_pathv[i], trace);
	}
	copied = size;
	globfree(&found);
}

bool rt_salvage(const char *folder, struct rt_status *status)
{
	glob_t found = { 0 };
	int error = 0;

	find_buffers(status, "metadata", &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		g_autofree char *trace = trace_of(folder, found.gl_pathv[i]);

		error = save_trace(found.gl_pathv[i], trace, status) ?: error;
	}
	globfree(&found);
	errno = error;
	return !error;
}
