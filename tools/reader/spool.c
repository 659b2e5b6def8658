#include "tools/reader/spool.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/common/command.h"
#include "tools/common/temporary.h"
#include "tracepoints/pack.h"

#define BLOCK_SIZE 16384

/* In memory that the workers share. */
struct rt_spool {
	int file;  /* -1 if there is none */
	int error; /* why it takes no more, or 0 */
	uint64_t size;
};

struct block {
	uint64_t offset, size;
};

struct rt_spool *rt_spool_new(void)
{
	struct rt_spool *spool = mmap(NULL, sizeof(*spool), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (spool == MAP_FAILED)
		rt_out_of_memory();
	spool->file = rt_open_unnamed_file();
	spool->error = spool->file < 0 ? errno : 0;
	return spool;
}

void rt_spool_free(struct rt_spool *spool)
{
	if (spool->file >= 0)
		close(spool->file);
	munmap(spool, sizeof(*spool));
}

static struct rt_event *last_of(struct rt_event **last, enum rt_event_type type)
{
	if (!last[type])
		last[type] = g_new0(struct rt_event, 1);
	return last[type];
}

static void forget_events(struct rt_event **last)
{
	for (size_t type = 0; type < RT_EV_COUNT; type++)
		g_clear_pointer(&last[type], g_free);
}

static void write_block(struct rt_spool *spool, struct rt_spool_writer *writer)
{
	GString *tail = writer->tail;
	struct block block = { __atomic_fetch_add(&spool->size, tail->len, __ATOMIC_RELAXED),
			       tail->len };
	void (*before)(int) = signal(SIGXFSZ, SIG_IGN);

	errno = ENOSPC; /* what a short write means */
	if (pwrite(spool->file, tail->str, tail->len, (off_t)block.offset) == (ssize_t)tail->len) {
		g_array_append_val(writer->blocks, block);
		g_string_truncate(tail, 0);
	} else {
		spool->error = errno;
	}
	signal(SIGXFSZ, before);
}

bool rt_spool_add(struct rt_spool *spool, struct rt_spool_writer *writer,
		  const struct rt_event *event)
{
	size_t used;
	char *end;

	if (!writer->tail) {
		writer->tail = g_string_new(NULL);
		writer->blocks = g_array_new(FALSE, FALSE, sizeof(struct block));
	}
	used = writer->tail->len;
	g_string_set_size(writer->tail, used + rt_room_to_pack(event));
	end = rt_pack(event, last_of(writer->last, event->type), writer->tail->str + used);
	g_string_truncate(writer->tail, end - writer->tail->str);
	if (writer->tail->len >= BLOCK_SIZE && !spool->error)
		write_block(spool, writer);
	errno = spool->error;
	return writer->tail->len < BLOCK_SIZE;
}

GVariant *rt_spool_finish(struct rt_spool_writer *writer)
{
	GVariant *run = g_variant_new(
		"(@a(tt)@ay)",
		g_variant_new_fixed_array(G_VARIANT_TYPE("(tt)"), writer->blocks->data,
					  writer->blocks->len, sizeof(struct block)),
		g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, writer->tail->str, writer->tail->len,
					  1));

	g_array_unref(g_steal_pointer(&writer->blocks));
	g_string_free(g_steal_pointer(&writer->tail), TRUE);
	forget_events(writer->last);
	return run;
}

static void read_block(const struct rt_spool *spool, const struct block *block,
		       struct rt_spool_reader *reader)
{
	reader->block = g_realloc(reader->block, block->size);
	errno = EIO; /* for a short read */
	if (pread(spool->file, reader->block, block->size, (off_t)block->offset) !=
	    (ssize_t)block->size) {
		rt_message("cannot read a temporary file in %s: %s", g_get_tmp_dir(),
			   strerror(errno));
		exit(RT_EXIT_TROUBLE);
	}
	reader->at = reader->block;
	reader->end = reader->block + block->size;
}

/* Returns false at the run's end. */
static bool refill(const struct rt_spool *spool, GVariant *run, struct rt_spool_reader *reader)
{
	g_autoptr(GVariant) list = g_variant_get_child_value(run, 0);
	g_autoptr(GVariant) tail = g_variant_get_child_value(run, 1);
	size_t count;
	const struct block *blocks = g_variant_get_fixed_array(list, &count, sizeof(*blocks));

	if (reader->next_block < count) {
		read_block(spool, &blocks[reader->next_block], reader);
	} else if (reader->next_block == count && g_variant_get_size(tail)) {
		reader->at = g_variant_get_data(tail);
		reader->end = reader->at + g_variant_get_size(tail);
	} else {
		return false;
	}
	reader->next_block++;
	return true;
}

const struct rt_event *rt_spool_next(const struct rt_spool *spool, GVariant *run,
				     struct rt_spool_reader *reader)
{
	struct rt_event *event;

	if (reader->at == reader->end && !refill(spool, run, reader))
		return NULL;
	event = last_of(reader->last, rt_packed_type(reader->at, reader->end));
	reader->at = rt_unpack(reader->at, reader->end, event);
	return event;
}

void rt_spool_reader_release(struct rt_spool_reader *reader)
{
	forget_events(reader->last);
	g_free(reader->block);
	*reader = (struct rt_spool_reader){ 0 };
}
