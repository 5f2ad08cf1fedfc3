#include "core/data/dataset.h"

#include "core/data/subset.h"
#include "core/optics/geometry.h"

#include <string.h>

/* No usual microscope, and no X-ray beam that is coherent enough, goes past these. */
#define HIGHEST_KEV 1500.0
#define HIGHEST_PHOTON_KEV 150.0

void pf_dataset_open(pf_dataset *data, pf_comm *comm, pf_pool *pool, const pf_scan_config *config,
                     pf_source *source, bool automatic) {
    *data = (pf_dataset){config, pool, comm, source};
    data->screening = (pf_screening){config->is.label, pf_is_near_field(data), automatic};
    if (!source || !pf_ok(pool->context))
        return;
    pf_mirror_positions(source);
    pf_rotate_positions(source, config->data.rotate_positions);
    if (pf_has_recorded_pixel(&config->data, source))
        pf_transpose_pair(source->settings.orientation, source->settings.pixel_m);
}

/* This cannot wait for the checks of the starting probe, as the wrong unit may leave the object too
 * large for any memory. */
static void check_energy(const pf_dataset *data) {
    const pf_data_config *settings = &data->source->settings;
    const char *label = data->config->is.label;
    if (settings->energy_kev > HIGHEST_KEV)
        pf_log(data->comm->context, PF_LOG_WARNING,
               "%s: the energy is %g keV; check its units, which may be eV", label,
               settings->energy_kev);
    else if (settings->energy_kev > HIGHEST_PHOTON_KEV && !settings->electrons &&
             data->config->data.energy_kev > 0)
        pf_log(data->comm->context, PF_LOG_WARNING,
               "%s: X-rays of %g keV are implausible; for electrons, set data.electron_data", label,
               settings->energy_kev);
}

bool pf_dataset_survey(pf_dataset *data) {
    pf_source *source = data->source;
    pf_context *context = data->comm->context;
    if (!source || !pf_ok(context))
        return false;
    if (source->object_pixel_m > 0)
        pf_scale_to_pixel(&source->settings, source->object_pixel_m,
                          (int)PF_MIN(source->shape[0], source->shape[1]));
    else
        check_energy(data);
    if (!pf_complete_settings(context, &source->settings, true) ||
        !pf_plan_preprocessing(data->comm, source, &data->screening, &data->preprocessing))
        return false;
    data->total_frames = source->frames;
    data->spare_frames = PF_MAX(source->planned_frames - source->frames, 0);
    data->arrived_frames = 0;
    data->area = (int64_t)data->preprocessing.side * data->preprocessing.side;
    return true;
}

void pf_dataset_drop_bad_frames(pf_dataset *data) {
    if (!data->config->data.keep_bad_frames)
        data->source = pf_subset_of(data->source, data->statuses);
}

int64_t pf_rolled_pixel(const pf_dataset *data, int64_t pixel) {
    int64_t side = data->preprocessing.side;
    const int *center = data->preprocessing.center;
    if (pf_is_near_field(data))
        return pixel;
    return pf_wrap(pixel / side - center[0], side) * side + pf_wrap(pixel - center[1], side);
}

double *pf_collect_rows(const pf_dataset *data, pf_pool *pool, const double *rows, int width) {
    double *all = PF_NEW(pool, double, data->total_frames *width);
    for (int64_t place = 0; all && rows && place < data->local.count; place++)
        memcpy(all + data->local.numbers[place] * width, rows + place * width,
               (size_t)width * sizeof *all);
    pf_all_reduce(data->comm, all, data->total_frames * width);
    return pf_ok(pool->context) ? all : NULL;
}

void pf_allocate_summary(pf_dataset *data) {
    int64_t frames = data->total_frames;
    data->summary = (pf_frame_summary){
        PF_NEW(data->pool, double, frames),
        PF_NEW(data->pool, double, frames),
        data->wants_moments ? pf_alloc(data->pool, frames, sizeof *data->summary.moments) : NULL,
        data->wants_mean_frame ? PF_NEW(data->pool, double, data->area) : NULL,
    };
}

bool pf_conclude_statistics(pf_dataset *data, double markers) {
    pf_context *context = data->comm->context;
    pf_statistics *statistics = &data->statistics;
    double valid_pixels = 0;
    *statistics = (pf_statistics){0};
    for (int64_t i = 0; i < data->arrived_frames; i++) {
        valid_pixels += data->summary.valid_pixels[i];
        statistics->total_counts += data->summary.powers[i];
        statistics->brightest_counts = fmax(statistics->brightest_counts, data->summary.powers[i]);
    }
    statistics->masked_share = 1 - valid_pixels / (double)(data->arrived_frames * data->area);
    if (markers > 0)
        pf_log(context, PF_LOG_NOTICE,
               "%s: masked %.0f pixels that hold no count: markers, overloads, or never written",
               data->config->is.label, markers);
    return statistics->total_counts > 0 ||
           pf_fail(context, PF_BAD_DATA,
                   "%s has no counts in any valid pixel; is the mask inverted?",
                   data->source->name);
}
