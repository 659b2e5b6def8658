/* The adapter's access to programs' memory, directly and through memory keys. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "tests/mlx5/device/objects.h"

bool dma_read(pid_t pid, uint64_t address, void *data, size_t length)
{
	struct iovec here = { data, length }, there = { (void *)address, length };

	return !length || process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

/* Programs watch the last byte of a CQE or a message, so it is written after the others. */
bool dma_write(pid_t pid, uint64_t address, const void *data, size_t length)
{
	struct iovec here = { (void *)data, length };
	struct iovec there[] = { { (void *)address, length - 1 },
				 { (void *)(address + length - 1), 1 } };

	return !length || process_vm_writev(pid, &here, 1, there, 2, 0) == (ssize_t)length;
}

uint32_t read_doorbell(const struct object *owner, uint64_t record, int word)
{
	uint32_t value = 0;

	dma_read(owner->pid, record + word * sizeof(value), &value, sizeof(value));
	return be32toh(value);
}

/* A dying process loses its memory a moment before its device node closes. */
bool owner_lives(const struct object *object)
{
	char byte;

	return dma_read(object->pid, 0, &byte, 1) || errno != ESRCH;
}

/* Whether all of the range is mapped with the permission that pinning it would need. */
bool can_pin(pid_t pid, uint64_t address, uint64_t length, bool writable)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
	g_autofree char *line = NULL;
	uint64_t end = address + length;
	FILE *maps = fopen(path, "r");
	size_t size = 0;

	if (!maps)
		return false;
	while (address < end && getline(&line, &size, maps) > 0) {
		char *rest;
		uint64_t from = strtoull(line, &rest, 16), to = strtoull(rest + 1, &rest, 16);

		if (from <= address && address < to && rest[1] == 'r' &&
		    (!writable || rest[2] == 'w'))
			address = to;
	}
	fclose(maps);
	return address >= end;
}

static const struct mkey *key_for(const struct object *pd, const struct transfer *transfer,
				  uint32_t access)
{
	const struct mkey *mkey = by_number(pd->context->adapter, KIND_MKEY, transfer->key >> 8);

	if (!mkey || mkey->key != transfer->key || mkey->object.pd != pd ||
	    (mkey->access & access) != access || transfer->address < mkey->iova ||
	    transfer->length > mkey->length ||
	    transfer->address - mkey->iova > mkey->length - transfer->length) {
		g_debug("key %#x does not allow %zu bytes at %#" PRIx64, transfer->key,
			transfer->length, transfer->address);
		return NULL;
	}
	return mkey;
}

static bool transfer_direct(const struct mkey *mkey, const struct transfer *transfer)
{
	uint64_t address;

	if (!mkey || mkey->piece_count)
		return false;
	address = mkey->address + (transfer->address - mkey->iova);
	if (!transfer->write)
		return dma_read(mkey->object.pid, address, transfer->data, transfer->length);
	/* Hardware writes to the pinned pages, also when the program has unmapped them. */
	return dma_write(mkey->object.pid, address, transfer->data, transfer->length) ||
	       errno == EFAULT;
}

/* Moves the data if the key belongs to the PD, covers the range and grants the access. */
bool transfer(const struct object *pd, struct transfer transfer, uint32_t access)
{
	const struct mkey *mkey = key_for(pd, &transfer, access);
	struct transfer part = transfer;

	if (!transfer.length)
		return true;
	if (!mkey || !mkey->piece_count)
		return transfer_direct(mkey, &transfer);
	for (size_t done = 0; done < transfer.length; done += part.length) {
		uint64_t offset = transfer.address - mkey->iova + done;
		uint64_t index = offset / mkey->piece_size, within = offset % mkey->piece_size;

		if (index >= mkey->piece_count)
			return false;
		part.key = mkey->pieces[index].key;
		part.address = mkey->pieces[index].address + within;
		part.data = (char *)transfer.data + done;
		part.length = MIN(mkey->piece_size - within, transfer.length - done);
		if (!transfer_direct(key_for(pd, &part, 0), &part))
			return false;
	}
	return true;
}
