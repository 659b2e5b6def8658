/* Statuses, reject reasons and events, in plain words. */
#include "tools/commands/explain/explain.h"

static const struct {
	const char *phrase, *meaning;
} statuses[] = {
	{ "success", "The request completed. On UC and UD that means only that it was sent." },
	{ "local length error",
	  "A message is longer than the port allows, or than the receive that it arrived in." },
	{ "local QP operation error",
	  "The request is malformed or does not suit the QP. Soft-RoCE also gives it for a receive "
	  "that is too small or has a bad key." },
	{ "local EE context operation error",
	  "It belongs to Reliable Datagram, which no current device has." },
	{ "local protection error",
	  "A local buffer is not inside a memory region that allows the access." },
	{ "Work Request Flushed Error",
	  "The QP was in the error state, so the request was not carried out. The first completion "
	  "with another status has the reason; on Soft-RoCE a bad local key gives only this." },
	{ "memory management operation error",
	  "Binding or invalidating a memory window failed: check the region's IBV_ACCESS_MW_BIND, "
	  "range and PD." },
	{ "bad response error", "The peer answered with a packet that does not fit the request; "
				"check that the two QPs point only at each other." },
	{ "local access error",
	  "An incoming RDMA write with immediate data broke this side's memory protection." },
	{ "remote invalid request error",
	  "The peer's QP refused the request itself, whatever its keys." },
	{ "remote access error", "The peer's memory region does not allow this access." },
	{ "remote operation error",
	  "The peer could not carry out the request; its own completion has the reason." },
	{ "transport retry counter exceeded",
	  "The peer never acknowledged the request. The fault is usually the peer's, or in how the "
	  "QPs were connected, and seldom in this request." },
	{ "RNR retry counter exceeded", "The peer kept answering that it had no receive posted." },
	{ "local RDD violation error",
	  "It belongs to Reliable Datagram, which no current device has." },
	{ "remote invalid RD request",
	  "It belongs to Reliable Datagram, which no current device has." },
	{ "aborted error", "The peer aborted the operation." },
	{ "invalid EE context number",
	  "It belongs to Reliable Datagram, which no current device has." },
	{ "invalid EE context state",
	  "It belongs to Reliable Datagram, which no current device has." },
	{ "fatal error", "The device has failed; see the kernel log." },
	{ "response timeout error", "A management request got no response." },
	{ "general error", "The driver has no better status; see vendor_err and the kernel log." },
};

static const struct {
	enum rt_reading_kind kind;
	int value;
	const char *meaning;
} others[] = {
	{ RT_READING_REJECT, 4, "The peer gave up on its own request before the handshake ended." },
	{ RT_READING_REJECT, RT_REJECT_NO_LISTENER,
	  "Nobody listens on that port. It is not errno 8 (ENOEXEC, \"Exec format error\")." },
	{ RT_READING_REJECT, 10,
	  "The peer still has a connection with this QP number, as after a restart; try again." },
	{ RT_READING_REJECT, RT_REJECT_CONSUMER,
	  "The peer's program refused or dropped the request. It is not errno 28 (ENOSPC)." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_ADDR_ERROR,
	  "rdma_resolve_addr failed. The status is a negative errno: -19 for no RDMA device, -110 "
	  "for no answer." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_ROUTE_ERROR,
	  "rdma_resolve_route failed; on InfiniBand, the subnet manager gave no path." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_CONNECT_ERROR,
	  "The handshake failed on this side. Status -1 is not EPERM: moving the QP failed." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_UNREACHABLE, "The connection request got no answer." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_REJECTED,
	  "The peer's host refused the request. A positive status is a reject reason, not an "
	  "errno." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_DISCONNECTED,
	  "The connection has ended: one side disconnected, or the peer exited." },
	{ RT_READING_CM_EVENT, RDMA_CM_EVENT_DEVICE_REMOVAL,
	  "The device has gone; the id must be destroyed." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_CQ_ERR,
	  "The CQ has failed, nearly always by overflowing." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_QP_FATAL,
	  "The QP has failed with an error that belongs to no request, such as an overrun of its "
	  "CQ." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_QP_REQ_ERR,
	  "This QP refused a request from the peer as invalid. The peer gets status 9." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_QP_ACCESS_ERR,
	  "This QP refused the peer access to its memory. The peer gets status 10." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_PORT_ERR, "The port's link went down." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_GID_CHANGE,
	  "An address of the port came or went. That does no harm, unless a QP was using its "
	  "GID." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_DEVICE_FATAL,
	  "The device has failed or was removed; see the kernel log." },
	{ RT_READING_ASYNC_EVENT, IBV_EVENT_QP_LAST_WQE_REACHED,
	  "A QP on an SRQ went to the error state, as it does at teardown." },
};

