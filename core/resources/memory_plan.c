#include "core/resources/memory_plan.h"

#include "base/text.h"
#include "core/data/ingest.h"
#include "core/model/forward.h"
#include "core/model/halo.h"

/* A block of this size moves at the bus's full rate; a larger one only takes room from residents.
 */
#define BEST_BLOCK_BYTES (INT64_C(64) << 20)
enum { MIN_BLOCKS = 16 };

/* The parts of the room that slots, and then scratch, may take while streaming. Exit waves are slow
 * to move, so residents matter most; counts alone move faster than they are computed on, and then
 * it is large batches that matter. */
static double slot_share(const pf_forward *model) {
    return model->problem->requirements->exit_waves ? 0.125 : 0.3;
}

static double scratch_share(const pf_forward *model) {
    return model->problem->requirements->exit_waves ? 0.125 : 0.9;
}

/* All that is neither frames nor scratch. An unknown counts for its owner. */
static int64_t fixed_bytes(const pf_forward *model, const pf_budget *budget) {
    int64_t bytes = pf_forward_bytes(model);
    PF_EACH_UNKNOWN (unknown, model->problem, PF_ALL_ROLES)
        if (unknown->owner == model)
            bytes += pf_unknown_bytes(unknown, budget->is_gpu);
    return bytes;
}

static int64_t frame_bytes(const pf_forward *model) {
    int64_t count_size = pf_count_size(pf_has_compact_counts(model->data));
    return model->data->stream_spec.area * count_size + model->data->stream_spec.wave_bytes;
}

static int64_t scratch_bytes(const pf_forward *model, const pf_budget *budget, int64_t batch) {
    pf_plan_spec spec = model->plan_spec;
    spec.batch = batch;
    return pf_pipeline_bytes(budget->backend, &spec);
}

/* The largest batch up to `most` whose scratch fits in `room`; 1 if none does. */
static int64_t fit_batch(const pf_forward *model, const pf_budget *budget, int64_t most,
                         int64_t room) {
    int64_t least = 1;
    while (least < most) {
        int64_t middle = (least + most + 1) / 2;
        if (scratch_bytes(model, budget, middle) <= room)
            least = middle;
        else
            most = middle - 1;
    }
    return least;
}

/* One frame at a time, through one slot. */
static int64_t least_bytes(const pf_forward *model, const pf_budget *budget) {
    return fixed_bytes(model, budget) + scratch_bytes(model, budget, 1) +
           PF_MIN(model->data->stream_spec.frames, 1) * frame_bytes(model);
}

static int64_t best_batch(const pf_forward *model, const pf_budget *budget) {
    int64_t best = budget->backend->best_batch(&model->plan_spec);
    return pf_clamp(best, 1, PF_MAX(model->data->stream_spec.frames, 1));
}

static int64_t most_bytes(const pf_forward *model, const pf_budget *budget) {
    return fixed_bytes(model, budget) + scratch_bytes(model, budget, best_batch(model, budget)) +
           model->data->stream_spec.frames * frame_bytes(model);
}

int64_t pf_wanted_device_bytes(const pf_experiment *experiment, const pf_device *device) {
    pf_budget unbounded = {device->backend, device->is_gpu};
    int64_t bytes = 0;
    for (int i = 0; i < experiment->scan_count; i++)
        bytes += most_bytes(&experiment->models[i], &unbounded);
    return bytes;
}

