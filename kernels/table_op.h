/* Making a table of shifted probes, and the adjoint of that; see kernels/probe_table.h.
 *
 * The probe is filtered along its rows once for each shift, and each entry is one of those results
 * filtered along the columns. Both filters wrap round the frame's edge, as the far field's DFT
 * does. */
#pragma once

#include "kernels/pass.h"

enum { PF_SHIFT_REACH = 7, PF_SHIFT_TAPS = 2 * PF_SHIFT_REACH + 1 };

/* The shifts of a table's entries, which are sorted by that along x. */
typedef struct {
    uint8_t starts[PF_SHIFTS + 1]; /* the first entry with each shift along x */
    uint8_t along_y[PF_MAX_ENTRIES];
} pf_table_shifts;

typedef struct {
    int side, modes;
    pf_table_shifts shifts;
    /* shifted(n) = Σ taps[shift][i] probe(n + i − PF_SHIFT_REACH) */
    float taps[PF_SHIFTS][PF_SHIFT_TAPS];
    pf_complex *table; /* (entries, modes, side, side); the adjoint reads it */
    pf_complex
        *halfway; /* (PF_SHIFTS, modes, side, side): room for what lies between the filters */
    const pf_complex *probe; /* (modes, side, side) */

    /* The rest is for the adjoint. It also adds up the entries' illuminations, without shifting
     * them. So from sums of exit waves, it first takes the estimate's own share, which is an
     * entry's illumination times its probe. It adds the whole illumination times `probe` in the
     * end. */
    const float *illuminations;       /* (entries, side, side) */
    const pf_complex *shifted_probes; /* like `table`; NULL unless that has sums of exit waves */
    pf_complex *sum;                  /* like `probe` */
    float *illumination;              /* (side, side) */
} pf_table_op;

/* The length of a shift, in pixels. */
PF_INLINE double pf_table_shift(int shift) {
    return (shift + 0.5) / PF_SHIFTS - 0.5;
}

PF_INLINE int pf_entry_count(const pf_table_shifts *shifts) {
    return shifts->starts[PF_SHIFTS];
}
