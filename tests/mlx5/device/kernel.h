/* The kernel's and the firmware's part: the commands that programs send. */
#pragma once
#include "tests/mlx5/device/objects.h"

#define COMMAND_SIZE 512
#define MAX_CQ_ENTRIES (1 << 22)
#define MAX_READ_DEPTH 16

/* One ioctl. */
struct call {
	struct context *context;
	struct adapter *adapter;
	pid_t pid;
	/* A file to give the caller, and where in its memory the descriptor's number belongs. */
	struct channel *new_channel;
	uint64_t descriptor_address;
};

/* A uverbs write() command. Each part is a copy of COMMAND_SIZE bytes, padded with zeros. */
struct command {
	void *in, *out, *driver_in, *driver_out;
	uint64_t out_address;
};

#define NEW_OBJECT(call, kind, type) \
	((type *)object_new((call)->context, (call)->pid, kind, sizeof(type)))

/* These return an errno. */

/* ioctl.c */
int run_ioctl(struct call *call, uint64_t header_address);

/* verbs.c */
int run_command(struct call *call, uint32_t number, struct command command);
struct mkey *region_new(struct call *call, struct object *pd, uint32_t access);

/* verbs_device.c */
int get_context(struct call *call, struct command command);
int query_device(struct call *call, struct command command);
int query_port(struct call *call, struct command command);

/* verbs_qp.c */
int create_qp(struct call *call, struct command command);
int modify_qp(struct call *call, struct command command);
int query_qp(struct call *call, struct command command);
int create_ah(struct call *call, struct command command);

/* firmware.c; *object is what the command acts on, or what it has created. */
#define FIRMWARE_PADDING 8192 /* `in` and `out` are followed by this many spare bytes. */
int run_firmware(struct call *call, struct object **object, const void *in, size_t length,
		 void *out);

/* capabilities.c */
void query_capabilities(const struct adapter *adapter, unsigned page, void *capabilities);

/* control.c */
bool run_control(const char *command, GString *output);
