#include "tools/lttng/metadata.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_METADATA_MIB 16
#define MAX_ARRAY_LENGTH 65536 /* Babeltrace allocates every element of a fixed array at once */
#define LENGTH_BITS 16
#define MAX_WIDE_SEQUENCES 4096
#define LOOK_BACK 16384
#define PACKET_MAGIC 0x75d11d57
#define SIGNATURE "/* CTF 1.8"
#define CTF_2_SEPARATOR '\x1e'
#define FIRST_EVENT "\nevent {\n"
#define INTEGER_FIELD "\tinteger {"
#define DECLARATION_END "\n};\n"

struct __attribute__((packed)) packet_header {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum, content_bits, packet_bits;
	uint8_t schemes[3], major, minor;
};

static char *read_whole(const char *path, GString **text)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	char *problem = NULL;
	ssize_t size = 0;

	if (fd < 0 || fstat(fd, &status)) {
		problem = g_strdup_printf("its metadata cannot be opened: %s", strerror(errno));
	} else if (status.st_size > MAX_METADATA_MIB << 20) {
		problem = g_strdup_printf("its metadata is above the limit of %d MiB",
					  MAX_METADATA_MIB);
	} else {
		*text = g_string_sized_new(status.st_size);
		size = read(fd, (*text)->str, status.st_size);
		if (size < 0)
			problem =
				g_strdup_printf("its metadata cannot be read: %s", strerror(errno));
		g_string_set_size(*text, MAX(size, 0));
	}
	if (fd >= 0)
		close(fd);
	return problem;
}

static bool is_in_packets(const GString *text)
{
	uint32_t magic = 0;

	memcpy(&magic, text->str, MIN(text->len, sizeof(magic)));
	return magic == PACKET_MAGIC || magic == GUINT32_SWAP_LE_BE(PACKET_MAGIC);
}

/* Replaces packets by their text. Returns false if the last is incomplete or invalid. */
static bool unpack(GString *text)
{
	struct packet_header header;
	size_t from = 0, to = 0;

	while (from + sizeof(header) <= text->len) {
		size_t content, size;
		bool swap;

		memcpy(&header, text->str + from, sizeof(header));
		swap = header.magic == GUINT32_SWAP_LE_BE(PACKET_MAGIC);
		content =
			(swap ? GUINT32_SWAP_LE_BE(header.content_bits) : header.content_bits) / 8;
		size = (swap ? GUINT32_SWAP_LE_BE(header.packet_bits) : header.packet_bits) / 8;
		if ((!swap && header.magic != PACKET_MAGIC) || content < sizeof(header) ||
		    size < content)
			break;
		content = MIN(content, text->len - from) - sizeof(header);
		memmove(text->str + to, text->str + from + sizeof(header), content);
		to += content;
		from += size;
	}
	from -= text->len;
	g_string_truncate(text, to);
	return !from;
}

static void keep_whole_declarations(struct rt_metadata *metadata)
{
	GString *text = metadata->text;
	size_t length = strlen(text->str), end = length;

	while (end >= strlen(DECLARATION_END) &&
	       !g_str_has_prefix(text->str + end - strlen(DECLARATION_END), DECLARATION_END))
		end--;
	if (length < text->len || end + strspn(text->str + end, "\n") < length) {
		metadata->cut = true;
		g_string_truncate(text, end);
	}
}

static struct rt_name quoted_after(const char *text, const char *key, const char *ends)
{
	const char *value = strstr(text, key);
	struct rt_name name = rt_name_of(value ? value + strlen(key) : "");

	name.text[strcspn(name.text, ends)] = '\0';
	return name;
}

/* LTTng 2.13 does not escape the host's name, and a quote in it would make the text unreadable. */
static void take_host_name(struct rt_metadata *metadata)
{
	static const char key[] = "\thostname = \"";
	char *name = strstr(metadata->text->str, key);
	const char *end = name ? strstr(name += strlen(key), "\";\n") : NULL;

	if (!end)
		return;
	metadata->host = rt_name_of(rt_format("%.*s", (int)(end - name), name).text);
	for (; name < end; name++) {
		if (*name != '"' && *name != '\\' && *name != '\n')
			continue;
		*name = '_';
		metadata->repaired = true;
	}
}

