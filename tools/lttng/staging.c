/* The temporary folder through which Babeltrace sees a trace. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/common/temporary.h"
#include "tools/lttng/survey.h"

char *rt_staging_new(const struct rt_survey *survey)
{
	const char *const parents[] = { g_get_tmp_dir(), "/tmp", "/dev/shm", "/var/tmp" };
	g_autoptr(GString) metadata = rt_abridge_metadata(survey->metadata.text->str);

	for (size_t i = 0; i < G_N_ELEMENTS(parents); i++) {
		char *staging = rt_temporary_folder(parents[i]);

		if (staging && g_file_set_contents_full(rt_temporary_path(staging, "metadata"),
							metadata->str, (gssize)metadata->len,
							G_FILE_SET_CONTENTS_NONE, 0600, NULL))
			return staging;
		rt_temporary_remove(staging);
	}
	return NULL;
}

bool rt_stage_file(const char *staging, const struct rt_survey *survey, const char *name)
{
	g_autofree char *path = g_build_filename(survey->folder, name, NULL);
	g_autofree char *absolute = realpath(path, NULL);

	return absolute && !symlink(absolute, rt_temporary_path(staging, name));
}

static bool add_copy(const char *staging, const struct rt_survey *survey,
		     const struct rt_stream_file *file, guint first)
{
	g_autofree char *path = g_build_filename(survey->folder, file->name, NULL);
	const char *copy = rt_temporary_path(staging, file->name);
	int from = open(path, O_RDONLY | O_CLOEXEC), error;
	int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool copied = from >= 0 && to >= 0;

	for (guint i = first; copied && i < file->packets->len; i++)
		copied = rt_copy_packet(from, RT_PACKET(file, i), to);
	error = errno;
	if (from >= 0)
		close(from);
	if (to >= 0)
		close(to);
	if (!copied)
		unlink(copy);
	errno = error;
	return copied;
}

static bool is_whole(const struct rt_stream_file *file)
{
	for (guint i = 0; i < file->packets->len; i++)
		if (RT_PACKET(file, i)->cut)
			return false;
	return !file->damaged;
}

bool rt_stage_stream(const char *staging, const struct rt_survey *survey,
		     const struct rt_stream *stream, uint64_t first_packet)
{
	for (guint i = 0; i < stream->files->len; i++) {
		const struct rt_stream_file *file = stream->files->pdata[i];

		if (first_packet >= file->packets->len) {
			first_packet -= file->packets->len;
			continue;
		}
		if (first_packet || !is_whole(file) || survey->still_recording
			    ? !add_copy(staging, survey, file, first_packet)
			    : !rt_stage_file(staging, survey, file->name))
			return false;
		first_packet = 0;
	}
	return true;
}
