/* What passes over the fabric's socket, between a program's preload and the emulator. */
#pragma once
#include <stdint.h>

#define FABRIC_VARIABLE "MLX5EMU_FABRIC"
#define FABRIC_SOCKET "%s/socket"
#define HOST_NAME "node%d"
#define HOST_FOLDER "%s/" HOST_NAME

enum request_type {
	REQUEST_OPEN,	/* The reply carries the file that stands for the adapter's PCI memory. */
	REQUEST_IOCTL,	/* The emulator reads and writes the arguments in the caller's memory. */
	REQUEST_CONTROL /* A test's command. The reply is text: a digit for the status, then output.
			 */
};

struct request {
	enum request_type type;
	int pid, host, device;
	uint64_t argument;
	char command[256];
};

struct reply {
	int error;
	/* If the reply carries a descriptor, the caller stores its number here, as an int. */
	uint64_t descriptor_address;
};
