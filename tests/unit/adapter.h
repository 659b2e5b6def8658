/* A process on an imagined RoCE adapter, fed to the engine event by event. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "diagnosis/feed/feed.h"

enum {
	CONTEXT = 0x100,
	PD = 0x200,
	CQ = 0x300,
	QP = 0x400,
	MR = 0x500,
	LKEY = 0x1234
};
#define BUFFER 0x7f0000000000ULL
#define BUFFER_SIZE 4096

extern struct rt_engine engine;

void feed(struct rt_event event);
#define FACT(name, ...) feed((struct rt_event){ .type = RT_EV_##name, .name = { __VA_ARGS__ } })
#define CALL(name, failure, layout, ...) \
	feed((struct rt_event){          \
		.type = RT_EV_##name, .error = (failure), .layout = { __VA_ARGS__ } })
void pass_seconds(int seconds);

/* Port 1 has link-local GIDs in slots 0 and 1, and 192.0.2.1 in 2 and 3, as mlx5 does. */
void scan_host(int port_state, bool with_address);
int open_adapter(void **state);
int close_adapter(void **state);
void create_qp(int type);
void connect_qp(uint32_t sgid_index, const char *peer);
/* A signaled write from the start of the registered buffer. */
struct rt_ev_request sound_request(void);
void complete(struct rt_ev_request request, int status);

/* The one error or warning, or NULL. */
const struct rt_finding *only_finding(void);
/* It has this id and confidence, and the value "NAME=VALUE", whose numbers are decimal. */
#define assert_finding(id, confidence, ...) \
	assert_formatted_finding(id, confidence, rt_format(__VA_ARGS__).text)
void assert_formatted_finding(enum rt_cause id, enum rt_confidence confidence, const char *value);
void assert_advice(const char *text);
void assert_no_finding(void);

#define TEST(name) static void name(void **state __attribute__((unused)))
#define ON_ADAPTER(test) cmocka_unit_test_setup_teardown(test, open_adapter, close_adapter)
int run_hardware_tests(void);
int run_excuse_tests(void);
int run_model_tests(void);
int run_cm_tests(void);
int run_slowness_tests(void);
