/*
 * A program built with GCC's AddressSanitizer refuses to start if any library is loaded before the
 * sanitizer's, since that library might replace malloc. This one does not, so it stands in for the
 * sanitizer's empty default options and turns the check off.
 */
#include "base/compiler.h"

RT_API const char *__asan_default_options(void);
RT_API const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
