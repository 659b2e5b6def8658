/* Tells which family a device belongs to. */
#include <string.h>

#include "adapters/families.h"

static const struct {
	uint32_t vendor_id;
	const struct rt_adapter *adapter;
} vendors[] = {
	{ 0xffffff, &rt_rxe },	  { 0x626d74, &rt_siw }, { 0x0002c9, &rt_connectx },
	{ 0x15b3, &rt_connectx }, { 0x1d0f, &rt_efa },
};

const struct rt_adapter *rt_adapter_of(const struct rt_ev_device *device)
{
	static const struct rt_adapter standard = { .name = "InfiniBand or RoCE" };

	for (size_t i = 0; i < RT_COUNT(vendors); i++)
		if (vendors[i].vendor_id == device->vendor_id)
			return vendors[i].adapter;
	return device->transport_type == IBV_TRANSPORT_IWARP ? &rt_iwarp : &standard;
}

const struct rt_vendor_code *rt_vendor_code(const struct rt_adapter *adapter, uint32_t code)
{
	static const struct rt_vendor_code unknown;
	const struct rt_vendor_code *known = adapter->vendor_codes ?: &unknown;

	while (known->meaning && known->code != code)
		known++;
	return known;
}

const struct rt_adapter *rt_adapter_named(const char *device)
{
	static const struct rt_ev_device unknown = { .transport_type = IBV_TRANSPORT_UNKNOWN };

	if (!*device || !strncmp(device, "mlx", strlen("mlx")) ||
	    !strncmp(device, "ibp", strlen("ibp")))
		return &rt_connectx;
	if (!strncmp(device, "efa", strlen("efa")) || !strncmp(device, "rdmap", strlen("rdmap")))
		return &rt_efa;
	return rt_adapter_of(&unknown);
}
