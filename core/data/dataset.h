/* A scan's measured frames, and nothing that is fitted to them. */
#pragma once

#include "core/data/preprocess.h"
#include "core/data/stream.h"
#include "params/config.h"

/* The frames that one rank has. A frame's *number* is its index in the source, and its *place* is
 * its index among this rank's frames. */
typedef struct {
    int64_t count;
    int64_t *sorted;  /* (count): their numbers, by the object's row that they start in */
    int64_t *numbers; /* (count): the number at each place; by group, and then as in `sorted` */
    int groups;       /* runs of places, one for each minibatch */
    int64_t *group_starts; /* (groups + 1): the first place of each */
} pf_local_frames;

/* What is known of each frame, on every rank and in the input's order. */
typedef struct {
    double *powers;       /* (frames): Σ I, over valid pixels */
    double *valid_pixels; /* (frames) */
    double (*moments)[3]; /* (frames): Σ I, Σ I y and Σ I x; NULL unless it is wanted */
    double *mean_frame;   /* (side, side), rolled like the counts; NULL unless it is wanted */
} pf_frame_summary;

/* Totals over the valid pixels of all frames that have arrived. */
typedef struct {
    double total_counts;
    double brightest_counts; /* in one frame */
    double masked_share;
    double nonzero_pixels;
    double counting_noise; /* the sum of pf_counting_noise() */
    double poisson_floor;  /* the Poisson cost of a perfect fit; 0 unless it is wanted */
    double checksum;       /* of all counts and masks */
    double excess_noise;   /* from pf_excess_noise(); 0 until that has been needed */
} pf_statistics;

typedef struct {
    const pf_scan_config *config;
    pf_pool *pool;
    pf_comm *comm;

    /* From the detector to the frames that engines get. */
    pf_source *source;
    pf_screening screening;
    pf_preprocessing preprocessing;
    const uint8_t *statuses; /* a pf_frame_status for each judged frame; NULL if all are good */
    int64_t judged_frames;   /* before any were dropped; 0 until they have been judged */

    int64_t total_frames;
    int64_t arrived_frames; /* all of those, once they have been read; 0 before */
    int64_t spare_frames;   /* that can still join in place, on one rank; see core/model/growth.h */
    int64_t area;           /* the pixels of a prepared frame */
    pf_local_frames local;
    pf_stream_spec stream_spec; /* completed by the memory plan */
    pf_stream stream;           /* the counts on the device, in photons */

    /* What loading is to work out besides the rest. */
    bool wants_mean_frame, wants_moments, wants_poisson_floor;
    pf_frame_summary summary;
    pf_statistics statistics;
} pf_dataset;

/* Starts a data set on an open source, which it then owns. With `automatic`, it mends what
 * screening finds unless the config says otherwise. `source` may be NULL after a failure. */
void pf_dataset_open(pf_dataset *data, pf_comm *comm, pf_pool *pool, const pf_scan_config *config,
                     pf_source *source, bool automatic);

/* Collective: completes the settings, screens the frames, and decides how they are preprocessed. */
bool pf_dataset_survey(pf_dataset *data);

/* Leaves out the frames that have been judged bad, unless the config keeps them. The survey must
 * then be repeated. The source stays open, so these are the same frames even if its file has
 * changed. */
void pf_dataset_drop_bad_frames(pf_dataset *data);

/* The frames that this rank's memory is allocated for. */
static inline int64_t pf_frame_room(const pf_dataset *data) {
    return data->local.count + data->spare_frames;
}

static inline bool pf_is_near_field(const pf_dataset *data) {
    return data->config->propagation == PF_NEAR_FIELD;
}

/* Whether the counts are known to fit 16 bits before they are read. */
static inline bool pf_has_compact_counts(const pf_dataset *data) {
    return data->source->compact && data->preprocessing.rebin == 1 &&
           data->screening.counts_per_photon == 1;
}

/* Where a pixel of a prepared frame lies once the beam has been rolled to pixel 0. */
int64_t pf_rolled_pixel(const pf_dataset *data, int64_t pixel);

/* Collective: takes `width` numbers for each of this rank's places, and returns them for all frames
 * in the input's order. NULL after a failure. */
double *pf_collect_rows(const pf_dataset *data, pf_pool *pool, const double *rows, int width);

/* Makes room for the parts of the summary that are wanted. */
void pf_allocate_summary(pf_dataset *data);

/* Fills in the statistics that follow from the summary, and fails if there are no counts at all.
 * `markers` are the pixels that were masked for their value. */
bool pf_conclude_statistics(pf_dataset *data, double markers);
