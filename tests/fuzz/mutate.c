#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/lttng/packets.h"

#define PICK(array) (array)[roll(G_N_ELEMENTS(array))]

GRand *dice;

uint32_t roll(uint32_t sides)
{
	return sides ? g_rand_int(dice) % sides : 0;
}

static void put_extreme(GByteArray *bytes, uint32_t at)
{
	static const uint64_t extremes[] = { 0,		1,	   255,	       65536,
					     INT32_MAX, 1U << 31,  UINT32_MAX, (uint64_t)1 << 40,
					     INT64_MAX, INT64_MIN, UINT64_MAX };
	uint64_t value = PICK(extremes);
	uint32_t size = roll(2) ? 4 : 8;

	if (at + size <= bytes->len)
		memcpy(bytes->data + at, &value, size);
}

void mutate_bytes(GByteArray *bytes)
{
	for (uint32_t left = 1 + roll(3); left && bytes->len; left--) {
		/* Headers are at the start of a page. */
		uint32_t page = roll(bytes->len) / RT_PACKET_ALIGNMENT * RT_PACKET_ALIGNMENT;
		uint32_t at = (roll(2) ? page + roll(40) * 4 : roll(bytes->len)) % bytes->len;
		uint32_t length = roll(bytes->len - at);

		switch (roll(8)) {
		case 0:
			g_byte_array_set_size(bytes, at);
			break;
		case 1:
			memset(bytes->data + at, roll(2) ? 0 : 0xff, length);
			break;
		case 2:
			memmove(bytes->data + roll(bytes->len - length), bytes->data + at, length);
			break;
		case 3:
		case 4:
			bytes->data[at] ^= 1 << roll(8);
			break;
		default:
			put_extreme(bytes, at);
		}
	}
}

void mutate_events(GByteArray *stream)
{
	for (uint32_t left = 1 + roll(12), tries = 1000; left && tries && stream->len > 200;
	     tries--) {
		uint32_t at = sizeof(struct rt_packet_header) + roll(stream->len - 200);
		uint8_t *byte = stream->data + at;

		/* The low byte of a small number, which is then no string's end and no padding. */
		if (byte[0] && !byte[1] && !byte[2] && !byte[3] && !g_ascii_isprint(byte[-1])) {
			if (roll(2))
				put_extreme(stream, at);
			else
				*byte = roll(256);
			left--;
		} else if (byte[0] && byte[1] && !roll(8)) {
			*byte = 1 + roll(255);
			left--;
		}
	}
}

/* Equal lengths keep the packets around the text intact. */
void mutate_metadata(GByteArray *metadata)
{
	static const char *const swaps[][2] = {
		{ "size = 32", "size = 64" },
		{ "size = 64", "size = 32" },
		{ "size = 8;", "size = 0;" },
		{ "signed = 0", "signed = 1" },
		{ "\tstring _", "\tuint8_t " },
		{ "\tid = 1", "\tid = 2" },
		{ "stream_id = 0", "stream_id = 9" },
		{ "_process;", "_novelty;" },
		{ " _seq;", " _pid;" },
		{ " _qp;", " _cq;" },
		{ "freq = 1", "freq = 0" },
		{ "offset = 1", "offset = 9" },
	};

	for (uint32_t left = 1 + roll(4); left && metadata->len; left--) {
		const char *const *swap = PICK(swaps);
		uint32_t from = roll(4) ? roll(metadata->len) : 0;
		uint8_t *found = memmem(metadata->data + from, metadata->len - from, swap[0],
					strlen(swap[0]));

		if (found)
			memcpy(found, swap[1], strlen(swap[0]));
	}
}

char *mutate_word(const char *word)
{
	static const char *const pieces[] = {
		"-",  "=",  ",",  ":",	  ".",	 "*",  "#",
		"0x", "%n", "\\", "\xff", "nan", "e9", "99999999999999999999",
		"[",  " "
	};
	GString *text = g_string_new(word);

	for (uint32_t left = roll(3); left; left--) {
		gssize at = roll(text->len + 1);

		if (!roll(4))
			g_string_truncate(text, at);
		else
			for (uint32_t times = roll(16) ? 1 : 500; times; times--)
				g_string_insert(text, at, PICK(pieces));
	}
	return g_string_free(text, FALSE);
}
