/* A simulated job that uses every kind of operation, and a fingerprint of its result. */
#pragma once

#include "check.h"
#include "ptyforge.h"

static inline ptyforge *small_job(const char *device) {
    ptyforge *job = ptyforge_create(
        "{\"scans\": {\"s\": {\"coherence\": {\"num_probe_modes\": 2},"
        "  \"data\": {\"name\": \"MoonFlowerScan\", \"shape\": 16, \"num_frames\": 40, "
        "\"photons\": 1e5}}},"
        " \"engines\": {"
        "  \"a\": {\"name\": \"DM\", \"numiter\": 2, \"probe_update_start\": 1, "
        "\"probe_center_tol\": 0,"
        "        \"probe_fourier_support\": 0.6, \"obj_smooth_std\": 1, "
        "\"overlap_max_iterations\": 2},"
        "  \"b\": {\"name\": \"ML\", \"numiter\": 2, \"probe_update_start\": 0, \"reg_del2\": true,"
        "        \"floating_intensities\": true, \"wavefield_precond\": true, \"smooth_gradient\": "
        "1}}}");
    ptyforge_set(job, "device.type", device);
    return job;
}

/* Finishes and destroys the job. Returns a hash of its object's bits; 0 after a failure, and on
 * ranks other than 0. */
static inline uint64_t fingerprint(ptyforge *job) {
    const void *object = NULL;
    int64_t shape[3];
    uint64_t hash = 0;
    if (!ptyforge_iterate(job, INT64_MAX) &&
        !ptyforge_get(job, NULL, PTYFORGE_OBJECT, &object, shape))
        for (int64_t i = 0; object && i < 8 * shape[0] * shape[1] * shape[2]; i++)
            hash = (hash ^ ((const unsigned char *)object)[i]) * 1099511628211U + 1;
    ptyforge_destroy(job);
    return hash;
}