/* `room` is for scratch and frames. */
static void plan_streaming(pf_forward *model, const pf_config *config, const pf_budget *budget,
                           int64_t room) {
    pf_stream_spec *stream = &model->data->stream_spec;
    int64_t frame = frame_bytes(model), least_scratch = scratch_bytes(model, budget, 1);
    int64_t capacity = (room - least_scratch) / frame; /* in frames */
    stream->slots = (int)PF_MIN(config->device.streams, capacity);
    int64_t block = PF_MIN(BEST_BLOCK_BYTES / frame,
                           (int64_t)(slot_share(model) * (double)capacity) / stream->slots);
    block = PF_MAX(PF_MIN(block, stream->frames / MIN_BLOCKS), 1);
    if (config->frames_per_block != PF_UNSET &&
        config->frames_per_block <= capacity / stream->slots)
        block = PF_MIN(config->frames_per_block, stream->frames);
    else if (config->frames_per_block != PF_UNSET)
        pf_log(model->data->comm->context, PF_LOG_NOTICE,
               "%d blocks of %lld frames do not fit on the device; using blocks of %lld",
               stream->slots, (long long)config->frames_per_block, (long long)block);
    stream->frames_per_block = block;

    room -= stream->slots * block * frame;
    model->plan_spec.batch =
        fit_batch(model, budget, PF_MIN(best_batch(model, budget), block),
                  least_scratch + (int64_t)(scratch_share(model) * (double)(room - least_scratch)));
    room -= scratch_bytes(model, budget, model->plan_spec.batch);
    stream->resident_blocks =
        PF_MIN(room / (block * frame), pf_ceil_div(stream->frames, block) - 1);
}

static void plan_model(pf_forward *model, const pf_config *config, const pf_budget *budget,
                       int64_t allowance) {
    pf_stream_spec *stream = &model->data->stream_spec;
    int64_t room = allowance - fixed_bytes(model, budget);
    int64_t beside_frames = room - stream->frames * frame_bytes(model),
            best = best_batch(model, budget);
    /* Smaller batches cost less than streaming does, up to a point. */
    if (scratch_bytes(model, budget, stream->frames > 1 ? pf_ceil_div(best, 32) : 1) >
        beside_frames) {
        plan_streaming(model, config, budget, room);
        return;
    }
    model->plan_spec.batch = fit_batch(model, budget, best, beside_frames);
    stream->frames_per_block = PF_MAX(stream->frames, 1);
    stream->resident_blocks = stream->frames > 0;
    stream->slots = 0;
}

static void add_to_plan(const pf_forward *model, const pf_budget *budget, pf_memory_plan *plan) {
    const pf_stream_spec *stream = &model->data->stream_spec;
    int64_t resident = pf_resident_frames(stream), frame = frame_bytes(model);
    plan->fields += fixed_bytes(model, budget);
    plan->scratch += scratch_bytes(model, budget, model->plan_spec.batch);
    plan->resident += resident * frame;
    plan->slots += stream->slots * stream->frames_per_block * frame;
    plan->evicted += (stream->frames - resident) * frame;

    /* To write a result, rank 0 holds each whole field and the file that is made of it. */
    int64_t saving = 0;
    PF_EACH_UNKNOWN (unknown, model->problem, PF_ALL_ROLES) {
        const pf_space *space = &unknown->space;
        if (unknown->owner != model || !pf_is_field(unknown))
            continue;
        int64_t rows = space->comm->rank == 0 ? 2 * pf_all_rows(space) : space->rows;
        saving += space->planes * rows * space->columns * (int64_t)sizeof(pf_complex);
        plan->host_other += pf_halo_buffer_sizes(space, budget->is_gpu).staging;
    }
    plan->host_other += PF_MAX(saving, pf_ingestion_bytes(model->data));
}

int64_t pf_host_total(const pf_memory_plan *plan, const pf_budget *budget) {
    return plan->evicted + plan->host_other + (budget->is_gpu ? 0 : pf_device_total(plan));
}

static bool fail_on_device(const pf_forward *model, const pf_budget *budget, int64_t least) {
    return pf_fail(
        model->data->comm->context, PF_NO_RESOURCE,
        "not enough memory on %s: the job needs at least %s with every frame streamed (the "
        "object has %lld × %lld pixels), and %s %s. It would help to %s, or to use more "
        "ranks, fewer modes or smaller frames",
        budget->name, pf_bytes((double)least).text, (long long)model->geometry.grid->extent[0],
        (long long)model->geometry.grid->extent[1],
        budget->limited ? "device.memory_limit is" : "what is available is",
        pf_bytes((double)budget->device_bytes).text,
        budget->limited ? "raise device.memory_limit" : "free some memory");
}

