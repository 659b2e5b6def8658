/* Reads one line of a log by the table in messages.def. */
#include <string.h>

#include "adapters/mlx5_queues.h"
#include "diagnosis/engine/words.h"
#include "tools/commands/explain/explain.h"
#include "tracepoints/event_table.h"

#define KEY_LENGTH 4
#define FILTER_BITS 16

static const struct format {
	const char *source, *keyword, *pattern, *facts;
} formats[] = {
#define MESSAGE(...) { __VA_ARGS__ },
#include "tools/commands/explain/messages.def"
};

/* How launchers and libraries say who is speaking. */
static const char *const speakers[] = {
	"(?:^|\\s|\\]:?)(?<host>[A-Za-z][\\w.-]*):\\d+:\\d+ \\[\\d+\\]", /* NCCL */
	"\\[(?<host>[A-Za-z][\\w.-]*):\\d+ *[]:]",			 /* UCX and Open MPI */
	"\\[(?<host>[A-Za-z][\\w.-]*)\\]\\[\\[",
	"\\[(?:rank ?|Rank )(?<rank>\\d+)\\]| Rank (?<rank>\\d+)\\]", /* PyTorch */
	"^\\s*(?<rank>\\d+): |\\[\\d+,(?<rank>\\d+)\\]<std", /* srun --label, mpirun --tag-output */
};

struct compiled {
	GRegex *regex;
	GHashTable *facts;
};

struct match {
	GMatchInfo *info;
	GHashTable *facts;
};

static GRegex *compile(const char *pattern)
{
	g_autoptr(GError) error = NULL;
	GRegex *regex =
		g_regex_new(pattern, G_REGEX_OPTIMIZE | G_REGEX_DUPNAMES | G_REGEX_RAW, 0, &error);

	if (!regex)
		g_error("%s", error->message);
	return regex;
}

static const struct compiled *compiled_for(size_t row)
{
	static struct compiled all[G_N_ELEMENTS(formats)];

	if (!all[row].regex)
		all[row] = (struct compiled){ compile(formats[row].pattern),
					      g_uri_parse_params(formats[row].facts, -1, ";",
								 G_URI_PARAMS_NONE, NULL) };
	return &all[row];
}

static struct rt_name text_in(const struct match *match, const char *name)
{
	g_autofree char *text = g_match_info_fetch_named(match->info, name);

	return rt_name_of(text && *text	 ? text
			  : match->facts ? g_hash_table_lookup(match->facts, name)
					 : NULL);
}

static int64_t number_in(const struct match *match, const char *name)
{
	struct rt_name decimal = text_in(match, name),
		       hex = text_in(match, rt_format("%s_x", name).text);
	guint64 number;

	return g_ascii_string_to_unsigned(hex.text[0] ? hex.text : decimal.text,
					  hex.text[0] ? 16 : 10, 0, UINT32_MAX, &number, NULL)
		       ? (int64_t)number
		       : -1;
}

/* Returns false if the line has such a field, and its value is not one that exists. */
static bool take(struct rt_log_message *message, enum rt_reading_kind kind, const char *text)
{
	int value = *text ? rt_value_named(kind, text) : 0;

	if (*text && value >= 0) {
		message->has_reading = true;
		message->reading.kind = kind;
		message->reading.value = value;
	}
	return value >= 0;
}

static const char *known_call(const char *name)
{
	enum rt_event_type type = rt_event_named(name + (*name == '_'));

	return type ? rt_event_name(type) : NULL;
}

static bool find_reading(const struct match *match, struct rt_log_message *message)
{
	struct rt_name call = text_in(match, "call"), cm_status = text_in(match, "cm_status");
	int64_t syndrome = number_in(match, "syndrome");

	if (call.text[0] && !known_call(call.text) && !message->causes)
		return false;
	if (call.text[0]) {
		message->has_reading = true;
		message->reading =
			(struct rt_reading){ RT_READING_ERRNO, 0, known_call(call.text) };
	}
	if (syndrome >= 0)
		return take(message, RT_READING_STATUS,
			    rt_format("%d", rt_mlx5_status_of(syndrome)).text);
	if (!take(message, RT_READING_STATUS, text_in(match, "status").text) ||
	    !take(message, RT_READING_ERRNO, text_in(match, "errno").text) ||
	    !take(message, RT_READING_ASYNC_EVENT, text_in(match, "async").text) ||
	    !take(message, RT_READING_CM_EVENT, text_in(match, "cm_event").text))
		return false;
	if (message->reading.kind == RT_READING_CM_EVENT &&
	    message->reading.value == RDMA_CM_EVENT_REJECTED)
		take(message, RT_READING_REJECT, cm_status.text);
	return message->reading.kind != RT_READING_STATUS ||
	       message->reading.value != IBV_WC_SUCCESS;
}

static enum rt_stage stage_of_event(int event)
{
	if (event == IBV_EVENT_DEVICE_FATAL || event == IBV_EVENT_PORT_ERR)
		return RT_STAGE_DEVICE;
	return strstr(RT_NAME_OF(async_event, event), "_ERR") ||
			       strstr(RT_NAME_OF(async_event, event), "_FATAL")
		       ? RT_STAGE_OWN
		       : RT_STAGE_REMARK;
}

static enum rt_stage stage_of(const struct rt_log_message *message, const char *named)
{
	const struct rt_reading *reading = &message->reading;
	const struct rt_vendor_code *code = rt_vendor_code_in(message);

