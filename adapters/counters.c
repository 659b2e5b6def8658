#include "adapters/counters.h"

#include <string.h>

#define LOSS RT_COUNTER_LOSS
#define RNR RT_COUNTER_RNR
#define CONGESTION RT_COUNTER_CONGESTION
#define LINK RT_COUNTER_LINK
#define TRAFFIC RT_COUNTER_TRAFFIC

// clang-format off
static const struct rt_counter_meaning known[] = {
	/* InfiniBand's own */
	{ "port_xmit_discards", LOSS, 0 }, { "port_rcv_errors", LOSS, 0 },
	{ "port_rcv_constraint_errors", LOSS, 0 }, { "port_xmit_wait", CONGESTION, RT_USE_CREDIT_TICKS },
	{ "symbol_error", LINK, 0 }, { "link_error_recovery", LINK, 0 }, { "link_downed", LINK, 0 },
	{ "local_link_integrity_errors", LINK, 0 }, { "excessive_buffer_overrun_errors", LINK, 0 },
	{ "port_xmit_packets", TRAFFIC, RT_USE_PACKETS_SENT }, { "port_xmit_data", TRAFFIC, RT_USE_WORDS_SENT },
	/* mlx5 */
	{ "local_ack_timeout_err", LOSS, RT_USE_TIMEOUTS }, { "packet_seq_err", LOSS, RT_USE_GAPS },
	{ "implied_nak_seq_err", LOSS, RT_USE_GAPS }, { "roce_adp_retrans", LOSS, RT_USE_GAPS },
	{ "req_transport_retries_exceeded", LOSS, 0 }, { "roce_slow_restart", LOSS, 0 },
	{ "out_of_sequence", LOSS, 0 }, { "duplicate_request", LOSS, 0 },
	{ "out_of_buffer", RNR, 0 }, { "rnr_nak_retry_err", RNR, RT_USE_RNR_WAITS },
	{ "req_rnr_retries_exceeded", RNR, 0 },
	{ "np_ecn_marked_roce_packets", CONGESTION, 0 }, { "np_cnp_sent", CONGESTION, 0 },
	{ "rp_cnp_handled", CONGESTION, RT_USE_SLOWDOWNS }, { "rp_cnp_ignored", CONGESTION, 0 },
	{ "rx_icrc_encapsulated", LINK, 0 },
	/* mlx5's interface, through ethtool */
	{ "rx_pause_ctrl_phy", CONGESTION, 0 }, { "tx_pause_ctrl_phy", CONGESTION, 0 },
	{ "rx_prio#_pause", CONGESTION, 0 }, { "tx_prio#_pause", CONGESTION, 0 },
	{ "rx_prio#_pause_duration", CONGESTION, RT_USE_PAUSED_US }, { "tx_prio#_pause_duration", CONGESTION, 0 },
	{ "rx_global_pause_duration", CONGESTION, RT_USE_PAUSED_US }, { "tx_global_pause_duration", CONGESTION, 0 },
	{ "tx_pause_storm_error_events", CONGESTION, 0 }, { "rx_discards_phy", LOSS, 0 },
	{ "rx_crc_errors_phy", LINK, 0 }, { "rx_symbol_err_phy", LINK, 0 }, { "link_down_events_phy", LINK, 0 },
	/* EFA */
	{ "rx_drops", LOSS, 0 }, { "retrans_pkts", LOSS, RT_USE_GAPS }, { "retrans_timeout_events", LOSS, 0 },
	{ "unresponsive_remote_events", LOSS, 0 }, { "rdma_read_wr_err", LOSS, 0 }, { "rdma_write_wr_err", LOSS, 0 },
	{ "impaired_remote_conn_events", CONGESTION, 0 }, { "tx_pkts", TRAFFIC, RT_USE_PACKETS_SENT },
	/* bnxt_re */
	{ "to_retransmits", LOSS, RT_USE_TIMEOUTS }, { "seq_err_naks_rcvd", LOSS, RT_USE_GAPS },
	{ "max_retry_exceeded", LOSS, 0 }, { "oos_drop_count", LOSS, 0 }, { "tx_roce_discards", LOSS, 0 },
	{ "missing_resp", LOSS, 0 }, { "dup_req", LOSS, 0 }, { "rnr_naks_rcvd", RNR, RT_USE_RNR_WAITS },
	{ "tx_cnp_pkts", CONGESTION, 0 }, { "rx_cnp_pkts", CONGESTION, RT_USE_SLOWDOWNS },
	{ "rx_ecn_marked_pkts", CONGESTION, 0 }, { "res_tx_pci_err", LINK, 0 }, { "res_rx_pci_err", LINK, 0 },
	/* irdma */
	{ "ip#InDiscards", LOSS, 0 }, { "ip#OutNoRoutes", LOSS, 0 }, { "tcpRetransSegs", LOSS, RT_USE_GAPS },
	{ "tcpInProtoErrors", LOSS, 0 }, { "cnpSent", CONGESTION, 0 }, { "cnpHandled", CONGESTION, RT_USE_SLOWDOWNS },
	{ "cnpIgnored", CONGESTION, 0 }, { "RxECNMrkd", CONGESTION, 0 }, { "rxVlanErrors", LINK, 0 },
	{ "ip#OutPkts", TRAFFIC, RT_USE_PACKETS_SENT },
	/* rxe */
	{ "completer_retry_err", LOSS, RT_USE_RETRIES }, { "retry_exceeded_err", LOSS, 0 },
	{ "rcvd_seq_err", LOSS, RT_USE_GAPS }, { "out_of_seq_request", LOSS, 0 }, { "send_err", LOSS, 0 },
	{ "rcvd_rnr_err", RNR, RT_USE_RNR_WAITS }, { "send_rnr_err", RNR, 0 }, { "retry_rnr_exceeded_err", RNR, 0 },
	{ "sent_pkts", TRAFFIC, RT_USE_PACKETS_SENT },
};
// clang-format on

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool matches(const char *pattern, const char *name)
{
	while (*pattern && (*pattern == *name || (*pattern == '#' && is_digit(*name))))
		pattern++, name++;
	return !*pattern && !*name;
}

const struct rt_counter_meaning *rt_counter_meaning(const char *name)
{
	static const struct rt_counter_meaning unknown;

	for (size_t i = 0; i < RT_COUNT(known); i++)
		if (matches(known[i].name, name))
			return &known[i];
	return &unknown;
}

/* Other drivers' counters of trouble are known only by their names. */
bool rt_counter_matters(const char *name)
{
	static const char *const words[] = { "_err",	"Error", "iscard", "drop", "etr", "out_of",
					     "timeout", "dup",	 "rnr",	   "nak",  "icrc" };

	for (size_t i = 0; i < RT_COUNT(words); i++)
		if (strstr(name, words[i]))
			return true;
	return rt_counter_meaning(name)->name;
}

bool rt_next_counter(const char **text, struct rt_name *name, uint64_t *value)
{
	const char *at = *text ? *text + strspn(*text, " ") : "";
	size_t length = strcspn(at, "= ");

	if (at[length] != '=')
		return false;
	*name = (struct rt_name){ "" };
	memcpy(name->text, at, length < sizeof(name->text) ? length : sizeof(name->text) - 1);
	for (*value = 0, at += length + 1; is_digit(*at); at++)
		*value = *value * 10 + (*at - '0');
	*text = at;
	return true;
}

uint64_t rt_counter_in(const char *text, const char *name)
{
	struct rt_name each;
	uint64_t value;

	while (rt_next_counter(&text, &each, &value))
		if (!strcmp(each.text, name))
			return value;
	return 0;
}
