/* Finds statuses, errors, events and ids in what a person types, such as `wc 12`. */
#include <string.h>

#include "tools/commands/explain/explain.h"
#include "tracepoints/event_table.h"

#define LARGEST_ERRNO 133
#define LINKING_WORDS " is was with failed returned error err code status "
/* In a longer text, "status" and "event" can be anybody's. */
#define TYPED_WORDS 4
#define RDMA_WORDS "\\b(wc|cqe?|completion|rdma\\w*|ibv\\w*|verbs|qp|cma?|infiniband|roce)\\b"

static const struct family {
	enum rt_reading_kind kind;
	const struct rt_constant *names;
	const char *prefix; /* which a name may leave out */
	const char *labels; /* the words that mark a number as one of these */
} families[] = {
	{ RT_READING_STATUS, rt_wc_status_names, "ibv_wc_",
	  " wc status completion cqe ibv_wc_status " },
	{ RT_READING_ERRNO, rt_error_names, "", " errno " },
	{ RT_READING_REJECT, rt_reject_reason_names, "ib_cm_rej_",
	  " reject rejected rej reason rdma_cm_event_rejected " },
	{ RT_READING_CM_EVENT, rt_cm_event_names, "rdma_cm_event_", " cm cma event " },
	{ RT_READING_ASYNC_EVENT, rt_async_event_names, "ibv_event_", " async event " },
};

struct query {
	char *spaced; /* the words, with a space before and after each */
	GStrv words;
	const char *call;
	GArray *readings;
};

static char *spaced_words(const char *text)
{
	GString *spaced = g_string_new(" ");

	for (const char *c = text; *c; c++) {
		/* An address, a time or file.c:12 stays one word, so no piece of it is a number. */
		bool in_word = spaced->str[spaced->len - 1] != ' ';
		bool joins = in_word &&
			     (strchr(".-", *c)
				      ? g_ascii_isalnum(c[1])
				      : strchr(":/<%", *c) && g_ascii_isxdigit(c[1]) &&
						strpbrk(strrchr(spaced->str, ' '), ".:0123456789"));

		if (g_ascii_isalnum(*c) || *c == '_' || joins)
			g_string_append_c(spaced, g_ascii_tolower(*c));
		else if (spaced->str[spaced->len - 1] != ' ')
			g_string_append_c(spaced, ' ');
	}
	if (spaced->str[spaced->len - 1] != ' ')
		g_string_append_c(spaced, ' ');
	return g_string_free(spaced, FALSE);
}

static bool says(const struct query *query, const char *phrase)
{
	g_autofree char *wanted = spaced_words(phrase);

	return strstr(query->spaced, wanted);
}

static void add(struct query *query, enum rt_reading_kind kind, int value, const char *name)
{
	struct rt_reading reading = { kind, value, kind == RT_READING_ERRNO ? query->call : name };

	for (guint i = 0; i < query->readings->len; i++) {
		const struct rt_reading *known =
			&g_array_index(query->readings, struct rt_reading, i);

		if (known->kind == kind && known->value == value)
			return;
	}
	g_array_append_val(query->readings, reading);
}

static void find_names(struct query *query, const struct family *family)
{
	for (const struct rt_constant *constant = family->names; constant->name; constant++) {
		const char *name = constant->name, *tail = name + strlen(family->prefix);

		if (g_ascii_islower(*name))
			continue;
		/* Inside a sentence, a short tail such as "timeout" is only a word. */
		if (says(query, name) ||
		    ((strchr(tail, '_') || g_strv_length(query->words) == 1) && says(query, tail)))
			add(query, family->kind, constant->value, NULL);
	}
}

static void find_phrases(struct query *query)
{
	for (int status = 1; rt_status_phrase(status); status++)
		if (says(query, rt_status_phrase(status)))
			add(query, RT_READING_STATUS, status, NULL);
	for (int event = 0; rt_event_phrase(event); event++)
		if (says(query, rt_event_phrase(event)))
			add(query, RT_READING_ASYNC_EVENT, event, NULL);
	for (int error = 1; error <= LARGEST_ERRNO; error++)
		if (says(query, strerror(error)) &&
		    !(error == ENODEV && says(query, strerror(ENXIO))))
			add(query, RT_READING_ERRNO, error, NULL);
}

static bool is_number(const char *word, int *value)
{
	bool hex = g_str_has_prefix(word, "0x");
	guint64 number = 0;
	bool valid = g_ascii_string_to_unsigned(hex ? word + 2 : word, hex ? 16 : 10, 0, G_MAXINT,
						&number, NULL);

	*value = (int)number;
	return valid;
}

static bool exists(const struct family *family, int value)
{
	if (family->kind == RT_READING_ERRNO)
		return value && value <= LARGEST_ERRNO;
	return rt_constant_name(family->names, value) &&
	       (value || family->kind != RT_READING_REJECT);
}

/* A number that comes straight after one of the family's labels, or after "LABEL is" or the like.
 */
