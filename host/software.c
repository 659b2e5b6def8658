/* The kernel modules and libraries that bear on RDMA, with their versions. */
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "host/host.h"

void rt_read_modules(struct rt_sink *sink)
{
	static const char *const modules[] = {
		"ib_core", "ib_uverbs", "rdma_ucm",	  "ib_ipoib",	"mlx5_ib",
		"efa",	   "irdma",	"bnxt_re",	  "rdma_rxe",	"siw",
		"nvidia",  "amdgpu",	"nvidia_peermem", "nv_peer_mem"
	};
	struct rt_name version;

	for (size_t i = 0; i < RT_COUNT(modules); i++) {
		struct rt_text folder = rt_format("%s/module/%s", rt_sysfs(), modules[i]);

		if (access(folder.text, F_OK))
			continue;
		RT_READ_NAME(version, "%s/version", folder.text);
		RT_TELL(sink, software, true, rt_name_of(modules[i]), version);
	}
}

/* The loader's lock is held here, so the path is only copied. */
static int copy_path(struct dl_phdr_info *library, size_t size, void *paths)
{
	(void)size;
	rt_add_line(paths, "%s", library->dlpi_name);
	return 0;
}

/* The version is the end of the real file's name, as in libibverbs.so.1.14.44.0. */
static void tell_if_library(struct rt_sink *sink, const char *name, const char *path)
{
	const char *file = basename(path), *version;
	char real[PATH_MAX];

	if (strncmp(file, name, strlen(name)) != 0 || !strchr(".-", file[strlen(name)]))
		return;
	version = strstr(basename(realpath(path, real) ?: path), ".so.");
	RT_TELL(sink, software, false, rt_name_of(name),
		rt_name_of(version ? version + strlen(".so.") : ""));
}

void rt_read_libraries(struct rt_sink *sink, const char *provider)
{
	static const char *const known[] = { "libibverbs",  "librdmacm",       "libnccl",
					     "librccl",	    "libuct",	       "libfabric",
					     "libmpi",	    "libnvshmem_host", "libcuda",
					     "libamdhip64", "libze_loader",    NULL };
	struct rt_text library = rt_format("lib%s", provider ?: "");
	const char *const only[] = { library.text, NULL };
	rt_lines paths = { 0 };

	dl_iterate_phdr(copy_path, &paths);
	RT_EACH_ITEM(path, paths)
		for (const char *const *name = provider ? only : known; *name; name++)
			tell_if_library(sink, *name, *path);
	rt_free_lines(&paths);
}
