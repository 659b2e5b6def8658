/* What a trace's folder holds, and what it lacks, found without decoding an event. */
#ifndef RT_SURVEY_H
#define RT_SURVEY_H

#include "tools/trace/logbook.h"
#include "tools/trace/packets.h"

/* One CPU of one channel. LTTng's rotation, and a recovery, spread it over several files. */
struct rt_stream {
	GPtrArray *files; /* of struct rt_stream_file, in order, each with a packet */
	bool wanted;	  /* it can hold events that the reader asked for */
	bool damaged;	  /* the gaps say so */
};

struct rt_survey {
	char *folder;
	struct rt_metadata metadata;
	struct rt_logbook logbook; /* all zero for a trace from plain lttng */
	bool still_recording;
	GArray *streams;
	GPtrArray *files;
};

/* Returns NULL, or the reason why the trace cannot be read. Release the survey either way. */
char *rt_survey(const char *folder, bool with_traffic, struct rt_survey *survey, rt_lines *gaps);
void rt_survey_release(struct rt_survey *survey);

/* losses.c. What LTTng itself dropped. */
void rt_list_losses(const struct rt_survey *survey, rt_lines *gaps);

#define RT_STREAM(survey, i) (&g_array_index((survey)->streams, struct rt_stream, i))

static inline uint64_t rt_channel_bit(const struct rt_packet *packet)
{
	return (uint64_t)1 << MIN(packet->channel, RT_MAX_CHANNELS - 1);
}

#endif
