/* How fast a port is, and the PCIe link behind it. */
#include <stdlib.h>
#include <unistd.h>

#include "host/host.h"

/* From a text such as "2.5 GT/s PCIe". By hand, because strtod follows the application's locale. */
static uint32_t thousandths_in(const char *folder, const char *file)
{
	struct rt_name text;
	uint32_t whole;
	char *end;

	RT_READ_NAME(text, "%s/%s", folder, file);
	whole = strtoul(text.text, &end, 10) * 1000;
	return end[0] == '.' && end[1] >= '0' && end[1] <= '9' ? whole + (end[1] - '0') * 100
							       : whole;
}

void rt_read_link(struct rt_sink *sink, const char *device, uint32_t port_num)
{
	struct rt_text own = rt_format("%s/class/infiniband/%s/device", rt_sysfs(), device);
	/* A virtual function uses its physical function's link. */
	struct rt_text parent = rt_format("%s/physfn", own.text);
	const char *pci = access(parent.text, F_OK) ? own.text : parent.text;
	struct rt_event fact = {
		.type = RT_EV_link,
		.link = { .device = rt_name_of(device),
			  .port_num = port_num,
			  .rate_mbps =
				  thousandths_in(rt_port_folder(device, port_num).text, "rate"),
			  .pcie_width = rt_read_number(pci, "current_link_width"),
			  .pcie_max_width = rt_read_number(pci, "max_link_width"),
			  .pcie_speed = thousandths_in(pci, "current_link_speed"),
			  .pcie_max_speed = thousandths_in(pci, "max_link_speed") },
	};
	struct rt_name node;

	fact.link.numa_node = RT_READ_NAME(node, "%s/numa_node", own.text)
				      ? (int)strtol(node.text, NULL, 10)
				      : -1;
	RT_READ_NAME(fact.link.iommu, "%s/iommu_group/type", own.text);
	sink->take(sink, &fact);
}
