/* What LTTng dropped or deleted, counted from the packets' headers. */
#include "tools/lttng/survey.h"

struct loss {
	uint64_t events, from, to; /* dropped for want of room, and when */
	uint64_t packets;	   /* missing between others */
	uint64_t rotated;	   /* missing before a stream's first */
};

static void count_between(struct loss *loss, const struct rt_packet *before,
			  const struct rt_packet *packet)
{
	/* If earlier packets are gone, the first one's count includes their losses, so skip it. */
	uint64_t earlier = before ? before->discarded : packet->number ? packet->discarded : 0;

	if (packet->discarded <= earlier)
		return;
	loss->from = MIN(loss->events ? loss->from : UINT64_MAX, (before ?: packet)->begin);
	loss->to = MAX(loss->to, MAX(packet->begin, packet->end));
	loss->events += packet->discarded - earlier;
}

static void count_stream(struct loss *loss, const struct rt_stream *stream, bool bounded)
{
	const struct rt_packet *before = NULL;

	for (guint i = 0; i < stream->files->len; i++) {
		const struct rt_stream_file *file = stream->files->pdata[i];

		for (guint j = 0; j < file->packets->len; j++) {
			const struct rt_packet *packet = RT_PACKET(file, j);

			count_between(loss, before, packet);
			if (!before && bounded)
				loss->rotated += packet->number;
			else if (before && !stream->damaged)
				loss->packets += packet->number - before->number - 1;
			before = packet;
		}
	}
}

static void list_loss(const struct rt_survey *survey, const struct loss *loss, const char *kind,
		      uint64_t start, rt_lines *gaps)
{
	const char *host = survey->metadata.host.text;

	if (loss->events)
		rt_add_line(gaps,
			    "host %s lost %s between %s and %s, because LTTng's buffers were full.",
			    host, rt_counted(loss->events, kind).text,
			    rt_seconds((int64_t)(loss->from - start)).text,
			    rt_seconds((int64_t)(loss->to - start)).text);
	if (loss->packets)
		rt_add_line(gaps, "%s lacks %s of %ss.", survey->folder,
			    rt_counted(loss->packets, "packet").text, kind);
	if (loss->rotated)
		rt_add_line(gaps, "host %s deleted its oldest %s of %ss, to keep to --max-size.",
			    host, rt_counted(loss->rotated, "packet").text, kind);
}

void rt_list_losses(const struct rt_survey *survey, rt_lines *gaps)
{
	const struct rt_metadata *metadata = &survey->metadata;
	struct loss control = { 0 }, traffic = { 0 };
	uint64_t start = UINT64_MAX;

	for (guint i = 0; i < survey->streams->len; i++) {
		const struct rt_stream *stream = RT_STREAM(survey, i);
		const struct rt_stream_file *file = stream->files->pdata[0];
		uint64_t channel = rt_channel_bit(RT_PACKET(file, 0));

		start = MIN(start, RT_PACKET(file, 0)->begin);
		if (metadata->control_channels & channel)
			count_stream(&control, stream, false);
		else if (metadata->traffic_channels & channel)
			count_stream(&traffic, stream, survey->status.max_size);
	}
	if (survey->status.deleted)
		control.packets = 0; /* the status has said so */
	list_loss(survey, &control, "event", start, gaps);
	list_loss(survey, &traffic, "traffic event", start, gaps);
}
