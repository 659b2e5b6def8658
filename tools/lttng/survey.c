#include "tools/lttng/survey.h"

#include <string.h>
#include <sys/stat.h>

#include "tools/common/merge.h"
#include "tools/lttng/mailbox.h"

#define MAX_FILES 65536
#define SKIPPED_FILES_NAMED 3
#define TRAFFIC_FILES "traffic_"
#define LEVELS_BELOW_STATUS 4 /* ust/uid/0/64-bit */

static void free_file(void *data)
{
	struct rt_stream_file *file = data;

	g_array_unref(file->packets);
	g_free(file->name);
	g_free(file);
}

static void read_status(struct rt_survey *survey, rt_lines *gaps)
{
	g_autofree char *folder = g_strdup(survey->folder);

	for (int i = 0; i < LEVELS_BELOW_STATUS; i++) {
		char *parent = g_path_get_dirname(folder);

		g_free(folder);
		folder = parent;
	}
	if (!rt_status_read(folder, &survey->status))
		return;
	survey->still_recording = rt_status_list_gaps(folder, &survey->status, gaps);
	survey->signs_of_life = rt_read_signs_of_life(folder);
}

/* Returns false for a file that does not belong to this trace. */
static bool add_file(struct rt_survey *survey, const char *name, bool with_traffic, rt_lines *gaps)
{
	g_autofree char *path = g_build_filename(survey->folder, name, NULL);
	bool unread = !with_traffic && survey->status.run && g_str_has_prefix(name, TRAFFIC_FILES);
	struct rt_stream_file *file;
	struct stat info;

	if (stat(path, &info))
		return false;
	if (!S_ISREG(info.st_mode) || !info.st_size)
		return S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
	file = g_new0(struct rt_stream_file, 1);
	file->name = g_strdup(name);
	file->size = info.st_size;
	file->packets = g_array_new(FALSE, FALSE, sizeof(struct rt_packet));
	g_ptr_array_add(survey->files, file);
	if (!survey->metadata.lttng || (unread && rt_index_packets(survey->folder, file)))
		return true;
	if (!rt_scan_packets(survey->folder, &survey->metadata, file))
		rt_add_line(gaps, "%s was skipped: %s.", path, strerror(errno));
	else if (!file->packets->len)
		return false;
	return true;
}

static char *list_files(struct rt_survey *survey, bool with_traffic, rt_lines *gaps)
{
	g_autoptr(GDir) list = g_dir_open(survey->folder, 0, NULL);
	struct rt_text skipped_names = { "" };
	const char *name;
	size_t count = 0, skipped = 0;

	if (!list)
		return g_strdup(strerror(errno));
	while ((name = g_dir_read_name(list))) {
		if (++count > MAX_FILES)
			return g_strdup_printf("it is above the limit of %d files", MAX_FILES);
		if (name[0] == '.' || !strcmp(name, "metadata") ||
		    add_file(survey, name, with_traffic, gaps))
			continue;
		if (skipped++ < SKIPPED_FILES_NAMED)
			rt_extend(&skipped_names, "%s%s", skipped > 1 ? ", " : "", name);
	}
	if (skipped)
		rt_add_line(gaps, "skipped %s in %s with no packet of that trace: %s%s.",
			    rt_counted(skipped, "file").text, survey->folder, skipped_names.text,
			    skipped > SKIPPED_FILES_NAMED ? " and others" : "");
	return NULL;
}

/* Among copies of one file, the longest comes first. */
static int by_stream_and_time(const void *first, const void *second)
{
	const struct rt_stream_file *a = *(void *const *)first, *b = *(void *const *)second;

	if (!a->packets->len || !b->packets->len)
		return RT_COMPARE(a->packets->len, b->packets->len);
	return RT_COMPARE(RT_PACKET(a, 0)->channel, RT_PACKET(b, 0)->channel)
		       ?: RT_COMPARE(RT_PACKET(a, 0)->instance, RT_PACKET(b, 0)->instance)
			       ?: RT_COMPARE(RT_PACKET(a, 0)->number, RT_PACKET(b, 0)->number)
				       ?: RT_COMPARE(b->size, a->size)
					       ?: strcmp(a->name, b->name);
}

static const struct rt_packet *last_packet(const struct rt_stream *stream)
{
	const struct rt_stream_file *file = stream->files->pdata[stream->files->len - 1];

	return RT_PACKET(file, file->packets->len - 1);
}

