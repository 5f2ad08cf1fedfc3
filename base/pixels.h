/* Detector pixels of any numeric type, as floats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A masked pixel is marked in the counts themselves, so a mask costs no memory or bandwidth. */
#define PF_MASKED (-1.0f)
#define PF_MASKED_16 UINT16_MAX

typedef enum {
    PF_UINT8,
    PF_UINT16,
    PF_UINT32,
    PF_UINT64,
    PF_INT8,
    PF_INT16,
    PF_INT32,
    PF_INT64,
    PF_FLOAT32,
    PF_FLOAT64,
} pf_pixel_type;

int pf_pixel_size(pf_pixel_type type);

/* Whether every count of that type is a whole number below PF_MASKED_16. */
static inline bool pf_pixel_is_compact(pf_pixel_type type) {
    return type < PF_FLOAT32 && pf_pixel_size(type) <= 2;
}

/* Detectors mark gaps and faults by values that are negative, not finite or the type's maximum.
 * If `are_counts`, those become PF_MASKED. */
void pf_convert_pixels(pf_pixel_type type, const void *raw, float *out, int64_t count,
                       bool are_counts);
