/* What a trace's folder holds, and what it lacks, found without decoding an event. */
#pragma once

#include "tools/lttng/packets.h"
#include "tools/lttng/status.h"

/* One CPU of one channel. LTTng's rotation, and a recovery, spread it over several files. */
struct rt_stream {
	GPtrArray *files; /* of struct rt_stream_file, in order, each with a packet */
	bool wanted;	  /* it can hold events that the reader asked for */
	bool damaged;	  /* and the damage is already listed in the gaps */
};

struct rt_survey {
	char *folder;
	struct rt_metadata metadata;
	GArray *signs_of_life;
	struct rt_status status; /* all zero for a trace from plain lttng */
	bool still_recording;
	GArray *streams;
	GPtrArray *files;
};

/* Returns NULL, or the reason why the trace cannot be read. Release the survey either way. */
char *rt_survey(const char *folder, bool with_traffic, struct rt_survey *survey, rt_lines *gaps);
void rt_survey_release(struct rt_survey *survey);

/* The stream with this channel and instance, or NULL. */
struct rt_stream *rt_find_stream(const struct rt_survey *survey, uint64_t channel,
				 uint64_t instance);

/* losses.c. What LTTng itself dropped. */
void rt_list_losses(const struct rt_survey *survey, rt_lines *gaps);

/*
 * staging.c. Babeltrace reads a whole folder or nothing, so it is given a temporary folder with
 * only the sound packets of the wanted streams: links to whole files, and repaired copies of the
 * others. These return NULL or false with errno.
 */
char *rt_staging_new(const struct rt_survey *survey);
bool rt_stage_stream(const char *staging, const struct rt_survey *survey,
		     const struct rt_stream *stream, uint64_t first_packet);
/* Links a file without checking it. */
bool rt_stage_file(const char *staging, const struct rt_survey *survey, const char *name);

#define RT_STREAM(survey, i) (&g_array_index((survey)->streams, struct rt_stream, i))

static inline uint64_t rt_channel_bit(const struct rt_packet *packet)
{
	return (uint64_t)1 << MIN(packet->channel, RT_MAX_CHANNELS - 1);
}
