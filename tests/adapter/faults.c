/*
 * Faults of real adapters that the emulated one does not have, on the stand-in device. Each has one
 * bug, which the argument `fixed` removes, and prints what the tracer must say, as a scenario does.
 */
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/host/rig.h"
#include "tests/standin/standin.h"

#define FIXED (!strcmp(argument, "fixed"))
#define EXPECT(finding, ...) (printf("finding: " finding "\nvalue: " __VA_ARGS__), putchar('\n'))

static void load_peer_memory_module(void)
{
	MUST(!chdir(getenv("SYSFS_PATH") ?: ""));
	mkdir("module", 0700);
	mkdir("module/nvidia_peermem", 0700);
}

static struct ibv_mr *register_gpu_buffer(struct rig *rig)
{
	void *buffer = standin_gpu_allocate(RIG_SIZE);

	rig_open(rig, 16);
	return ibv_reg_mr(rig->pd, buffer, RIG_SIZE, RIG_ACCESS);
}

CASE(gpu_without_peer_memory)
{
	EXPECT("error likely mr.device-memory", "peermem_loaded=0");
	if (FIXED)
		load_peer_memory_module();
	if (!register_gpu_buffer(rig))
		exit(1);
}

CASE(gpu_behind_acs)
{
	struct ibv_mr *mr;

	load_peer_memory_module();
	standin_gpu.behind_acs = !FIXED;
	mr = register_gpu_buffer(rig);
	MUST(mr);
	rig->sge = (struct ibv_sge){ (uintptr_t)mr->addr, 64, mr->lkey };
	MUST(rig_write(rig) == (FIXED ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR));
	EXPECT("error likely local.device-path", "mapping_start=%p", mr->addr);
}

static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	MUST(!syscall(SYS_capset, &header, none));
}

CASE(cq_above_memlock)
{
	rig_open(rig, 16);
	drop_capabilities();
	MUST(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }));
	EXPECT("error likely mr.memlock-limit", "requested=524288");
	if (!ibv_create_cq(rig->context, FIXED ? 256 : 8192, NULL, NULL, 0))
		exit(1);
}

CASE(adapter_fails_a_sound_request)
{
	rig_open(rig, 16);
	rig->write.wr_id = FIXED ? 1 : STANDIN_FAULTY_WR_ID;
	MUST(rig_write(rig) == (FIXED ? IBV_WC_SUCCESS : IBV_WC_GENERAL_ERR));
	EXPECT("error possible unexplained", "status=IBV_WC_GENERAL_ERR");
}