static void list_damage(const struct rt_survey *survey, struct rt_stream *stream,
			const struct rt_stream_file *file, rt_lines *gaps)
{
	bool cut = RT_PACKET(file, file->packets->len - 1)->cut;

	/* A file that is being written can end anywhere. */
	if (survey->still_recording && cut)
		stream->damaged = true;
	if (stream->damaged || (!cut && !file->damaged))
		return;
	stream->damaged = true;
	if (cut)
		rt_add_line(gaps, "%s/%s is cut short, so what followed byte %" PRIu64 " is lost.",
			    survey->folder, file->name, file->size);
	if (file->damaged)
		rt_add_line(gaps, "skipped %s of %s/%s, which is damaged there.",
			    rt_counted(file->damaged, "byte").text, survey->folder, file->name);
}

static void group_files(struct rt_survey *survey, uint64_t wanted_channels, rt_lines *gaps)
{
	struct rt_stream *stream = NULL;

	g_ptr_array_sort(survey->files, by_stream_and_time);
	for (guint i = 0; i < survey->files->len; i++) {
		struct rt_stream_file *file = survey->files->pdata[i];
		const struct rt_packet *first, *last = stream ? last_packet(stream) : NULL;

		if (!file->packets->len)
			continue;
		first = RT_PACKET(file, 0);
		if (!last || first->channel != last->channel || first->instance != last->instance) {
			g_array_set_size(survey->streams, survey->streams->len + 1);
			stream = RT_STREAM(survey, survey->streams->len - 1);
			stream->files = g_ptr_array_new();
		} else if (first->number <= last->number || first->begin < last->begin ||
			   first->discarded < last->discarded) {
			rt_add_line(gaps, "skipped %s/%s, which repeats another file.",
				    survey->folder, file->name);
			continue;
		}
		g_ptr_array_add(stream->files, file);
		if (wanted_channels & rt_channel_bit(first))
			for (guint j = 0; j < file->packets->len; j++)
				stream->wanted |= !RT_PACKET(file, j)->empty;
		list_damage(survey, stream, file, gaps);
	}
}

char *rt_survey(const char *folder, bool with_traffic, struct rt_survey *survey, rt_lines *gaps)
{
	g_autofree char *path = g_build_filename(folder, "metadata", NULL);
	const struct rt_metadata *metadata = &survey->metadata;
	char *problem;

	*survey = (struct rt_survey){
		.folder = g_strdup(folder),
		.streams = g_array_new(FALSE, TRUE, sizeof(struct rt_stream)),
		.files = g_ptr_array_new_with_free_func(free_file),
	};
	read_status(survey, gaps);
	problem = rt_metadata_load(path, &survey->metadata);
	if (problem)
		return problem;
	if (!metadata->control_channels && !metadata->traffic_channels) {
		rt_add_line(gaps, "skipped the trace in %s, which has no rdmatrace events.",
			    folder);
		return NULL;
	}
	if (metadata->other_lttng_provider.text[0])
		rt_add_line(gaps, "skipped the events of other providers in %s, such as %s.",
			    folder, metadata->other_lttng_provider.text);
	if (metadata->cut && !survey->still_recording)
		rt_add_line(gaps,
			    "the metadata in %s is cut short, so some events may be unreadable.",
			    folder);
	problem = list_files(survey, with_traffic, gaps);
	if (problem)
		return problem;
	group_files(survey,
		    metadata->control_channels | (with_traffic ? metadata->traffic_channels : 0),
		    gaps);
	rt_list_losses(survey, gaps);
	return NULL;
}

struct rt_stream *rt_find_stream(const struct rt_survey *survey, uint64_t channel,
				 uint64_t instance)
{
	for (guint i = 0; i < survey->streams->len; i++) {
		const struct rt_stream_file *file = RT_STREAM(survey, i)->files->pdata[0];

		if (RT_PACKET(file, 0)->channel == channel &&
		    RT_PACKET(file, 0)->instance == instance)
			return RT_STREAM(survey, i);
	}
	return NULL;
}

void rt_survey_release(struct rt_survey *survey)
{
	for (guint i = 0; i < survey->streams->len; i++)
		g_ptr_array_unref(RT_STREAM(survey, i)->files);
	g_array_unref(survey->streams);
	g_clear_pointer(&survey->signs_of_life, g_array_unref);
	g_ptr_array_unref(survey->files);
	rt_metadata_release(&survey->metadata);
	g_free(survey->folder);
}