	for (int stage = 0; stage < RT_STAGES; stage++)
		if (!strcmp(named, rt_stage_texts[stage].key))
			return stage;
	if (code->is_routine)
		return RT_STAGE_REMARK;
	if (reading->kind == RT_READING_ASYNC_EVENT)
		return stage_of_event(reading->value);
	if (reading->kind == RT_READING_STATUS && reading->value == IBV_WC_WR_FLUSH_ERR)
		return RT_STAGE_FLUSH;
	return code->no_answer || (reading->kind == RT_READING_STATUS &&
				   reading->value == IBV_WC_RETRY_EXC_ERR)
		       ? RT_STAGE_SILENCE
		       : RT_STAGE_OWN;
}

static void find_speaker(const char *line, struct rt_log_message *message)
{
	static GRegex *regexes[G_N_ELEMENTS(speakers)];

	for (size_t i = 0; i < G_N_ELEMENTS(speakers); i++) {
		g_autoptr(GMatchInfo) info = NULL;

		regexes[i] = regexes[i] ?: compile(speakers[i]);
		if ((strstr(speakers[i], "<host>") ? message->host.text[0] : message->rank >= 0) ||
		    !g_regex_match(regexes[i], line, 0, &info))
			continue;
		if (strstr(speakers[i], "<host>"))
			message->host = text_in(&(struct match){ info, NULL }, "host");
		else
			message->rank = number_in(&(struct match){ info, NULL }, "rank");
	}
}

/* Libraries try calls that they can do without, and log the failures at a low level. */
static bool is_logged_in_passing(const char *line)
{
	return strstr(line, "NCCL INFO") || strstr(line, "UCX  DEBUG") ||
	       strstr(line, "UCX  DIAG") || strstr(line, "<info>");
}

static bool read_as(size_t row, const char *line, struct rt_log_message *message)
{
	const struct compiled *compiled = compiled_for(row);
	g_autoptr(GMatchInfo) info = NULL;
	bool matches = g_regex_match(compiled->regex, line, 0, &info);
	const struct match match = { info, compiled->facts };
	struct rt_name garbage;

	if (!matches)
		return false;
	garbage = text_in(&match, "garbage");
	*message = (struct rt_log_message){
		.source = formats[row].source,
		.causes = g_hash_table_lookup(match.facts, "causes"),
		.note = g_hash_table_lookup(match.facts, "note"),
		.garbage = garbage.text[0] ? g_intern_string(g_strstrip(garbage.text)) : NULL,
		.dump_follows = g_hash_table_contains(match.facts, "dump"),
#define NUMBER(name) .name = number_in(&match, #name)
#define TEXT(name) .name = text_in(&match, #name)
		NUMBER(vendor),
		NUMBER(port),
		NUMBER(qp),
		NUMBER(rank),
		TEXT(family),
		TEXT(device),
		TEXT(host),
		TEXT(peer),
		TEXT(local_gid),
		TEXT(remote_gid),
		TEXT(operation)
	};
	if (!find_reading(&match, message))
		return false;
	find_speaker(line, message);
	message->stage = stage_of(message, text_in(&match, "stage").text);
	if (message->reading.kind == RT_READING_ERRNO && is_logged_in_passing(line))
		message->stage = RT_STAGE_REMARK;
	return true;
}

static uint32_t key_at(const char *text)
{
	uint32_t key;

	memcpy(&key, text, KEY_LENGTH);
	return key * 0x9e3779b1 >> (32 - FILTER_BITS);
}

/* Most lines of a log are about something else, and one pass over them shows that. */
static void find_rows_to_try(const char *line, bool *wanted)
{
	static GSList *rows[1 << FILTER_BITS];
	static bool ready;
	size_t length = strlen(line);

	for (size_t row = 0; !ready && row < G_N_ELEMENTS(formats); row++) {
		GSList **list = &rows[key_at(formats[row].keyword)];

		*list = g_slist_prepend(*list, GSIZE_TO_POINTER(row));
	}
	ready = true;
	for (size_t at = 0; at + KEY_LENGTH <= length; at++)
		for (const GSList *row = rows[key_at(line + at)]; row; row = row->next)
			wanted[GPOINTER_TO_SIZE(row->data)] |= g_str_has_prefix(
				line + at, formats[GPOINTER_TO_SIZE(row->data)].keyword);
}

bool rt_read_message(const char *line, struct rt_log_message *message)
{
	bool wanted[G_N_ELEMENTS(formats)] = { false };

	find_rows_to_try(line, wanted);
	for (size_t row = 0; row < G_N_ELEMENTS(formats); row++)
		if (wanted[row] && read_as(row, line, message))
			return true;
	return false;
}

bool rt_read_cqe_dump(const uint32_t *words, struct rt_log_message *message)
{
	_Alignas(RT_MLX5_CQE_SIZE) uint32_t entry[RT_MLX5_CQE_SIZE / sizeof(uint32_t)];
	struct rt_mlx5_cqe cqe;

	for (size_t i = 0; i < G_N_ELEMENTS(entry); i++)
		entry[i] = GUINT32_TO_BE(words[i]);
	cqe = rt_mlx5_read_cqe(entry);
	if (cqe.status == IBV_WC_SUCCESS)
		return false;
	message->has_reading = true;
	message->reading = (struct rt_reading){ RT_READING_STATUS, cqe.status, NULL };
	message->vendor = cqe.vendor_err;
	message->qp = cqe.qp_num;
	message->operation = rt_name_of(
		rt_operation(cqe.kind == RT_CQE_SEND ? rt_mlx5_opcode_in(entry) : RT_WR_RECV));
	message->stage = stage_of(message, "");
	return true;
}