const char *rt_status_phrase(int status)
{
	return (size_t)status < G_N_ELEMENTS(statuses) ? statuses[status].phrase : NULL;
}

const char *rt_event_phrase(int event)
{
	static const char *const phrases[] = {
		[IBV_EVENT_CQ_ERR] = "CQ error",
		[IBV_EVENT_QP_FATAL] = "local work queue catastrophic error",
		[IBV_EVENT_QP_REQ_ERR] = "invalid request local work queue error",
		[IBV_EVENT_QP_ACCESS_ERR] = "local access violation work queue error",
		[IBV_EVENT_COMM_EST] = "communication established",
		[IBV_EVENT_SQ_DRAINED] = "send queue drained",
		[IBV_EVENT_PATH_MIG] = "path migrated",
		[IBV_EVENT_PATH_MIG_ERR] = "path migration request error",
		[IBV_EVENT_DEVICE_FATAL] = "local catastrophic error",
		[IBV_EVENT_PORT_ACTIVE] = "port active",
		[IBV_EVENT_PORT_ERR] = "port error",
		[IBV_EVENT_LID_CHANGE] = "LID change",
		[IBV_EVENT_PKEY_CHANGE] = "P_Key change",
		[IBV_EVENT_SM_CHANGE] = "SM change",
		[IBV_EVENT_SRQ_ERR] = "SRQ catastrophic error",
		[IBV_EVENT_SRQ_LIMIT_REACHED] = "SRQ limit reached",
		[IBV_EVENT_QP_LAST_WQE_REACHED] = "last WQE reached",
		[IBV_EVENT_CLIENT_REREGISTER] = "client reregistration",
		[IBV_EVENT_GID_CHANGE] = "GID table change",
		[IBV_EVENT_WQ_FATAL] = "WQ fatal",
	};

	return (size_t)event < G_N_ELEMENTS(phrases) ? phrases[event] : NULL;
}

const char *rt_meaning_of(const struct rt_reading *reading)
{
	if (reading->kind == RT_READING_STATUS && rt_status_phrase(reading->value))
		return statuses[reading->value].meaning;
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		if (others[i].kind == reading->kind && others[i].value == reading->value)
			return others[i].meaning;
	if (reading->kind == RT_READING_REJECT)
		return "The peer's host refused the request, for the reason in this name. It is "
		       "not an errno.";
	return reading->kind == RT_READING_CM_EVENT || reading->kind == RT_READING_ASYNC_EVENT
		       ? "rdma_get_cm_event(3) and ibv_get_async_event(3) describe these events."
		       : NULL;
}

const struct rt_stage_text rt_stage_texts[RT_STAGES] = {
	[RT_STAGE_DEVICE] = { "device", "a failure of a device" },
	[RT_STAGE_OWN] = { "own", "an error" },
	[RT_STAGE_DEATH] = { "death", "the end of a process" },
	[RT_STAGE_SILENCE] = { "silence", "a peer that does not answer" },
	[RT_STAGE_FLUSH] = { "flush", "a flush" },
	[RT_STAGE_TIMEOUT] = { "timeout", "a time-out" },
	[RT_STAGE_AFTERMATH] = { "aftermath", "a message that follows a failure" },
	[RT_STAGE_REMARK] = { "remark", "a warning" },
};