/* A job can do without its tables of shifted probes. */
static void drop_tables_unless_they_fit(pf_experiment *experiment, const pf_budget *budget) {
    int64_t least = 0;
    for (int i = 0; i < experiment->scan_count; i++)
        least += least_bytes(&experiment->models[i], budget);
    for (int i = 0; least > budget->device_bytes && i < experiment->scan_count; i++)
        experiment->models[i].plan_spec.table_modes = 0;
}

bool pf_plan_memory(pf_experiment *experiment, const pf_budget *budget, pf_memory_plan *plan) {
    pf_forward *models = experiment->models;
    int count = experiment->scan_count;
    int64_t least = 0, most = 0;
    drop_tables_unless_they_fit(experiment, budget);
    for (int i = 0; i < count; i++) {
        least += least_bytes(&models[i], budget);
        most += most_bytes(&models[i], budget);
    }
    if (least > budget->device_bytes)
        return fail_on_device(models, budget, least);

    /* What is left over the least goes to the scans in proportion to what they can use. */
    double share = (double)(budget->device_bytes - least) / (double)PF_MAX(most - least, 1);
    *plan = (pf_memory_plan){0};
    for (int i = 0; i < count; i++) {
        int64_t base = least_bytes(&models[i], budget),
                wish = most_bytes(&models[i], budget) - base;
        plan_model(&models[i], experiment->config, budget,
                   base + (most <= budget->device_bytes ? wish : (int64_t)(share * (double)wish)));
        add_to_plan(&models[i], budget, plan);
    }
    if (pf_host_total(plan, budget) <= budget->host_bytes)
        return true;
    return pf_fail(
        experiment->comm->context, PF_NO_RESOURCE,
        "not enough host memory: the job needs %s, and what is available to this rank is %s. "
        "It would help to use more memory or nodes, fewer modes, or ML alone, which keeps no "
        "exit waves",
        pf_bytes((double)pf_host_total(plan, budget)).text,
        pf_bytes((double)budget->host_bytes).text);
}

const char *pf_describe_memory_plan(pf_pool *pool, const pf_experiment *experiment,
                                    const pf_budget *budget, const pf_memory_plan *plan) {
    pf_text text = {.pool = pool};
    pf_append(&text,
              "memory plan%s: %s takes %s of %s (frames %s, slots %s, fields %s, scratch %s); the "
              "host %s of %s",
              experiment->comm->size > 1 ? " of rank 0" : "", budget->name,
              pf_bytes((double)pf_device_total(plan)).text,
              pf_bytes((double)budget->device_bytes).text, pf_bytes((double)plan->resident).text,
              pf_bytes((double)plan->slots).text, pf_bytes((double)plan->fields).text,
              pf_bytes((double)plan->scratch).text,
              pf_bytes((double)pf_host_total(plan, budget)).text,
              pf_bytes((double)budget->host_bytes).text);
    for (int i = 0; i < experiment->scan_count; i++) {
        const pf_forward *model = &experiment->models[i];
        const pf_stream_spec *stream = &model->data->stream_spec;
        if (!stream->slots)
            pf_append(&text, "\n  %s: all %lld frames are resident", pf_label_of(model),
                      (long long)stream->frames);
        else
            pf_append(
                &text,
                "\n  %s: %lld of %lld frames are resident; the rest are streamed in blocks of %lld "
                "through %d slots",
                pf_label_of(model), (long long)pf_resident_frames(stream),
                (long long)stream->frames, (long long)stream->frames_per_block, stream->slots);
    }
    return pf_string(&text);
}
