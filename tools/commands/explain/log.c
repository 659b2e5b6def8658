/* Reads a job's log, groups its messages, and finds what they have in common. */
#include <string.h>

#include "tools/commands/explain/explain.h"
#include "tools/common/merge.h"
#include "tools/common/output.h"

#define LONGEST_LINE 8192 /* a longer one is read in pieces */
#define LINE_QUOTED 400
#define MOST_GROUPS 1000
#define MOST_NAMES 16384 /* in one group */
#define CQE_WORDS 16
#define DUMPS_AWAITED 64
#define FEWEST_IN_COMMON 2
#define FEWEST_TIMED_OUT 3

/* A CQE dump has four lines, and other ranks' lines can come between them. */
struct dump {
	struct rt_log_message message;
	char *line;
	uint64_t line_number;
	uint32_t words[CQE_WORDS];
	size_t count;
};

struct reader {
	struct rt_log *log;
	GHashTable *groups;
	GQueue dumps;
	GRegex *escapes, *words;
};

static GHashTable *new_tally(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void count(GHashTable *tally, const char *name, size_t times)
{
	size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(tally, name));

	if (*name && (before || g_hash_table_size(tally) < MOST_NAMES))
		g_hash_table_insert(tally, g_strdup(name), GSIZE_TO_POINTER(before + times));
}

static void free_group(void *data)
{
	struct rt_log_group *group = data;

	g_hash_table_unref(group->hosts);
	g_hash_table_unref(group->peers);
	g_hash_table_unref(group->devices);
	g_hash_table_unref(group->ranks);
	g_free(group->line);
	g_free(group);
}

static void add(struct reader *reader, const struct rt_log_message *message, const char *line,
		uint64_t number)
{
	struct rt_text key = rt_format(
		"%s %d %d %d %p %p %p %" PRId64, message->source, message->stage,
		message->reading.kind, message->reading.value, (const void *)message->reading.name,
		(const void *)message->causes, (const void *)message->note,
		reader->log->groups->len < MOST_GROUPS ? message->vendor : -1);
	struct rt_log_group *group = g_hash_table_lookup(reader->groups, key.text);

	if (!group) {
		g_autofree char *start = g_strndup(line, LINE_QUOTED);

		group = g_new(struct rt_log_group, 1);
		*group = (struct rt_log_group){ *message,    rt_safe_copy(g_strstrip(start)),
						number,	     0,
						new_tally(), new_tally(),
						new_tally(), new_tally() };
		g_hash_table_insert(reader->groups, g_strdup(key.text), group);
		g_ptr_array_add(reader->log->groups, group);
	}
	reader->log->known++;
	group->count++;
	count(group->hosts, message->host.text, 1);
	count(group->peers, message->peer.text[0] ? message->peer.text : message->remote_gid.text,
	      1);
	count(group->devices, message->device.text, 1);
	count(group->ranks, message->rank < 0 ? "" : rt_format("%" PRId64, message->rank).text, 1);
}

static void end_dump(struct reader *reader, struct dump *dump)
{
	if (dump->count < CQE_WORDS || !rt_read_cqe_dump(dump->words, &dump->message)) {
		dump->message.stage = RT_STAGE_AFTERMATH;
		dump->message.note =
			"The four lines of hexadecimal words after it have the status.";
	}
	add(reader, &dump->message, dump->line, dump->line_number);
	g_queue_remove(&reader->dumps, dump);
	g_free(dump->line);
	g_free(dump);
}

/* Of several dumps, the words belong to the one whose line begins most like theirs. */
static struct dump *dump_for(const struct reader *reader, const char *line, size_t prefix)
{
	struct dump *best = NULL;
	size_t best_length = 0;

	for (const GList *link = reader->dumps.head; link; link = link->next) {
		struct dump *dump = link->data;
		size_t length = 0;

		while (length < prefix && dump->line[length] == line[length])
			length++;
		if (!best || length > best_length) {
			best = dump;
			best_length = length;
		}
	}
	return best;
}

static bool take_dumped_words(struct reader *reader, const char *line)
{
	g_autoptr(GMatchInfo) info = NULL;
	struct dump *dump;
	int start, end;

	if (!reader->dumps.length || !g_regex_match(reader->words, line, 0, &info))
		return false;
	g_match_info_fetch_pos(info, 0, &start, &end);
	dump = dump_for(reader, line, start);
	for (char *at = (char *)line + start; at < line + end && dump->count < CQE_WORDS;)
		dump->words[dump->count++] = strtoul(at, &at, 16);
	if (dump->count == CQE_WORDS)
		end_dump(reader, dump);
	return true;
}

static void read_line(struct reader *reader, const char *raw)
{
	g_autofree char *plain = strchr(raw, '\033') ? g_regex_replace_literal(reader->escapes, raw,
									       -1, 0, "", 0, NULL)
						     : NULL;
	const char *line = plain ?: raw;
	struct rt_log_message message;
	struct dump *dump;

	if (!rt_read_message(line, &message)) {
		take_dumped_words(reader, line);
	} else if (!message.dump_follows) {
		add(reader, &message, line, reader->log->lines);
	} else {
		if (reader->dumps.length == DUMPS_AWAITED)
			end_dump(reader, reader->dumps.head->data);
		dump = g_new(struct dump, 1);
		*dump = (struct dump){ message, g_strdup(line), reader->log->lines, { 0 }, 0 };
		g_queue_push_tail(&reader->dumps, dump);
		/* Pasted as an argument, it is all one line. */
		take_dumped_words(reader, line);
	}
}

