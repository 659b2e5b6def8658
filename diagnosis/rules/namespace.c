/* A container that was given a RoCE device, but none of its network interfaces. */
#include "diagnosis/rules/list.h"

static bool is_foreign(const struct rt_host *host, const struct rt_ev_port *port)
{
	bool any = false, routable = false;

	if (port->link_layer != IBV_LINK_LAYER_ETHERNET || port->state != IBV_PORT_ACTIVE)
		return false;
	/* An interface's name says nothing, since a container has an eth0 of its own. */
	RT_EACH_ITEM(gid, host->gids) {
		if (!RT_ON_PORT(gid, port->device.text, port->port_num))
			continue;
		if (rt_own_address(host, &gid->gid))
			return false;
		any = true;
		routable |= !rt_address_is_link_local(&gid->gid);
	}
	/* An iWARP port's GID is its MAC, and no address. */
	return !any || (routable && RT_FIND(host->gids, gid,
					    RT_ON_PORT(gid, port->device.text, port->port_num) &&
						    strstr(gid->gid_type.text, "RoCE v2")));
}

bool rt_check_namespace(struct rt_finding *finding, const struct rt_host *host,
			const struct rt_ev_port *port)
{
	struct rt_text here = { "" };

	if (!port || !is_foreign(host, port))
		return false;
	RT_EACH_ITEM(own, host->addresses)
		if (RT_FIND(host->addresses, first,
			    !strcmp(first->netdev.text, own->netdev.text)) == own)
			rt_extend(&here, "%s%s (%s)", here.text[0] ? ", " : "", own->netdev.text,
				  own->address.text);
	rt_conclude(
		finding, RT_CAUSE_WRONG_NAMESPACE, RT_LIKELY,
		"%s can be opened here, but none of its interfaces is in this network namespace.",
		port->device.text);
	finding->device = port->device;
	finding->port = port->port_num;
	rt_evidence(finding, "none of its GIDs is an address of the interfaces here: %s.",
		    here.text[0] ? here.text : "there are none");
	rt_text_value(finding, "interfaces", here.text);
	rt_fix(finding, "run the container in the host's network (--network=host, or hostNetwork: "
			"true), or give it a macvlan or SR-IOV interface of that adapter.");
	return true;
}

bool rt_rule_wrong_namespace(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	enum rt_layout layout = rt_event_layout(failure->event.type);
	int error = rt_failure_errno(failure);
	const struct rt_ev_port *port = NULL;
	struct rt_path path;

	if (error != ENODEV && error != ENETUNREACH && error != EHOSTUNREACH &&
	    error != ETIMEDOUT && error != EADDRNOTAVAIL && error != ENODATA && error != EINVAL)
		return false;
	if (rt_path_in(&failure->event, &path) && path.is_global)
		port = rt_port_of_path(failure, &path);
	else if ((layout == RT_LAYOUT_address || layout == RT_LAYOUT_cm_event) &&
		 !RT_FIND(host->ports, each,
			  each->state == IBV_PORT_ACTIVE && !is_foreign(host, each)))
		port = RT_FIND(host->ports, each, is_foreign(host, each));
	/* These two have other causes, unless the GID table shows nothing at all. */
	if (port && (error == EINVAL || error == ENODATA) &&
	    RT_FIND(host->gids, gid, RT_ON_PORT(gid, port->device.text, port->port_num)))
		return false;
	return rt_check_namespace(&failure->finding, host, port) &&
	       rt_hold_for(failure, RT_EXCUSE_FALLBACK);
}