/* LTTng 2.13 names its types, and later versions spell them out. */
static void find_packet_layout(struct rt_metadata *metadata)
{
	const char *text = metadata->text->str;

	if (strstr(text, "\nstruct packet_context {")) {
		metadata->lttng = true;
		metadata->narrow =
			!strstr(text,
				"size = 64; align = 8; signed = false; } := unsigned long;") &&
			!strstr(text, "size = 64; align = 64; signed = false; } := unsigned long;");
	} else {
		metadata->lttng = strstr(
			text,
			"} timestamp_end;\n\t\tinteger { size = 64; align = 8; } content_size;");
		metadata->narrow = strstr(text, "size = 32; align = 8; } events_discarded;");
	}
}

static void find_uuid(struct rt_metadata *metadata)
{
	struct rt_name uuid = quoted_after(metadata->text->str, "uuid = \"", "\"");
	size_t digits = 0;

	for (const char *c = uuid.text; *c && digits < 2 * sizeof(metadata->uuid); c++) {
		if (!g_ascii_isxdigit(*c))
			continue;
		metadata->uuid[digits / 2] |= g_ascii_xdigit_value(*c) << (digits % 2 ? 0 : 4);
		digits++;
	}
}

static void find_channels(struct rt_metadata *metadata)
{
	static const char event_key[] = "\nevent {\n\tname = \"", stream_key[] = "\tstream_id = ";
	const char *event = metadata->text->str, *stream;

	while ((event = strstr(event, event_key)) && (stream = strstr(event, stream_key))) {
		unsigned long id = strtoul(stream + strlen(stream_key), NULL, 10);
		uint64_t channel = (uint64_t)1 << MIN(id, RT_MAX_CHANNELS - 1);
		struct rt_name prefix = quoted_after(event, event_key, ":\"");

		if (!strcmp(prefix.text, RT_PROVIDER))
			metadata->control_channels |= channel;
		else if (!strcmp(prefix.text, RT_TRAFFIC_PROVIDER))
			metadata->traffic_channels |= channel;
		else if (!metadata->other_lttng_provider.text[0])
			metadata->other_lttng_provider = prefix;
		event = stream;
	}
}

static bool has_absurd_array(const char *text)
{
	uint64_t elements = 1;

	for (const char *at = text; (at = strchr(at, '[')); at++) {
		uint64_t length = strtoull(at + 1, NULL, 0);

		elements = (at[-1] == ']' ? elements : 1) * CLAMP(length, 1, MAX_ARRAY_LENGTH + 1);
		if (elements > MAX_ARRAY_LENGTH)
			return true;
	}
	return false;
}

/* Searches backwards. g_strrstr_len would be slow, as it first measures the text. */
static const char *last_in(const char *from, const char *end, const char *needle)
{
	size_t length = strlen(needle);

	for (; (size_t)(end - from) >= length; end--)
		if (!memcmp(end - length, needle, length))
			return end - length;
	return NULL;
}

/* The declaration of the integer that a sequence at this place names, or NULL. */
static const char *length_field(const char *text, const char *sequence, const char *name)
{
	g_autofree char *ending = g_strdup_printf("} %s;", name);
	const char *from = sequence - MIN(sequence - text, LOOK_BACK);
	const char *end = last_in(from, sequence, ending);

	return end ? last_in(from, end, "{ size = ") : NULL;
}

/*
 * Babeltrace allocates as many elements as a sequence's length says, and garbage can say billions.
 * Our own lengths have 8 bits. For another LTTng provider's events, the metadata is rewritten so
 * that only the low 16 bits count as the length.
 */
