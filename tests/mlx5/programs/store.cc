// A key-value store whose requests all go through one helper: store good|overrun|register|leak.
#include <cstring>
#include <memory>

#include <infiniband/mlx5dv.h>

extern "C" {
#include "tests/mlx5/programs/endpoint.h"
}

#define NOT_INLINED __attribute__((noinline))

namespace kv
{
class Store
{
      public:
	Store()
	{
		endpoint_open(&end, "mlx5_0");
		endpoint_connect(&end, &end.card);
	}

	NOT_INLINED bool put(size_t offset)
	{
		return write(offset) && !endpoint_poll(&end).status;
	}

	NOT_INLINED ibv_mr *pin(int access)
	{
		return ibv_reg_mr(end.pd, end.buffer, BUFFER_SIZE, access);
	}

      private:
	bool write(size_t offset)
	{
		ibv_send_wr request = {};

		request.sg_list = &end.sge;
		request.num_sge = 1;
		request.opcode = IBV_WR_RDMA_WRITE;
		request.send_flags = IBV_SEND_SIGNALED;
		request.wr.rdma = { end.card.address + offset, end.card.rkey };
		return post(request);
	}

	NOT_INLINED bool post(ibv_send_wr &request)
	{
		ibv_send_wr *bad;

		return !ibv_post_send(end.qp, &request, &bad);
	}

	endpoint end = {};
};

NOT_INLINED bool save_key(Store &store)
{
	return store.put(0) && store.put(64);
}

NOT_INLINED bool save_value(Store &store)
{
	return store.put(BUFFER_SIZE - 8) && store.put(0);
}

NOT_INLINED bool open_log(Store &store, int access)
{
	return store.pin(access) != nullptr;
}

NOT_INLINED bool open_index(Store &store)
{
	return store.pin(0) && store.pin(0);
}
} // namespace kv

int main(int argc, char **argv)
{
	auto store = std::make_unique<kv::Store>();
	const char *what = argc > 1 ? argv[1] : "";
	bool sound = kv::save_key(*store);

	if (!strcmp(what, "overrun"))
		sound = kv::save_value(*store);
	if (!strcmp(what, "register"))
		sound = kv::open_log(*store, IBV_ACCESS_REMOTE_WRITE);
	if (!strcmp(what, "leak"))
		sound = kv::open_log(*store, 0) && kv::open_index(*store);
	return !sound;
}
