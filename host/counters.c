/* A port's counters. */
#include <dirent.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/syscall.h"
#include "host/host.h"

/* The kernel writes as many as there are by then, and a change of channels can add to them. */
#define SPARE_STATISTICS 4096

static void read_group(rt_lines *found, const char *folder, bool (*wanted)(const char *name))
{
	DIR *list = opendir(folder);
	struct dirent *entry;
	uint64_t value;

	while (list && (entry = readdir(list)))
		if (wanted(entry->d_name) && (value = rt_read_number(folder, entry->d_name)))
			rt_add_line(found, "%s=%" PRIu64, entry->d_name, value);
	if (list)
		closedir(list);
}

static bool ask_ethtool(long fd, const struct rt_name *netdev, void *command)
{
	struct ifreq request = { .ifr_data = command };

	memcpy(request.ifr_name, netdev->text, strnlen(netdev->text, IFNAMSIZ - 1));
	return command && !RT_SYSCALL(ioctl, fd, SIOCETHTOOL, (long)&request);
}

static void read_statistics(rt_lines *found, long fd, const struct rt_name *netdev,
			    bool (*wanted)(const char *name))
{
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	size_t room = ask_ethtool(fd, netdev, &driver) && driver.n_stats
			      ? 2 * (size_t)driver.n_stats + SPARE_STATISTICS
			      : 0;
	struct ethtool_gstrings *names = room ? calloc(room + 1, ETH_GSTRING_LEN) : NULL;
	struct ethtool_stats *values = room ? calloc(room + 1, sizeof(uint64_t)) : NULL;

	if (names && values) {
		*names =
			(struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, driver.n_stats };
		*values = (struct ethtool_stats){ ETHTOOL_GSTATS, driver.n_stats };
	}
	if (names && values && ask_ethtool(fd, netdev, names) && ask_ethtool(fd, netdev, values) &&
	    names->len == values->n_stats) {
		for (size_t i = 0; i < names->len; i++) {
			struct rt_text name = rt_format("%.*s", ETH_GSTRING_LEN,
							names->data + i * ETH_GSTRING_LEN);

			if (values->data[i] && wanted(name.text))
				rt_add_line(found, "%s=%llu", name.text, values->data[i]);
		}
	}
	free(names);
	free(values);
}

void rt_read_counters(struct rt_sink *sink, const char *device, uint32_t port_num,
		      struct rt_counter_filter wanted)
{
	struct rt_text folder = rt_port_folder(device, port_num);
	rt_lines found = { 0 };
	struct rt_name netdev;
	char *text;
	long fd;

	read_group(&found, rt_format("%s/counters", folder.text).text, wanted.of_port);
	read_group(&found, rt_format("%s/hw_counters", folder.text).text, wanted.of_port);
	if (RT_READ_NAME(netdev, "%s/gid_attrs/ndevs/0", folder.text) &&
	    (fd = RT_SYSCALL(socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) >= 0) {
		read_statistics(&found, fd, &netdev, wanted.of_interface);
		RT_SYSCALL(close, fd);
	}
	text = rt_join_lines(&found, " ");
	RT_TELL(sink, port_counters, rt_name_of(device), port_num, text);
	free(text);
	rt_free_lines(&found);
}