static bool bound_sequences(struct rt_metadata *metadata)
{
	GString *text = metadata->text;
	bool low_bits_first = strstr(text->str, "byte_order = le;");
	size_t wide = 0;

	for (const char *at = text->str; (at = strchr(at, '[')); at++) {
		const char *start = at + 1 + strspn(at + 1, " "), *field;
		g_autofree char *name = NULL;
		g_autofree char *rest = NULL;
		size_t offset = at - text->str;
		unsigned long bits;
		char *digits;

		if (!g_ascii_isalpha(*start) && *start != '_')
			continue;
		name = g_strndup(start, strcspn(start, " ]["));
		field = length_field(text->str, at, name);
		digits = field ? text->str + (field - text->str) + strlen("{ size = ") : NULL;
		bits = digits ? strtoul(digits, NULL, 10) : 0;
		if (bits && bits <= LENGTH_BITS)
			continue;
		if ((bits != 32 && bits != 64) || !g_str_has_suffix(name, "_length") ||
		    ++wide > MAX_WIDE_SEQUENCES)
			return false;
		if (!low_bits_first)
			continue;
		digits[0] = '0' + LENGTH_BITS / 10;
		digits[1] = '0' + LENGTH_BITS % 10;
		rest = g_strdup_printf(" integer { size = %lu; align = 8; } %s_rest;",
				       bits - LENGTH_BITS, name);
		g_string_insert(text, strchr(strchr(digits, '}'), ';') + 1 - text->str, rest);
		at = text->str + offset + strlen(rest);
	}
	return true;
}

char *rt_metadata_load(const char *path, struct rt_metadata *metadata)
{
	char *problem;

	*metadata = (struct rt_metadata){ 0 };
	problem = read_whole(path, &metadata->text);
	if (problem)
		return problem;
	if (!metadata->text->len)
		return g_strdup("its metadata is empty");
	if (is_in_packets(metadata->text)) {
		metadata->cut = !unpack(metadata->text);
		if (metadata->text->len < strlen(SIGNATURE))
			return g_strdup("its metadata is cut short");
	}
	if (metadata->text->str[0] == CTF_2_SEPARATOR)
		return g_strdup("it is in CTF 2, which rdmatrace cannot read. Give `lttng create` "
				"the option --trace-format=ctf-1.8");
	if (!g_str_has_prefix(metadata->text->str, SIGNATURE))
		return g_strdup("its metadata is not that of a CTF 1.8 trace");
	keep_whole_declarations(metadata);
	take_host_name(metadata);
	if (has_absurd_array(metadata->text->str))
		return g_strdup_printf("it declares an array above the limit of %d elements",
				       MAX_ARRAY_LENGTH);
	if (!bound_sequences(metadata))
		return g_strdup_printf("a sequence in it can have a length of more than %d",
				       MAX_ARRAY_LENGTH - 1);
	find_packet_layout(metadata);
	find_uuid(metadata);
	find_channels(metadata);
	if (metadata->cut && !metadata->control_channels && !metadata->traffic_channels)
		return g_strdup("its metadata is cut short");
	return NULL;
}

void rt_metadata_release(struct rt_metadata *metadata)
{
	if (metadata->text)
		g_string_free(metadata->text, TRUE);
	metadata->text = NULL;
}

GString *rt_abridge_metadata(const char *text)
{
	g_autoptr(GHashTable) names =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GString) events = g_string_new(NULL);
	const char *rest = strstr(text, FIRST_EVENT) ?: text + strlen(text), *integer, *end;
	GString *abridged = g_string_new_len(text, rest - text);

	while ((integer = strstr(rest, INTEGER_FIELD)) && (end = strchr(++integer, '}'))) {
		g_autofree char *type = g_strndup(integer, end + 1 - integer);
		char *name = g_hash_table_lookup(names, type);

		g_string_append_len(events, rest, integer - rest);
		rest = end + 1;
		/* One that maps to a clock must come after that clock. */
		if (!name && !strstr(type, "map")) {
			name = g_strdup_printf("rdmatrace_%u", g_hash_table_size(names));
			g_string_append_printf(abridged, "\ntypealias %s := %s;", type, name);
			g_hash_table_insert(names, g_steal_pointer(&type), name);
		}
		g_string_append(events, name ?: type);
	}
	g_string_append(abridged, events->str);
	return g_string_append(abridged, rest);
}