/*
 * Progress bars end their lines with a carriage return, a crash can leave zeros in a file, and text
 * that was copied from a web page has no-break spaces.
 */
static void read_lines(struct reader *reader, FILE *in)
{
	char line[LONGEST_LINE];
	size_t length = 0;
	int c;

	do {
		c = getc_unlocked(in);
		if (c == 0xa0 && length && line[length - 1] == '\xc2')
			line[length - 1] = ' ';
		else if (c && c != EOF && c != '\n' && c != '\r')
			line[length++] = (char)c;
		if (c != EOF && c != '\n' && c != '\r' && length < sizeof(line) - 1)
			continue;
		line[length] = '\0';
		reader->log->lines++;
		read_line(reader, line);
		reader->log->lines -= c != '\n' && !(c == EOF && length);
		length = 0;
	} while (c != EOF);
}

static int by_stage(const void *first, const void *second)
{
	const struct rt_log_group *a = *(void *const *)first, *b = *(void *const *)second;

	return RT_COMPARE(a->first.stage, b->first.stage)
		       ?: RT_COMPARE(a->line_number, b->line_number);
}

static const char *commonest(GHashTable *tally, size_t *times)
{
	const char *best = NULL;
	GHashTableIter names;
	void *name, *value;

	*times = 0;
	g_hash_table_iter_init(&names, tally);
	while (g_hash_table_iter_next(&names, &name, &value)) {
		if (GPOINTER_TO_SIZE(value) == *times)
			best = NULL;
		if (GPOINTER_TO_SIZE(value) > *times) {
			best = name;
			*times = GPOINTER_TO_SIZE(value);
		}
	}
	return best;
}

/* The name that two in three of the lines have. */
static const char *usual(const struct rt_log_group *group, GHashTable *tally)
{
	size_t times;
	const char *name = commonest(tally, &times);

	return times >= FEWEST_IN_COMMON && times * 3 >= group->count * 2 ? name : NULL;
}

/* When a host is cut off, the others name it as their peer, and it names each of them. */
static void find_common_ends(struct rt_log *log, const struct rt_log_group *group)
{
	size_t by_host, to_peer;
	const char *host = commonest(group->hosts, &by_host),
		   *peer = commonest(group->peers, &to_peer);
	bool is_star = host && peer && MIN(by_host, to_peer) >= FEWEST_IN_COMMON &&
		       by_host + to_peer == group->count && g_hash_table_size(group->hosts) > 2 &&
		       g_hash_table_size(group->peers) > 2;

	if (is_star || g_hash_table_size(group->hosts) > 1 || g_hash_table_size(group->ranks) > 1)
		log->common_peer = is_star ? peer : usual(group, group->peers);
	if (is_star || group->first.stage < RT_STAGE_SILENCE || g_hash_table_size(group->peers) > 1)
		log->common_host = is_star ? host : usual(group, group->hosts);
	if (g_hash_table_size(group->devices) == 1)
		log->common_device = usual(group, group->devices);
}

/* Ranks beyond the highest that spoke are not known to exist. */
static void find_silent_ranks(struct rt_log *log, const struct rt_log_group *group)
{
	guint spoke = g_hash_table_size(group->ranks), seen = 0;

	for (guint rank = 0; spoke >= FEWEST_TIMED_OUT && seen < spoke; rank++) {
		if (g_hash_table_contains(group->ranks, rt_format("%u", rank).text))
			seen++;
		else
			g_array_append_val(log->silent_ranks, rank);
		if (log->silent_ranks->len * FEWEST_TIMED_OUT > spoke) {
			g_array_set_size(log->silent_ranks, 0);
			return;
		}
	}
}

void rt_read_log(FILE *in, struct rt_log *log)
{
	g_autoptr(GHashTable) groups = new_tally();
	g_autoptr(GRegex) escapes =
		g_regex_new("\033\\[[0-9;?]*[A-Za-z]", G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
	g_autoptr(GRegex) words = g_regex_new("\\b[0-9a-f]{8}(?:\\s+[0-9a-f]{8}\\b){3,15}",
					      G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
	struct reader reader = { log, groups, G_QUEUE_INIT, escapes, words };
	const struct rt_log_group *first;

	*log = (struct rt_log){ .groups = g_ptr_array_new_with_free_func(free_group),
				.silent_ranks = g_array_new(FALSE, FALSE, sizeof(guint)) };
	read_lines(&reader, in);
	while (reader.dumps.head)
		end_dump(&reader, reader.dumps.head->data);
	g_ptr_array_sort(log->groups, by_stage);
	first = log->groups->len ? log->groups->pdata[0] : NULL;
	if (first && first->first.stage <= RT_STAGE_FLUSH)
		find_common_ends(log, first);
	else if (first && first->first.stage == RT_STAGE_TIMEOUT)
		find_silent_ranks(log, first);
}

void rt_release_log(struct rt_log *log)
{
	g_ptr_array_unref(log->groups);
	g_array_unref(log->silent_ranks);
}
