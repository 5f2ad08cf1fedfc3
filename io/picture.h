/* A result as a PNG. */
#pragma once

#include "io/ptyr.h"

/* Side by side: the phase and the modulus of the object's scanned area, and the first probe mode
 * with its phase as hue. */
bool pf_write_picture(pf_pool *pool, const char *path, const pf_storage *object,
                      const pf_storage *probe);
