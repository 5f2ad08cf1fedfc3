/* The parts of a dataset that have no storage: chunks that were never written, and what lies past
 * the end of an external raw file. These functions need pf_h5_enter(). */
#pragma once

#include "io/hdf5/reader.h"

/* Sets the reader's members that say what is stored. `creation` is the dataset's property list. */
bool pf_inspect_storage(pf_pool *pool, hid_t creation, pf_h5_reader *reader);

/* The reader's `unwritten_chunks`, which are counted now if they have not been. */
int64_t pf_unwritten_chunks(pf_pool *pool, const pf_h5_reader *reader);

/* Fails if the request reaches past the dataset's shape or the end of a raw file. */
bool pf_check_stored(const pf_h5_reader *reader, const pf_h5_request *request);

/* Marks each requested value as PF_PRESENT or PF_UNWRITTEN. */
bool pf_mark_unwritten(const pf_h5_reader *reader, const pf_h5_request *request);
