/*
 * Keeps a recording's set-up and error events within their limit, by deleting the oldest files. The
 * processes are asked for a state dump each time that a quarter of the limit has been written, so
 * that what remains still describes them.
 */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "tools/common/merge.h"
#include "tools/lttng/recording.h"

#define FASTEST_BYTES_PER_MS (RT_MIB / 8)
#define LEAST_LIMIT (RT_MIB / 2)
#define ROOM_FOR_A_DUMP (2 * RT_MIB) /* this much is used even of a disk that is nearly full */
/* Without this many new events, only the dumps themselves have made the recording grow. */
#define EVENTS_BETWEEN_DUMPS 64
#define FILLING_SHARE 16
#define LARGE_EVENT 1024
#define LONGEST_WITHOUT_A_LOOK (60 * RT_NS_PER_SECOND)

struct file {
	const char *path;
	uint64_t size;
	int64_t written_at;
	bool is_open; /* the last of its stream */
};

static int by_name(const void *first, const void *second)
{
	return strverscmp(((const struct file *)first)->path, ((const struct file *)second)->path);
}

static int by_age(const void *first, const void *second)
{
	return RT_COMPARE(((const struct file *)first)->written_at,
			  ((const struct file *)second)->written_at);
}

static char *index_of(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);

	return g_strdup_printf("%s/index/%s.idx", folder, strrchr(path, '/') + 1);
}

static void add_files(GArray *files, GStringChunk *names, const char *folder)
{
	g_autoptr(GDir) list = g_dir_open(folder, 0, NULL);
	const char *name;

	while (list && (name = g_dir_read_name(list))) {
		g_autofree char *path = g_build_filename(folder, name, NULL);
		struct stat info;

		/* Its index takes less than a part in 32. */
		if (g_str_has_prefix(name, RT_CONTROL_CHANNEL "_") && !lstat(path, &info))
			g_array_append_vals(files,
					    &(struct file){ g_string_chunk_insert(names, path),
							    info.st_size + info.st_size / 32,
							    info.st_mtim.tv_sec * RT_NS_PER_SECOND +
								    info.st_mtim.tv_nsec,
							    false },
					    1);
	}
}

/* Oldest first. The names are CHANNEL_CPU_NUMBER. */
static GArray *list_files(const struct rt_recording *recording, GStringChunk *names)
{
	GArray *files = g_array_new(FALSE, FALSE, sizeof(struct file));
	g_autoptr(GPtrArray) folders =
		rt_traces_with_buffers(recording->folder, &recording->status);

	for (guint i = 0; i < folders->len; i++)
		add_files(files, names, folders->pdata[i]);
	g_array_sort(files, by_name);
	for (guint i = 0; i < files->len; i++) {
		struct file *file = &g_array_index(files, struct file, i);
		size_t stem = strrchr(file->path, '_') + 1 - file->path;

		file->is_open = i + 1 == files->len || strncmp(file->path, file[1].path, stem) != 0;
	}
	g_array_sort(files, by_age);
	return files;
}

/* Each event ends with its `restated` byte and the run's id. */
static bool has_dump_to_keep(const char *path, uint64_t run)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
	char ending[1 + sizeof(run)] = { RT_RESTATED | RT_RESTATED_TO_KEEP };

	memcpy(ending + 1, &run, sizeof(run));
	return file && g_mapped_file_get_length(file) &&
	       memmem(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), ending,
		      sizeof(ending));
}

/*
 * A process that has ended can dump nothing more. So the files with its findings go last: those
 * from before the recording was filling, and those with the dump that it made after a finding.
 */
