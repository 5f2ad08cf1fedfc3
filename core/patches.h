/* A scan's stack of patches, for one batch of frames at a time. kernels/patch.h has the idea. */
#pragma once

#include "core/scan.h"

/* What pf_patches_open() takes for a batch of that size. */
int64_t pf_patches_bytes(const pf_scan *scan, int64_t batch);
void pf_patches_open(pf_scan *scan);

/* Gathers the task's frames from a field shaped like the object. */
void pf_gather_patches(const pf_scan *scan, const pf_task *task, const pf_placement *placements,
                       const pf_complex *field, pf_complex *patches);

/* The same task on the stack, which is filled from the object unless it holds those frames. */
pf_task pf_on_patches(pf_scan *scan, const pf_task *task);

/* The stack as a space of fields, for that many frames. */
pf_space pf_patch_space(const pf_scan *scan, int64_t count);

/* Empties the stack's sums for that many frames, and returns them as a target. */
pf_object_sum pf_clear_patch_sums(const pf_scan *scan, int64_t count, bool weighted);

/* Adds the stack's sums for the task's frames to `target`. */
void pf_scatter_patches(const pf_scan *scan, const pf_task *task, pf_object_sum target);
