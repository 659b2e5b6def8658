/* Reads facts about the host into events. It uses only libc, so `rdmatrace doctor` shares it. */
#pragma once

#include "base/text.h"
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
struct rt_text rt_port_folder(const char *device, uint32_t port_num);
/* 0 if it cannot be read. */
uint64_t rt_read_number(const char *folder, const char *file);

/*
 * devices.c: a host_scan, and everything that it replaces. Of each GID table it reads at least
 * gid_slots, and then stops after RT_USUAL_GID_SLOTS empty ones that follow a GID.
 */
#define RT_USUAL_GID_SLOTS 16
#define RT_ALL_GID_SLOTS UINT32_MAX
void rt_read_devices(struct rt_sink *sink, uint32_t gid_slots);

/* ports.c */
void rt_read_ports(struct rt_sink *sink, const char *device, uint32_t gid_slots);
/* Empty unless it is an Ethernet address. */
struct rt_name rt_mac_text(const unsigned char *bytes, size_t length);
void rt_read_addresses(struct rt_sink *sink);

/* counters.c. Those of the port in sysfs, and those of its interface that ethtool shows. */
struct rt_counter_filter {
	bool (*of_port)(const char *name), (*of_interface)(const char *name);
};
void rt_read_counters(struct rt_sink *sink, const char *device, uint32_t port_num,
		      struct rt_counter_filter wanted);

/* link.c */
void rt_read_link(struct rt_sink *sink, const char *device, uint32_t port_num);

/* system.c */
void rt_read_system(struct rt_sink *sink);
void rt_read_variables(struct rt_sink *sink);
void rt_read_limits(struct rt_sink *sink);

/* software.c. With a provider's name, only that library. */
void rt_read_modules(struct rt_sink *sink);
void rt_read_libraries(struct rt_sink *sink, const char *provider);

/* memory.c */
void rt_read_mappings(struct rt_sink *sink, uint64_t address, uint64_t length);
void rt_read_map_count(struct rt_sink *sink);
/* True if MADV_DONTFORK is set there. */
bool rt_is_kept_from_children(uint64_t address);

/* cgroup.c. It tells only of a limit that has been reached: on contexts if `opening`, or else on
 * objects. */
void rt_read_cgroup_limit(struct rt_sink *sink, const char *device, bool opening);

/* route.c. Without a source, the kernel picks one. The interface may be empty. */
void rt_read_route(struct rt_sink *sink, const struct rt_name *destination,
		   const struct rt_name *source, const char *netdev);
