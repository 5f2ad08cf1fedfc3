#pragma once

#include "params/config.h"

/* What a config that was stored as JSON has otherwise than `config`, of all that bears on the
 * result: "" if nothing. Keys that the stored one lacks count as their defaults. */
const char *pf_config_differences(pf_pool *pool, const char *stored, const pf_config *config);
