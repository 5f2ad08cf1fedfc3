/* What can be said of a job without running it. */
#include "api/job.h"

#include "base/text.h"

static void add_scan(pf_pool *pool, pf_value *scans, pf_text *text, const pf_scan *scan) {
    const pf_geometry *geometry = &scan->geometry;
    const pf_stream_spec *stream = &scan->stream_spec;
    double extent[] = {(double)geometry->extent[0], (double)geometry->extent[1]};
    double center[] = {scan->recipe.center[0], scan->recipe.center[1]};
    pf_value *entry = pf_put(pool, scans, scan->config->is.label, PF_TREE);
    pf_put_number(pool, entry, "frames", PF_INTEGER, (double)geometry->frames);
    pf_put_number(pool, entry, "side", PF_INTEGER, geometry->side);
    pf_put_reals(pool, entry, "center", center, 2);
    pf_put_number(pool, entry, "energy_kev", PF_REAL, geometry->energy_kev);
    pf_put_number(pool, entry, "wavelength_m", PF_REAL, geometry->wavelength_m);
    pf_put_number(pool, entry, "distance_m", PF_REAL, geometry->distance_m);
    pf_put_reals(pool, entry, "object_pixel_m", geometry->pixel_m, 2);
    pf_put_reals(pool, entry, "object_shape", extent, 2);
    pf_put_number(pool, entry, "resident_frames", PF_INTEGER, (double)pf_resident_frames(stream));
    pf_put_number(pool, entry, "frames_per_block", PF_INTEGER, (double)stream->frames_per_block);

    pf_append(text, "scan %s\n", scan->config->is.label);
    pf_append(text, "  frames    %lld of %d × %d pixels, the beam at (%.0f, %.0f)\n",
              (long long)geometry->frames, geometry->side, geometry->side, center[0], center[1]);
    pf_append(text, "  geometry  %s field, %g keV (%.4g m), %g m to the detector\n",
              geometry->near_field ? "near" : "far", geometry->energy_kev, geometry->wavelength_m,
              geometry->distance_m);
    pf_append(text, "  object    %.0f × %.0f pixels of %.4g × %.4g m, which is %.4g × %.4g m\n",
              extent[0], extent[1], geometry->pixel_m[0], geometry->pixel_m[1],
              extent[0] * geometry->pixel_m[0], extent[1] * geometry->pixel_m[1]);
}

static void add_memory(pf_pool *pool, pf_value *report, const pf_budget *budget,
                       const pf_memory_plan *plan) {
    const struct {
        const char *name;
        int64_t bytes;
    } parts[] = {
        {"device_total", pf_device_total(plan)},
        {"device_available", budget->device_bytes},
        {"resident_frames", plan->resident},
        {"slots", plan->slots},
        {"fields", plan->fields},
        {"scratch", plan->scratch},
        {"host_total", pf_host_total(plan, budget)},
        {"host_available", budget->host_bytes},
    };
    pf_put_text(pool, report, "device", budget->name);
    pf_value *bytes = pf_put(pool, report, "bytes", PF_TREE);
    for (int i = 0; i < PF_COUNT(parts); i++)
        pf_put_number(pool, bytes, parts[i].name, PF_INTEGER, (double)parts[i].bytes);
}

static void check(ptyforge *job, pf_pool *pool, pf_scan *scans, ptyforge_format format) {
    const pf_config *config = job->config;
    pf_budget budget = pf_foresee_budget(&job->comm, pool, &config->device);
    pf_memory_plan plan;
    if (!pf_plan_memory(scans, config->scans.count, config, &budget, &plan))
        return;
    pf_text text = {.pool = pool};
    pf_value *report = pf_put(pool, NULL, NULL, PF_TREE),
             *entries = pf_put(pool, report, "scans", PF_TREE);
    for (int64_t i = 0; i < config->scans.count; i++)
        add_scan(pool, entries, &text, &scans[i]);
    add_memory(pool, report, &budget, &plan);
    pf_append(&text, "%s\n",
              pf_describe_memory_plan(pool, scans, config->scans.count, &budget, &plan));
    if (format == PTYFORGE_JSON)
        pf_leave_json(job, report);
    else
        pf_leave_text(job, pf_string(&text));
}

ptyforge_status ptyforge_check(ptyforge *job, ptyforge_format format) {
    pf_pool pool = {.context = &job->context};
    if (pf_begin_call(job) && pf_job_validate(job)) {
        pf_scan *scans = pf_job_survey(job, &pool);
        if (pf_agree(&job->comm))
            check(job, &pool, scans, format);
        pf_close_sources(scans, job->config->scans.count);
    }
    pf_pool_clear(&pool);
    return pf_end_call(job);
}
