/* Wrappers for functions that the installed headers may or may not declare. */
#pragma once

#include "preload/verbs/verbs.h"

/* The definition has a private C name, so its types need not match a header's. */
#define RT_NEWER(type, name, params)                    \
	RT_API type newer_##name params __asm__(#name); \
	type newer_##name params

#define RT_FIND_NEWER(name, ...) RT_FIND_REAL_AS(newer_##name, name, __VA_ARGS__)

#define RT_WRAP_NEWER(type, name, convention, if_missing, params, args, ...) \
	RT_NEWER(type, name, params)                                         \
	{                                                                    \
		RT_FIND_NEWER(name, if_missing);                             \
		RT_FORWARD(type, name, convention, args, __VA_ARGS__);       \
	}

/* The same for a call that is recorded only if it fails. */
#define RT_WRAP_FAILURES(type, name, convention, if_missing, params, args) \
	RT_NEWER(type, name, params)                                       \
	{                                                                  \
		RT_FIND_NEWER(name, if_missing);                           \
		type result = RT_UNLESS_INJECTED(RT_EV_##name, real args); \
		RT_IF_FAILED(name, convention(result), RT_FIRST args);     \
		return result;                                             \
	}