static bool labelled_number(const struct query *query, const struct family *family, int *value)
{
	bool labelled = false;

	for (char **word = query->words; *word; word++) {
		g_autofree char *spaced = g_strconcat(" ", *word, " ", NULL);

		if (labelled && is_number(*word, value))
			return true;
		labelled = strstr(family->labels, spaced) ||
			   (labelled && strstr(LINKING_WORDS, spaced)) ||
			   (family->kind == RT_READING_ERRNO && query->call &&
			    !strcmp(*word, query->call));
	}
	return false;
}

static const struct family *family_of(enum rt_reading_kind kind)
{
	const struct family *family = families;

	while (family->kind != kind)
		family++;
	return family;
}

static void find_numbers(struct query *query)
{
	bool bare = g_strv_length(query->words) == 1, named = query->readings->len;
	int value;

	/* The status of REJECTED is a reject reason, or an errno if no reason has its value. */
	if (labelled_number(query, family_of(RT_READING_REJECT), &value)) {
		if (exists(family_of(RT_READING_REJECT), value))
			g_array_set_size(query->readings, 0);
		add(query,
		    exists(family_of(RT_READING_REJECT), value) ? RT_READING_REJECT
								: RT_READING_ERRNO,
		    value, NULL);
		return;
	}
	for (size_t i = 0; !named && i < G_N_ELEMENTS(families); i++)
		if ((!query->call || strstr(query->call, "poll") ||
		     families[i].kind == RT_READING_ERRNO) &&
		    (bare ? is_number(query->words[0], &value)
			  : labelled_number(query, &families[i], &value)) &&
		    exists(&families[i], value))
			add(query, families[i].kind, value, NULL);
}

static void find_loose_number(struct query *query)
{
	int value;

	for (char **word = query->words;
	     *word && !query->readings->len && g_strv_length(query->words) == 2; word++)
		for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
			if (word > query->words && g_str_has_prefix(word[-1], "err") &&
			    is_number(*word, &value) && exists(&families[i], value))
				add(query, families[i].kind, value, NULL);
}

static const char *phrase_of(enum rt_reading_kind kind, int value)
{
	if (kind == RT_READING_STATUS)
		return rt_status_phrase(value);
	if (kind == RT_READING_ASYNC_EVENT)
		return rt_event_phrase(value);
	return kind == RT_READING_ERRNO && value ? strerror(value) : NULL;
}

int rt_value_named(enum rt_reading_kind kind, const char *text)
{
	const struct family *family = family_of(kind);
	size_t longest = 0;
	int value, found = -1;

	if (is_number(text, &value) || rt_constant_value(family->names, text, &value) ||
	    rt_constant_value(family->names, rt_format("%s%s", family->prefix, text).text, &value))
		return exists(family, value) ? value : -1;
	/* Other words can follow it, and one phrase can be the start of another. */
	for (value = 0; value <= LARGEST_ERRNO; value++) {
		const char *phrase = phrase_of(kind, value) ?: "";
		size_t length = strlen(phrase);

		if (length > longest && !g_ascii_strncasecmp(text, phrase, length) &&
		    !g_ascii_isalpha(text[length])) {
			longest = length;
			found = value;
		}
	}
	return found;
}

static bool is_one_phrase(const char *text)
{
	return rt_value_named(RT_READING_ERRNO, text) > 0 ||
	       rt_value_named(RT_READING_ASYNC_EVENT, text) >= 0;
}

GArray *rt_readings_of(const char *text)
{
	static const char *const words[] = { "hang", "silent", "crash", "slow" };
	g_autofree char *spaced = spaced_words(text), *trimmed = g_strstrip(g_strdup(spaced));
	g_auto(GStrv) split = g_strsplit(trimmed, " ", 0);
	struct query query = { spaced, split, NULL,
			       g_array_new(FALSE, FALSE, sizeof(struct rt_reading)) };

	for (int id = 0; id < RT_CAUSE_COUNT; id++)
		if (says(&query, rt_causes[id].id))
			add(&query, RT_READING_CAUSE, id, NULL);
	if (query.readings->len)
		return query.readings;

	if (g_strv_length(split) > TYPED_WORDS && !g_regex_match_simple(RDMA_WORDS, spaced, 0, 0) &&
	    !is_one_phrase(trimmed))
		return query.readings;
	for (int type = RT_EV_NONE + 1; type < RT_EV_COUNT; type++)
		if (rt_event_is_return(type) && says(&query, rt_event_name(type)))
			query.call = rt_event_name(type);
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		find_names(&query, &families[i]);
	find_phrases(&query);
	find_numbers(&query);
	find_loose_number(&query);
	if (!query.readings->len && query.call)
		add(&query, RT_READING_ERRNO, 0, NULL);
	for (size_t i = 0; !query.readings->len && i < G_N_ELEMENTS(words); i++)
		if (says(&query, words[i]))
			add(&query, RT_READING_WORD, 0, words[i]);
	return query.readings;
}