static void delete_oldest(struct rt_recording *recording, GArray *files, uint64_t total,
			  uint64_t limit)
{
	struct rt_bound *bound = &recording->bound;
	uint64_t spared = 0;

	for (guint i = 0; i < files->len; i++)
		if (g_hash_table_contains(bound->spared, g_array_index(files, struct file, i).path))
			spared += g_array_index(files, struct file, i).size;
	for (guint i = 0; i < files->len && total > limit; i++) {
		const struct file *file = &g_array_index(files, struct file, i);
		bool is_spared = g_hash_table_contains(bound->spared, file->path);
		g_autofree char *index = index_of(file->path);

		if (file->is_open)
			continue;
		if (!is_spared && has_dump_to_keep(file->path, recording->status.run)) {
			is_spared = g_hash_table_add(bound->spared, g_strdup(file->path));
			spared += file->size;
		}
		if (is_spared && spared <= limit / 2)
			continue;
		spared -= is_spared ? file->size : 0;
		g_hash_table_remove(bound->spared, file->path);
		unlink(index);
		unlink(file->path);
		total -= file->size;
		recording->status.deleted += file->size;
	}
}

static void give_orders(struct rt_recording *recording, GArray *files, uint64_t total,
			uint64_t limit)
{
	struct rt_mailbox *mailbox = recording->mailbox;
	struct rt_bound *bound = &recording->bound;
	uint64_t written = total + recording->status.deleted, events = RT_READ(mailbox->events);

	if (!mailbox->orders.filling && total > limit / FILLING_SHARE) {
		RT_WRITE(mailbox->orders.filling, 1);
		for (guint i = 0; i < files->len; i++)
			g_hash_table_add(bound->spared,
					 g_strdup(g_array_index(files, struct file, i).path));
	}
	if (written > limit / 2 && written >= bound->written_at_order + limit / 4 &&
	    events >= bound->events_at_order + EVENTS_BETWEEN_DUMPS) {
		RT_ADD(mailbox->orders.dumps, 1);
		bound->written_at_order = written;
		bound->events_at_order = events;
	}
}

/* The application keeps the last of the disk, also when it fills the rest itself. */
static uint64_t limit_for(const struct rt_recording *recording, uint64_t room, uint64_t total)
{
	room = MIN(room, recording->bound.limit + recording->reserve) + total;
	return MIN(MAX(room - MIN(room, recording->reserve), ROOM_FOR_A_DUMP),
		   MAX(recording->bound.limit, LEAST_LIMIT));
}

/* Asking for a file's size makes a network file system write it out, so that is done seldom. */
static bool is_far_from_limit(const struct rt_recording *recording, uint64_t limit)
{
	const struct rt_bound *bound = &recording->bound;
	uint64_t events = RT_READ(recording->mailbox->events) - bound->events_at_look;

	return bound->total + events * LARGE_EVENT < limit / FILLING_SHARE &&
	       rt_now() - bound->looked_at < LONGEST_WITHOUT_A_LOOK;
}

static void look_at_files(struct rt_recording *recording, uint64_t room)
{
	struct rt_bound *bound = &recording->bound;
	g_autoptr(GStringChunk) names = g_string_chunk_new(PATH_MAX);
	g_autoptr(GArray) files = list_files(recording, names);
	uint64_t deleted = recording->status.deleted, limit;

	bound->looked_at = rt_now();
	bound->events_at_look = RT_READ(recording->mailbox->events);
	bound->total = 0;
	for (guint i = 0; i < files->len; i++)
		bound->total += g_array_index(files, struct file, i).size;
	limit = limit_for(recording, room, bound->total);
	if (!bound->spared)
		bound->spared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	give_orders(recording, files, bound->total, limit);
	/* An eighth is left free for what is written until the next call. */
	delete_oldest(recording, files, bound->total, limit - limit / 8);
	if (recording->status.deleted != deleted) {
		recording->status.short_of_room |= limit < bound->limit;
		rt_status_write(recording->status_fd, &recording->status);
	}
}

int rt_keep_within_bound(struct rt_recording *recording)
{
	uint64_t room = rt_room_in(recording->folder);

	if (!is_far_from_limit(recording, limit_for(recording, room, recording->bound.total)))
		look_at_files(recording, room);
	return (int)CLAMP(limit_for(recording, room, recording->bound.total) / 8 /
				  FASTEST_BYTES_PER_MS,
			  5, 1000);
}
