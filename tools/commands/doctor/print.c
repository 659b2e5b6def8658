/* The checkup, for people and for programs. The JSON keys are public. */
#include <stdio.h>

#include "tools/commands/doctor/doctor.h"
#include "tools/render/report.h"

#define JSON_FORMAT 1

/* iWARP has a GID table too, but nothing chooses from it. */
static const struct rt_ev_gid *gid_to_use(const struct rt_host *host, const struct rt_ev_port *port)
{
	const struct rt_ev_gid *gid = rt_best_gid(host, port, NULL);

	return gid && gid->netdev.text[0] && gid->gid_type.text[0] &&
			       port->state == IBV_PORT_ACTIVE && rt_own_address(host, &gid->gid)
		       ? gid
		       : NULL;
}

static void print_port(const struct rt_host *host, const struct rt_ev_port *port)
{
	struct rt_usable usable = rt_usable_addresses(host, port, true);

	printf("  port %u: %s, %s", port->port_num, RT_NAME_OF(port_state, port->state),
	       port->link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
	if (port->lid)
		printf(", LID %u", port->lid);
	if (port->netdev.text[0])
		printf(", %s with MTU %u", port->netdev.text, port->netdev_mtu);
	putchar('\n');
	for (size_t i = 0; i < usable.count; i++)
		printf("    address for rdma_cm: %s\n", usable.item[i].address.text);
	RT_EACH_ITEM(gid, host->gids)
		if (RT_ON_PORT(gid, port->device.text, port->port_num))
			printf("    GID %s%s\n", rt_gid_slot_text(gid).text,
			       gid == gid_to_use(host, port) ? "  <- use this one" : "");
}

static void print_software(const struct rt_host *host, bool modules)
{
	struct rt_text list = { "" };

	RT_EACH_ITEM(software, host->software)
		if (software->is_module == modules)
			rt_extend(&list, "%s%s%s%s", list.text[0] ? ", " : "", software->name.text,
				  software->version.text[0] ? " " : "", software->version.text);
	printf("%s: %s\n", modules ? "modules" : "libraries", list.text[0] ? list.text : "none");
}

void rt_print_checkup(const struct rt_checkup *checkup)
{
	const struct rt_host *host = &checkup->host;
	const struct rt_ev_limits *limits = &host->limits;

	RT_EACH_ITEM(device, host->devices) {
		if (rt_is_withheld(host, device->device.text)) {
			printf("%s: has no device node here, so it cannot be used\n",
			       device->device.text);
			continue;
		}
		printf("%s: driver %s%s%s\n", device->device.text,
		       device->driver.text[0] ? device->driver.text : "unknown",
		       device->fw_ver.text[0] ? ", firmware " : "", device->fw_ver.text);
		RT_EACH_ITEM(port, host->ports)
			if (RT_ON_PORT(port, device->device.text, port->port_num))
				print_port(host, port);
	}
	printf("kernel: %s%s%s\n", host->system.kernel.text,
	       host->system.container.text[0] ? ", in a container: " : "",
	       host->system.container.text);
	print_software(host, true);
	print_software(host, false);
	printf("limits: memlock %s%s, %" PRIu64 " descriptors\n",
	       limits->memlock == UINT64_MAX
		       ? "unlimited"
		       : rt_format("%" PRIu64 " KiB", limits->memlock / 1024).text,
	       limits->lock_exempt ? " (this user is exempt)" : "", limits->nofile);
	printf("recording with LTTng: %s\n", checkup->can_record ? "works" : "does not work");
	RT_EACH_ITEM(finding, checkup->findings)
		rt_print_finding(finding);
	if (!RT_FIND(checkup->findings, finding, finding->severity != RT_INFO))
		puts("\nNo problem found.");
}

static void set_number(json_object *object, const char *key, int64_t number)
{
	RT_SET(object, key, number < 0 ? NULL : json_object_new_int64(number));
}

static json_object *add_array(json_object *object, const char *key)
{
	json_object *array = json_object_new_array();

	RT_SET(object, key, array);
	return array;
}

static json_object *add_item(json_object *array)
{
	json_object *item = json_object_new_object();

	json_object_array_add(array, item);
	return item;
}

static void json_port(json_object *object, const struct rt_host *host,
		      const struct rt_ev_port *port)
{
	struct rt_usable usable = rt_usable_addresses(host, port, true);
	const struct rt_ev_gid *best = gid_to_use(host, port);
	json_object *list;

	set_number(object, "port", port->port_num);
	RT_SET_TEXT(object, "state", RT_NAME_OF(port_state, port->state));
	RT_SET_TEXT(object, "link_layer", RT_NAME_OF(link_layer, port->link_layer));
	RT_SET_TEXT(object, "netdev", port->netdev.text);
	set_number(object, "gid_index", best ? (int64_t)best->gid_index : -1);
	list = add_array(object, "addresses");
	for (size_t i = 0; i < usable.count; i++)
		json_object_array_add(list, rt_json_text(usable.item[i].address.text));
	list = add_array(object, "gids");
	RT_EACH_ITEM(gid, host->gids) {
		if (RT_ON_PORT(gid, port->device.text, port->port_num)) {
			json_object *item = add_item(list);

			set_number(item, "index", gid->gid_index);
			RT_SET_TEXT(item, "gid", gid->gid.text);
			RT_SET_TEXT(item, "type", gid->gid_type.text);
			RT_SET_TEXT(item, "netdev", gid->netdev.text);
		}
	}
}

void rt_print_checkup_json(const struct rt_checkup *checkup)
{
	const struct rt_host *host = &checkup->host;
	json_object *root = json_object_new_object(), *list;

	set_number(root, "format", JSON_FORMAT);
	RT_SET_TEXT(root, "kernel", host->system.kernel.text);
	set_number(root, "memlock", host->limits.lock_exempt ? -1 : (int64_t)host->limits.memlock);
	set_number(root, "descriptors", (int64_t)host->limits.nofile);
	RT_SET_FLAG(root, "can_record", checkup->can_record);
	list = add_array(root, "devices");
	RT_EACH_ITEM(device, host->devices) {
		json_object *item = add_item(list), *ports;

		RT_SET_TEXT(item, "name", device->device.text);
		RT_SET_TEXT(item, "driver", device->driver.text);
		RT_SET_TEXT(item, "firmware", device->fw_ver.text);
		RT_SET_FLAG(item, "withheld", rt_is_withheld(host, device->device.text));
		ports = add_array(item, "ports");
		RT_EACH_ITEM(port, host->ports)
			if (RT_ON_PORT(port, device->device.text, port->port_num))
				json_port(add_item(ports), host, port);
	}
	list = add_array(root, "findings");
	RT_EACH_ITEM(finding, checkup->findings)
		json_object_array_add(list, rt_json_finding(finding, NULL, 0));
	rt_json_print(root);
}
