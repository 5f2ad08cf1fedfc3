#include "base/pixels.h"

#include <float.h>

int pf_pixel_size(pf_pixel_type type) {
    static const int sizes[] = {1, 2, 4, 8, 1, 2, 4, 8, 4, 8};
    return sizes[type];
}

#define CONVERT(type, largest)                                                                     \
    for (int64_t i = 0; i < count; i++) {                                                          \
        type value = ((const type *)raw)[i];                                                       \
        float pixel = (float)value;                                                                \
        out[i] = !are_counts || (pixel >= 0 && value < (largest)) ? pixel : PF_MASKED;             \
    }                                                                                              \
    break

void pf_convert_pixels(pf_pixel_type type, const void *raw, float *out, int64_t count,
                       bool are_counts) {
    switch (type) {
    case PF_UINT8:
        CONVERT(uint8_t, UINT8_MAX);
    case PF_UINT16:
        CONVERT(uint16_t, UINT16_MAX);
    case PF_UINT32:
        CONVERT(uint32_t, UINT32_MAX);
    case PF_UINT64:
        CONVERT(uint64_t, UINT64_MAX);
    case PF_INT8:
        CONVERT(int8_t, INT8_MAX);
    case PF_INT16:
        CONVERT(int16_t, INT16_MAX);
    case PF_INT32:
        CONVERT(int32_t, INT32_MAX);
    case PF_INT64:
        CONVERT(int64_t, INT64_MAX);
    case PF_FLOAT32:
        CONVERT(float, FLT_MAX);
    case PF_FLOAT64:
        CONVERT(double, FLT_MAX);
    }
}
