/* Reads facts about the host into events. It uses only libc, so `rdmatrace doctor` shares it. */
#ifndef RT_HOST_H
#define RT_HOST_H

#include "diagnosis/finding.h"
#include "tracepoints/event_table.h"

/* An event's strings last only for the call. */
struct rt_sink {
	void (*take)(struct rt_sink *sink, struct rt_event *fact);
};

#define RT_TELL(sink, name, ...) \
	(sink)->take(sink, &(struct rt_event){ .type = RT_EV_##name, .name = { __VA_ARGS__ } })

/* files.c */
bool rt_read_file(char *text, size_t size, const char *format, ...) RT_PRINTF(3);
#define RT_READ_NAME(name, ...) rt_read_file((name).text, sizeof((name).text), __VA_ARGS__)
/* libibverbs honours SYSFS_PATH, so this does too. */
const char *rt_sysfs(void);
bool rt_out_of_descriptors(void);

/* devices.c: a host_scan, and everything that it replaces. */
void rt_read_devices(struct rt_sink *sink);

/* ports.c */
void rt_read_ports(struct rt_sink *sink, const char *device);
void rt_read_addresses(struct rt_sink *sink);
void rt_read_counters(struct rt_sink *sink, const char *device, uint32_t port_num);

/* system.c */
void rt_read_system(struct rt_sink *sink);
void rt_read_variables(struct rt_sink *sink);
void rt_read_limits(struct rt_sink *sink);

/* software.c. With a provider's name, only that library. */
void rt_read_modules(struct rt_sink *sink);
void rt_read_libraries(struct rt_sink *sink, const char *provider);

/* memory.c */
void rt_read_mappings(struct rt_sink *sink, uint64_t address, uint64_t length);

/* route.c */
void rt_read_route(struct rt_sink *sink, const struct rt_name *destination);

#endif
