#include "ctf.h"

#include "bench.h"

#define MAGIC 0xc1fc1fc1
#define PACKET_SIZE ((size_t)128 * 1024)
#define PAGE 4096
#define EXTENDED_HEADER 65535

struct __attribute__((packed)) packet_header {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t channel;
	uint64_t instance, first_time, last_time, content_bits, packet_bits, number, discarded;
	uint32_t cpu;
};

struct member {
	size_t size; /* 0 for a string */
	const struct rt_field *field;
};

static struct {
	uint32_t id;
	GArray *members;
} classes[RT_EV_COUNT];
static char *text;
static uint8_t uuid[16];

static const struct rt_field *field_of(enum rt_event_type type, const char *name)
{
	const struct rt_field *lists[] = { rt_header_fields, rt_payload_fields(type) };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		for (const struct rt_field *field = lists[i]; field->name; field++)
			if (!strcmp(field->name, name))
				return field;
	return NULL;
}

static uint64_t number_after(const char *line, const char *label)
{
	return strtoul(strstr(line, label) + strlen(label), NULL, 10);
}

/* A sequence's line ends in "];". Its length has no field, so it is written as 0, with no items. */
static void learn_event(char **lines)
{
	enum rt_event_type type;
	char name[64];
	size_t size = 0;

	if (sscanf(lines[1], " name = \"" RT_PROVIDER ":%63[^\"]", name) != 1)
		return;
	type = rt_event_named(name);
	MUST(type && !number_after(lines[3], "stream_id = "));
	classes[type].id = number_after(lines[2], "id = ");
	classes[type].members = g_array_new(FALSE, FALSE, sizeof(struct member));
	for (; *lines && strcmp(*lines, "};") != 0; lines++) {
		const char *last_word = strrchr(*lines, ' ');

		if (strstr(*lines, "{ size = ")) {
			MUST(number_after(*lines, "align = ") == 8);
			size = number_after(*lines, "size = ") / 8;
		} else if (strstr(*lines, "\tstring ")) {
			size = 0;
		}
		if (last_word && sscanf(last_word, " _%63[^;]", name) == 1)
			g_array_append_vals(classes[type].members,
					    &(struct member){ size, field_of(type, name) }, 1);
	}
}

void ctf_learn(const char *metadata)
{
	g_auto(GStrv) lines = NULL;
	const char *at;

	MUST(g_file_get_contents(metadata, &text, NULL, NULL) && (at = strstr(text, "uuid = \"")));
	at += strlen("uuid = \"");
	for (size_t i = 0; i < sizeof(uuid); i++, at += 2) {
		at += *at == '-';
		uuid[i] = g_ascii_xdigit_value(at[0]) << 4 | g_ascii_xdigit_value(at[1]);
	}
	lines = g_strsplit(text, "\n", 0);
	for (char **line = lines; *line; line++)
		if (!strcmp(*line, "event {"))
			learn_event(line);
}

void ctf_write_metadata(const char *folder, const char *host)
{
	g_autofree char *path = g_build_filename(folder, "metadata", NULL);
	const char *name = strstr(text, "hostname = ");
	FILE *file = fopen(path, "w");

	MUST(file && name);
	fprintf(file, "%.*shostname = \"%s\"%s", (int)(name - text), text, host, strchr(name, ';'));
	MUST(!fclose(file));
}

struct ctf_stream ctf_open(const char *folder, unsigned int cpu)
{
	g_autofree char *path = g_strdup_printf("%s/control_%u", folder, cpu);
	struct ctf_stream stream = { .file = fopen(path, "w"),
				     .packet = g_string_new(NULL),
				     .cpu = cpu };

	MUST(stream.file);
	return stream;
}

static void flush(struct ctf_stream *stream)
{
	static const char padding[PAGE];
	size_t content = sizeof(struct packet_header) + stream->packet->len,
	       spare = -content % PAGE;
	struct packet_header header = { .magic = MAGIC,
					.instance = stream->cpu,
					.first_time = stream->first_time,
					.last_time = stream->last_time,
					.content_bits = content * 8,
					.packet_bits = (content + spare) * 8,
					.number = stream->packets++,
					.cpu = stream->cpu };

	memcpy(header.uuid, uuid, sizeof(uuid));
	fwrite(&header, sizeof(header), 1, stream->file);
	fwrite(stream->packet->str, 1, stream->packet->len, stream->file);
	fwrite(padding, 1, spare, stream->file);
	g_string_truncate(stream->packet, 0);
}

static void put(GString *packet, uint64_t value, size_t size)
{
	g_string_append_len(packet, (const char *)&value, (gssize)size);
}

static void put_member(GString *packet, const struct member *member, const struct rt_event *event)
{
	static const char zeros[sizeof(uint64_t)];
	const char *value = member->field ? (const char *)event + member->field->offset : zeros;

	if (member->field && member->field->kind == RT_FIELD_STRING)
		value = *(const char *const *)value ?: "";
	g_string_append_len(packet, value, (gssize)(member->size ?: strlen(value) + 1));
}

void ctf_write(struct ctf_stream *stream, const struct rt_event *event)
{
	const GArray *members = classes[event->type].members;
	GString *packet = stream->packet;

	if (!packet->len)
		stream->first_time = stream->last_time = event->time;
	MUST(members && event->time >= stream->last_time);
	if (event->time - stream->last_time < UINT32_MAX) {
		put(packet, classes[event->type].id, sizeof(uint16_t));
		put(packet, event->time, sizeof(uint32_t));
	} else {
		put(packet, EXTENDED_HEADER, sizeof(uint16_t));
		put(packet, classes[event->type].id, sizeof(uint32_t));
		put(packet, event->time, sizeof(uint64_t));
	}
	stream->last_time = event->time;
	for (guint i = 0; i < members->len; i++)
		put_member(packet, &g_array_index(members, struct member, i), event);
	if (packet->len > PACKET_SIZE - PAGE)
		flush(stream);
}

void ctf_close(struct ctf_stream *stream)
{
	if (stream->packet->len)
		flush(stream);
	MUST(!ferror(stream->file) && !fclose(stream->file));
	g_string_free(stream->packet, TRUE);
}
