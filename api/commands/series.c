#include "api/commands/series.h"

#include "api/given_starts.h"

#include <stdlib.h>
#include <string.h>

/* A scan stands out with a misfit of so many times the typical one, or this share of its power. */
#define OUTLYING_MISFIT 1.5
#define WEAK_POWER 0.25

/* Its values last until the job is next asked for a probe. They are NULL after a failure. */
static pf_storage probe_of(ptyforge *job, int64_t scan) {
    const char *label = pf_scan_config_at(job->config, scan)->is.label;
    const void *pixel_m, *values;
    int64_t shape[3];
    if (ptyforge_get(job, label, PTYFORGE_PIXEL_SIZE, &pixel_m, shape) ||
        ptyforge_get(job, label, PTYFORGE_PROBE, &values, shape))
        return (pf_storage){{NULL}};
    pf_storage probe = {{(pf_complex *)values, shape[0], shape[1], shape[2]},
                        .origin_m = {NAN, NAN}};
    memcpy(probe.pixel_m, pixel_m, sizeof probe.pixel_m);
    return probe;
}

pf_scan_figures pf_figures_of(ptyforge *job) {
    pf_scan_figures figures = {job->skipped ? NAN : pf_worst_misfit_to_noise(&job->run)};
    pf_pool pool = {.context = &job->context};
    if (job->skipped)
        pf_ptyr_read_numbers(&pool, job->result, "ptyforge/quality/misfit_to_noise",
                             &figures.misfit_to_noise, 1);
    pf_pool_clear(&pool);
    pf_image probe = probe_of(job, 0).image;
    figures.probe_power = probe.data ? pf_image_power(probe) : NAN;
    return figures;
}

static int by_value(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Of two middle values, it takes the better one: the lower misfit, and the higher power. */
pf_scan_figures pf_typical_figures(pf_context *context, const pf_scan_figures *scans,
                                   int64_t count) {
    pf_pool pool = {.context = context};
    double *misfits = PF_NEW(&pool, double, count), *powers = PF_NEW(&pool, double, count);
    pf_scan_figures typical = {NAN, NAN};
    size_t known = 0;
    for (int64_t i = 0; misfits && powers && i < count; i++)
        if (!isnan(scans[i].misfit_to_noise + scans[i].probe_power)) {
            misfits[known] = scans[i].misfit_to_noise;
            powers[known++] = scans[i].probe_power;
        }
    if (known) {
        qsort(misfits, known, sizeof *misfits, by_value);
        qsort(powers, known, sizeof *powers, by_value);
        typical = (pf_scan_figures){misfits[(known - 1) / 2], powers[known / 2]};
    }
    pf_pool_clear(&pool);
    return typical;
}

/* Without a beam, any image fits to within the noise, so the power is looked at too. */
pf_scan_verdict pf_judge_scan(pf_scan_figures scan, pf_scan_figures typical) {
    double misfit = scan.misfit_to_noise;
    if (isnan(misfit))
        return PF_NO_VERDICT;
    if (misfit > OUTLYING_MISFIT * typical.misfit_to_noise && misfit > OUTLYING_MISFIT)
        return PF_OUTLIER;
    if (scan.probe_power < WEAK_POWER * typical.probe_power)
        return PF_WEAK_SCAN;
    return misfit > PF_FAR_FROM_THE_NOISE ? PF_POOR_SCAN : PF_GOOD_SCAN;
}

const char *pf_verdict_name(pf_scan_verdict verdict) {
    static const char *const names[] = {[PF_GOOD_SCAN] = "good",
                                        [PF_POOR_SCAN] = "poor",
                                        [PF_OUTLIER] = "outlier",
                                        [PF_WEAK_SCAN] = "weak"};
    return names[verdict];
}

/* Bright measured scans may all be poor, but it takes another scan to show that. */
bool pf_is_sound(pf_scan_figures scan, pf_scan_figures typical) {
    pf_scan_verdict verdict = pf_judge_scan(scan, typical);
    return verdict == PF_GOOD_SCAN || (verdict == PF_POOR_SCAN && !isnan(typical.misfit_to_noise));
}

void pf_keep_probes(pf_chain *chain, ptyforge *job, int64_t index) {
    int64_t count = job->config->scans.count;
    pf_pool_clear(&chain->pool);
    chain->probes = PF_NEW(&chain->pool, pf_storage, count);
    chain->job = index;
    for (chain->count = 0; chain->probes && chain->count < count; chain->count++) {
        pf_storage probe = probe_of(job, chain->count);
        int64_t size = pf_image_size(&probe.image);
        pf_complex *copy = probe.image.data ? PF_NEW(&chain->pool, pf_complex, size) : NULL;
        if (!copy)
            return;
        probe.image.data = memcpy(copy, probe.image.data, (size_t)size * sizeof *copy);
        chain->probes[chain->count] = probe;
    }
}

bool pf_pass_on_probes(const pf_chain *chain, ptyforge *job) {
    if (!chain->count || ptyforge_validate(job) != PTYFORGE_OK)
        return false;
    const pf_config *config = job->config;
    for (int64_t i = 0; i < PF_MIN(chain->count, config->scans.count); i++)
        if (pf_begin_setting(job, true))
            pf_give_start(job, pf_scan_config_at(config, i)->is.label, PF_PROBE, chain->probes[i]);
    return true;
}
