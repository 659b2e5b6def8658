/* Connects with libfabric, and prints the failure as libfabric spells it. */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(const char *what, int result)
{
	if (!result)
		return;
	printf("%s: %s\n", what, fi_strerror(-result));
	exit(1);
}

int main(int argc, char **argv)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr cq_attr = { .size = 16, .format = FI_CQ_FORMAT_MSG };
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	uint32_t event;

	check("usage: fabric_client ADDRESS PORT", argc == 3 ? 0 : -FI_EINVAL);
	hints->caps = FI_MSG;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	check("fi_getinfo", fi_getinfo(FI_VERSION(1, 9), argv[1], argv[2], 0, hints, &info));
	check("fi_fabric", fi_fabric(info->fabric_attr, &fabric, NULL));
	check("fi_eq_open", fi_eq_open(fabric, &eq_attr, &eq, NULL));
	check("fi_domain", fi_domain(fabric, info, &domain, NULL));
	check("fi_cq_open", fi_cq_open(domain, &cq_attr, &cq, NULL));
	check("fi_endpoint", fi_endpoint(domain, info, &ep, NULL));
	check("fi_ep_bind", fi_ep_bind(ep, &eq->fid, 0));
	check("fi_ep_bind", fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	check("fi_enable", fi_enable(ep));
	check("fi_connect", fi_connect(ep, info->dest_addr, NULL, 0));
	if (fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0) != -FI_EAVAIL)
		return 0;
	fi_eq_readerr(eq, &error, 0);
	/* The verbs provider negates the reject reason, so clients take it for a negative errno. */
	printf("prov_errno: %d\n", error.prov_errno);
	printf("fi_eq_strerror: %s\n",
	       fi_eq_strerror(eq, abs(error.prov_errno), error.err_data, NULL, 0));
	return 1;
}
