#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/host.h"

bool rt_read_file(char *text, size_t size, const char *format, ...)
{
	char path[512];
	ssize_t length;
	va_list args;
	int fd;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	text[0] = '\0';
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, text, size - 1);
	close(fd);
	if (length <= 0)
		return false;
	text[length - (text[length - 1] == '\n')] = '\0';
	return true;
}

const char *rt_sysfs(void)
{
	return secure_getenv("SYSFS_PATH") ?: "/sys";
}

/* Two, since reading a folder's files takes as many, and so does opening a device. */
bool rt_out_of_descriptors(void)
{
	int first = open("/", O_PATH | O_CLOEXEC);
	int second = first < 0 ? -1 : open("/", O_PATH | O_CLOEXEC);
	bool out = second < 0 && (errno == EMFILE || errno == ENFILE);

	if (first >= 0)
		close(first);
	if (second >= 0)
		close(second);
	return out;
}

struct rt_text rt_port_folder(const char *device, uint32_t port_num)
{
	return rt_format("%s/class/infiniband/%s/ports/%u", rt_sysfs(), device, port_num);
}

uint64_t rt_read_number(const char *folder, const char *file)
{
	struct rt_name text;

	RT_READ_NAME(text, "%s/%s", folder, file);
	return strtoull(text.text, NULL, 0);
}
