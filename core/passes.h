/* What engines do with a scan's frames. A sweep over the blocks may do several of these to each. */
#pragma once

#include "core/scan.h"

static inline pf_sweep pf_scan_sweep(pf_scan *scan, unsigned access) {
    return (pf_sweep){&scan->stream, access};
}

void pf_scan_pass(pf_scan *scan, const pf_block *block, const pf_pass *pass);

/* Sets the exit waves to PO. */
void pf_scan_start_waves(pf_scan *scan);

/* Empties the object's sum, and returns it as the target of a gradient pass. */
pf_object_sum pf_scan_clear_object_sum(pf_scan *scan, bool weighted);

/* Add a block's exit waves. */
void pf_scan_add_to_object(pf_scan *scan, const pf_block *block);
void pf_scan_add_to_probe(pf_scan *scan, const pf_block *block);

/* Collective: completes the probe's sum. */
void pf_scan_take_probe_sum(pf_scan *scan, bool weighted);

/* Collective: the totals over all frames of the first `count` rows of the table of sums. The rows
 * themselves are left in `scan->sums`. */
void pf_scan_totals(pf_scan *scan, int count, double *totals);
