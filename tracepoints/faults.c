#include "tracepoints/faults.h"

#include <stdlib.h>
#include <string.h>

#include "tracepoints/event_table.h"

#define SPACES " \t\r\n"
#define LARGEST_NUMBER 1000000000000ULL
#define LARGEST_ERRNO 4095
#define LONGEST_DELAY (3600 * RT_NS_PER_SECOND)

bool rt_fault_applies(enum rt_event_type named, enum rt_event_type call)
{
	static const enum rt_event_type older[RT_EV_COUNT] = {
		[RT_EV_ibv_reg_mr_iova2] = RT_EV_ibv_reg_mr,
		[RT_EV_ibv_create_cq_ex] = RT_EV_ibv_create_cq,
		[RT_EV_ibv_create_qp_ex] = RT_EV_ibv_create_qp,
		[RT_EV_ibv_create_srq_ex] = RT_EV_ibv_create_srq,
		[RT_EV_ibv_wr_complete] = RT_EV_ibv_post_send,
		[RT_EV_ibv_start_poll] = RT_EV_ibv_poll_cq,
	};

	return named == call || named == older[call];
}

static bool cannot_fail(enum rt_event_type call)
{
	switch (call) {
	case RT_EV_ibv_free_device_list:
	case RT_EV_ibv_ack_async_event:
	case RT_EV_ibv_unimport_pd:
	case RT_EV_ibv_unimport_mr:
	case RT_EV_ibv_unimport_dm:
	case RT_EV_ibv_free_buf:
	case RT_EV_ibv_qp_to_qp_ex:
	case RT_EV_ibv_query_qp_data_in_order:
	case RT_EV_rdma_destroy_event_channel:
	case RT_EV_rdma_free_devices:
	case RT_EV_rdma_destroy_ep:
	case RT_EV_rdma_destroy_qp:
	case RT_EV_rdma_destroy_srq:
	case RT_EV_rdma_freeaddrinfo:
		return true;
	default:
		return false;
	}
}

/* Returns what follows the number, or NULL if there is none. */
static const char *read_number(const char *text, uint64_t *number)
{
	const char *at = text;

	for (*number = 0; *at >= '0' && *at <= '9' && *number < LARGEST_NUMBER; at++)
		*number = *number * 10 + (*at - '0');
	return at == text ? NULL : at;
}

static bool read_constant(const char *text, const struct rt_constant *names, const char *prefix,
			  uint64_t largest, int *value)
{
	uint64_t number;
	const char *end = read_number(text, &number);

	if (end && !*end && number <= largest)
		*value = (int)number;
	else if (!rt_constant_value(names, text, value))
		rt_constant_value(names, rt_format("%s%s", prefix, text).text, value);
	return *value > 0;
}

static bool read_time(const char *text, int64_t *ns)
{
	static const struct rt_constant units[] = {
		{ "us", 1000 }, { "ms", RT_NS_PER_MS }, { "s", RT_NS_PER_SECOND }, { 0 }
	};
	uint64_t whole, fraction = 0;
	const char *end = read_number(text, &whole), *point = end;
	double scale = 1;
	int unit;

	if (end && *end == '.')
		end = read_number(end + 1, &fraction);
	if (!end || !rt_constant_value(units, end, &unit))
		return false;
	while (++point < end)
		scale /= 10;
	scale = ((double)whole + (double)fraction * scale) * unit;
	*ns = scale <= (double)LONGEST_DELAY ? (int64_t)scale : 0;
	return *ns;
}

static bool read_occurrences(const char *text, struct rt_fault *fault)
{
	const char *end = read_number(text, &fault->first);

	fault->step = end && *end == '+';
	if (fault->step && *++end)
		end = read_number(end, &fault->step);
	else if (end && !*end)
		return fault->first;
	return end && !*end && fault->first && fault->step;
}

/* Returns what was expected in its place, or NULL if it is sound. */
static const char *read_setting(const char *name, const char *value, struct rt_fault *fault)
{
	bool of_completion = fault->call == RT_EV_completion_error;
	uint64_t rank = 0;
	const char *end;

	if (!strcasecmp(name, "when"))
		return read_occurrences(value, fault) ? NULL : "when=N, N+ or N+STEP, from 1 on";
	if (!strcasecmp(name, "rank")) {
		end = read_number(value, &rank);
		fault->rank = (int)(rank % INT32_MAX);
		return end && !*end && rank < INT32_MAX ? NULL : "rank=NUMBER";
	}
	if (of_completion && strcasecmp(name, "status") != 0)
		return "status=, when= or rank=";
	if (of_completion)
		return read_constant(value, rt_wc_status_names, "IBV_WC_", IBV_WC_GENERAL_ERR,
				     &fault->error)
			       ? NULL
			       : "an error status, such as status=RETRY_EXC_ERR or status=12";
	if (!strcasecmp(name, "delay"))
		return read_time(value, &fault->delay_ns)
			       ? NULL
			       : "a time of up to an hour, such as delay=200us, 10ms or 1.5s";
	if (strcasecmp(name, "error") != 0)
		return "error=, delay=, when= or rank=";
	if (cannot_fail(fault->call))
		return "a call that can fail";
	return read_constant(value, rt_error_names, "", LARGEST_ERRNO, &fault->error)
		       ? NULL
		       : "an errno, such as error=ENOMEM or error=12";
}

/* The text up to the next of these characters, without the spaces around it. */
static struct rt_text take_word(const char **at, const char *ends)
{
	const char *start = *at + strspn(*at, SPACES);
	int length = (int)strcspn(start, ends);

	*at = start + length;
	while (length && strchr(SPACES, start[length - 1]))
		length--;
	return rt_format("%.*s", length, start);
}

static bool refuse(struct rt_text *mistake, const char *text, const char *part, const char *wanted)
{
	*mistake = rt_format("in \"%.100s\", \"%.60s\" should be %s", text, part, wanted);
	return false;
}

static bool parse_fault(const char *text, struct rt_fault *fault, struct rt_text *mistake)
{
	const char *at = text;
	struct rt_text name = take_word(&at, ":");

	*fault = (struct rt_fault){
		.call = rt_event_named(name.text), .first = 1, .step = 1, .rank = -1
	};
	memcpy(fault->text, text, strnlen(text, sizeof(fault->text) - 1));
	if (!strcmp(name.text, "completion"))
		fault->call = RT_EV_completion_error;
	else if (!rt_event_is_return(fault->call) || !strncmp(name.text, "devx_", strlen("devx_")))
		return refuse(mistake, text, name.text,
			      "\"completion\", or a traced call such as ibv_reg_mr");
	while (*at++ == ':') {
		struct rt_text setting = take_word(&at, ":"), key;
		const char *value = setting.text, *wanted;

		key = take_word(&value, "=");
		value += *value == '=';
		wanted = read_setting(key.text, value + strspn(value, SPACES), fault);
		if (wanted)
			return refuse(mistake, text, setting.text, wanted);
	}
	return fault->error || fault->delay_ns ||
	       refuse(mistake, text, name.text,
		      fault->call == RT_EV_completion_error
			      ? "followed by :status=STATUS"
			      : "followed by :error=ERRNO or :delay=TIME");
}

bool rt_parse_faults(const char *text, rt_faults *faults, struct rt_text *mistake)
{
	struct rt_fault fault;

	*mistake = rt_format("there is not enough memory");
	while (*(text += strspn(text, "," SPACES))) {
		if (!parse_fault(take_word(&text, ",\n").text, &fault, mistake) ||
		    !RT_APPEND(*faults, fault)) {
			faults->count = 0;
			return false;
		}
	}
	return true;
}
