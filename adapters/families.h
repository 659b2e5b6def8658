/* The families that rt_adapter_of() chooses from. Only this folder includes this. */
#pragma once

#include "adapters/adapter.h"

extern const struct rt_adapter rt_rxe, rt_siw, rt_iwarp, rt_connectx, rt_efa;
