/* Virtual datasets. HDF5 reads what their sources lack as the fill value, without a word, and
 * follows a loop of sources until its stack ends. */
#pragma once

#include "io/h5.h"

/* Fails if a source is missing, has the wrong shape or needs a filter that we lack. Returns how far
 * along its first axis the dataset has data behind it, since an aborted scan leaves its sources
 * short; INT64_MAX if nothing is lacking, or it is not virtual. Needs pf_h5_enter(). */
int64_t pf_check_virtual(pf_context *context, const char *name, hid_t dataset);
