/* The kernel modules and libraries that bear on RDMA, with their versions. */
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnosis/words.h"
#include "preload/host/host.h"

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

struct search {
	struct rt_sink *sink;
	const char *const *names;
};

/* The version is the end of the real file's name, as in libibverbs.so.1.14.44.0. */
static void tell_library(struct rt_sink *sink, const char *name, const char *path)
{
	char *real = realpath(path, NULL);
	const char *version = strstr(basename(real ?: path), ".so.");

	RT_TELL(sink, software, false, rt_name_of(name),
		rt_name_of(version ? version + strlen(".so.") : ""));
	free(real);
}

static int look_at(struct dl_phdr_info *library, size_t size, void *data)
{
	const char *file = basename(library->dlpi_name);
	const struct search *search = data;

	(void)size;
	for (const char *const *name = search->names; *name; name++)
		if (!strncmp(file, *name, strlen(*name)) && strchr(".-", file[strlen(*name)]))
			tell_library(search->sink, *name, library->dlpi_name);
	return 0;
}

void rt_read_libraries(struct rt_sink *sink, const char *provider)
{
	static const char *const known[] = { "libibverbs",  "librdmacm",       "libnccl",
					     "librccl",	    "libuct",	       "libfabric",
					     "libmpi",	    "libnvshmem_host", "libcuda",
					     "libamdhip64", "libze_loader",    NULL };
	struct rt_text library = rt_format("lib%s", provider ?: "");
	const char *const only[] = { library.text, NULL };

	dl_iterate_phdr(look_at, &(struct search){ sink, provider ? only : known });
}
