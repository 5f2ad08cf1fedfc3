/* Each function serves both directions, so that what is read is what was written. */
#include "api/state.h"

#include "base/limits.h"
#include "core/model/frame_positions.h"
#include "core/model/probe_shift.h"
#include "core/model/sweep.h"
#include "params/json.h"

#include <string.h>

/* What every rank has a copy of. */
static void move_whole(pf_sections *file, const char *name, void *data, int64_t bytes) {
    int64_t place = pf_section(file, name, bytes);
    if (!file->writes || file->is_root)
        pf_sections_transfer(file, place, data, bytes);
}

static void fail_as_damaged(const pf_sections *file) {
    pf_fail(file->pool->context, PF_BAD_DATA, "cannot resume from %s: it is damaged", file->name);
}

typedef struct {
    int64_t engine; /* its index; -1 before the first iteration */
    int64_t iteration, iterations;
    double seconds, errors[PF_ERRORS];
} stored_record;

static void convert_record(const pf_run *run, const pf_sections *file, pf_record *record,
                           stored_record *stored) {
    if (file->writes) {
        *stored = (stored_record){-1, record->iteration,
                                  record->iterations - run->earlier_iterations, record->seconds};
        memcpy(stored->errors, record->errors, sizeof stored->errors);
        for (int64_t before = 0; before < stored->iterations;)
            before += run->lengths[++stored->engine];
    } else if (stored->engine >= 0 && stored->engine < run->config->engines.count) {
        const pf_engine_config *engine = pf_engine_config_at(run->config, stored->engine);
        *record = (pf_record){engine->is.name, stored->iteration, stored->iterations,
                              engine->numiter, stored->seconds};
        memcpy(record->errors, stored->errors, sizeof stored->errors);
    } else if (record != &run->latest) {
        fail_as_damaged(file);
    }
}

/* The latest comes last. */
static void move_records(pf_run *run, pf_sections *file) {
    int64_t size = sizeof(stored_record);
    int64_t count = file->writes ? run->record_count - run->earlier_records + 1
                                 : pf_section_size(file, "records") / size;
    stored_record *stored = PF_NEW(file->pool, stored_record, count);
    for (int64_t i = 0; stored && file->writes && i < count; i++)
        convert_record(run, file,
                       i + 1 < count ? &run->records[run->earlier_records + i] : &run->latest,
                       &stored[i]);
    move_whole(file, "records", stored, count * size);
    for (int64_t i = 0; stored && !file->writes && i < count && pf_ok(file->pool->context); i++) {
        pf_record record;
        convert_record(run, file, i + 1 < count ? &record : &run->latest, &stored[i]);
        if (i + 1 < count && pf_ok(file->pool->context))
            pf_run_add_record(run, record);
    }
}

static bool counters_agree(const pf_run *run) {
    int64_t count = run->config->engines.count, total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (run->lengths[i] < 0 || run->lengths[i] > pf_engine_config_at(run->config, i)->numiter)
            return false;
        total += run->lengths[i];
    }
    if (run->engine_index == count)
        return total == run->iterations && run->iteration == 0;
    if (run->engine_index < 0 || run->engine_index >= count)
        return false;
    const pf_engine_config *engine = pf_engine_config_at(run->config, run->engine_index);
    return total == run->iterations && run->iteration == run->lengths[run->engine_index] &&
           run->iteration < engine->numiter &&
           run->iteration / engine->numiter_contiguous <= run->record_count;
}

/* The engines that the recipe has written so far take the place of those that it starts with. */
static void move_recipe(pf_run *run, pf_sections *file) {
    pf_recipe *recipe = &run->recipe;
    pf_pool *pool = run->experiment->pool;
    char *text = file->writes ? (char *)pf_json_print(file->pool, recipe->engines, false) : NULL;
    int64_t length = text ? (int64_t)strlen(text)
                          : PF_MIN(pf_section_size(file, PF_RECIPE_SECTION), PF_LARGEST_CONFIG);
    text = text ? text : PF_NEW(file->pool, char, length + 1);
    move_whole(file, PF_RECIPE_SECTION, text, length);
    move_whole(file, "recipe/memory", &recipe->memory, sizeof recipe->memory);
    if (file->writes || !pf_ok(pool->context))
        return;
    recipe->engines = pf_json_try(pool, text);
    if (recipe->engines &&
        recipe->engines->count <= run->config->engines.count + PF_MAX_ADDED_STAGES)
        pf_replace_engines(pool, (pf_config *)run->config, recipe->engines);
    else
        fail_as_damaged(file);
    if (!pf_recipe_has_room(recipe, run->experiment))
        fail_as_damaged(file);
}

static void move_run(pf_run *run, pf_sections *file) {
    if (run->config->recipe.acts)
        move_recipe(run, file);
    int64_t engines = run->config->engines.count;
    move_whole(file, "engine_index", &run->engine_index, sizeof run->engine_index);
    move_whole(file, "iteration", &run->iteration, sizeof run->iteration);
    move_whole(file, "iterations", &run->iterations, sizeof run->iterations);
    move_whole(file, "seconds", &run->seconds, sizeof run->seconds);
    move_whole(file, "group_seconds", &run->group_seconds, sizeof run->group_seconds);
    move_whole(file, "lengths", run->lengths, engines * (int64_t)sizeof *run->lengths);
    move_whole(file, "ml_types", run->ml_types,
               engines * run->config->scans.count * (int64_t)sizeof *run->ml_types);
    move_records(run, file);
    if (!file->writes && !counters_agree(run))
        fail_as_damaged(file);
}

/* The fields have the shapes that the last engine to have run gave them. Without this section, they
 * have the widest margin that any engine of the config names. */
static void move_arrangement(pf_run *run, pf_sections *file) {
    static const char name[] = "margin_follows_engines";
    if (!file->writes)
        run->keeps_widest_margin = !pf_member(file->index, name);
    if (!run->keeps_widest_margin)
        pf_section(file, name, 0);
    for (int64_t i = 0; !file->writes && i < run->engine_index + (run->iteration > 0) &&
                        pf_ok(file->pool->context);
         i++)
        pf_run_arrange(run, i);
    if (!file->writes && run->iterations == 0 && pf_ok(file->pool->context))
        pf_run_arrange(run, 0);
}

/* The sections of one scan, whose names start with its index. Those of an unknown go with its
 * owner, and those of an engine with its problem's first scan. */
typedef struct {
    pf_sections *file;
    pf_forward *model;
} part;

static const char *name_in(part of, const char *name) {
    return pf_format(of.file->pool, "%d/%s", of.model->index, name);
}

/* The section is empty, and is there if the problem shifts its probes. */
static void move_what_shifts(pf_sections *file, pf_problem *problem) {
    const char *name = name_in((part){file, problem->models}, "shifts_probes");
    if (file->writes && problem->shifts_probes)
        pf_section(file, name, 0);
    if (!file->writes && pf_ok(file->pool->context))
        pf_set_what_shifts(problem, pf_member(file->index, name));
}

static void expect(part of, const char *name, const void *own, int64_t bytes, const char *what) {
    pf_sections *file = of.file;
    name = name_in(of, name);
    void *stored = file->writes ? (void *)own : pf_alloc(file->pool, bytes, 1);
    move_whole(file, name, stored, bytes);
    if (stored && memcmp(stored, own, (size_t)bytes) != 0)
        pf_fail(file->pool->context, PF_BAD_DATA,
                "cannot resume from %s: it was made from other data; the scan \"%s\" differs in %s",
                file->name, pf_label_of(of.model), what);
}

static void expect_same_data(part of) {
    const pf_geometry *geometry = &of.model->geometry;
    const pf_dataset *data = of.model->data;
    int64_t side = geometry->side;
    double optics[] = {geometry->wavelength_m, geometry->distance_m, geometry->pixel_m[0],
                       geometry->pixel_m[1]};
    int64_t center[] = {data->preprocessing.center[0], data->preprocessing.center[1]};
    expect(of, "frames", &geometry->frames, sizeof geometry->frames, "its number of frames");
    expect(of, "side", &side, sizeof side, "the size of its frames");
    expect(of, "optics", optics, sizeof optics, "its wavelength, distance or pixel size");
    expect(of, "positions", data->source->positions_m,
           geometry->frames * (int64_t)sizeof *data->source->positions_m, "its positions");
    expect(of, "checksum", &data->statistics.checksum, sizeof(double), "its counts or its mask");
    expect(of, "center", center, sizeof center, "the centre of its beam");
}

/* Through the host, a piece at a time. */
static void move_from_device(part of, int64_t place, void *data, int64_t bytes) {
    enum { PIECE = 8 << 20 };
    pf_pool pool = {.context = of.file->pool->context};
    char *stage = pf_alloc(&pool, PF_MIN(bytes, PIECE), 1);
    for (int64_t done = 0; done < bytes && pf_ok(pool.context); done += PIECE) {
        int64_t size = PF_MIN(bytes - done, PIECE);
        if (of.file->writes)
            pf_device_copy_now(of.model->pipeline.device, stage, (char *)data + done, size);
        pf_sections_transfer(of.file, place + done, stage, size);
        if (!of.file->writes)
            pf_device_copy_now(of.model->pipeline.device, (char *)data + done, stage, size);
    }
    pf_pool_clear(&pool);
}

/* A row is written by its owner, and read by all who hold it. */
static void move_field(part of, const char *name, pf_field *field) {
    const pf_space *space = field->space;
    int64_t all_rows = pf_all_rows(space), first = pf_first_held_row(space);
    int64_t row_bytes = space->columns * (int64_t)sizeof(pf_complex);
    int64_t place = pf_section(of.file, name_in(of, name), space->planes * all_rows * row_bytes);
    pf_range rows = of.file->writes ? space->owned : (pf_range){0, space->rows};
    for (int64_t plane = 0; plane < space->planes; plane++)
        move_from_device(of, place + (plane * all_rows + first + rows.begin) * row_bytes,
                         field->data + (plane * space->rows + rows.begin) * space->columns,
                         pf_length(rows) * row_bytes);
    field->halo_is_stale &= of.file->writes;
}

/* `width` numbers for each frame, stored in the input's order. */
static void move_rows(part of, const char *name, double *rows, int width) {
    const pf_dataset *data = of.model->data;
    int64_t size = width * (int64_t)sizeof *rows;
    int64_t place = pf_section(of.file, name_in(of, name), data->total_frames * size);
    for (int64_t i = 0; i < data->local.count; i++)
        pf_sections_transfer(of.file, place + data->local.numbers[i] * size, rows + i * width,
                             size);
}

static void move_numbers(part of, const char *name, const pf_unknown *unknown, double *numbers) {
    if (unknown->rule.distribution == PF_PER_FRAME)
        move_rows(of, name, numbers, unknown->rule.width);
    else
        move_whole(of.file, name_in(of, name), numbers, pf_numbers_bytes(unknown));
}

static void move_unknown(pf_sections *file, pf_unknown *unknown, int work_fields) {
    part of = {file, unknown->owner};
    const pf_storage_rule *rule = &unknown->rule;
    if (!pf_is_field(unknown))
        move_numbers(of, rule->name, unknown, unknown->numbers);
    else if (!rule->is_derived)
        move_field(of, rule->name, &unknown->value);
    if (rule->velocity_name)
        move_numbers(of, rule->velocity_name, unknown, unknown->velocities);
    for (int i = 0; i < work_fields; i++)
        move_field(of, pf_format(file->pool, "%s/%d", rule->name, i), &unknown->work[i]);
}

static void move_waves(part of) {
    const pf_dataset *data = of.model->data;
    int64_t size = data->stream_spec.wave_bytes;
    int64_t place = pf_section(of.file, name_in(of, "waves"), data->total_frames * size);
    pf_sweep sweep = pf_sweep_all(of.model, of.file->writes ? PF_READ_WAVES : PF_WRITE_WAVES);
    while (pf_sweep_next(&sweep))
        for (int64_t i = 0; i < sweep.block.count; i++)
            move_from_device(of, place + data->local.numbers[sweep.block.first + i] * size,
                             (char *)sweep.block.waves + i * size, size);
}

static void move_model(part of, bool keeps_waves) {
    pf_forward *model = of.model;
    int64_t has_waves = keeps_waves && model->waves_are_current;
    if (model->frame_errors)
        move_rows(of, "frame_errors", *model->frame_errors, PF_ERRORS);
    if (model->unknowns[PF_POSITIONS] && !of.file->writes) {
        if (!pf_offsets_fit(model))
            fail_as_damaged(of.file);
        pf_place_frames(model, pf_offsets_of(model));
    }
    move_whole(of.file, name_in(of, "has_waves"), &has_waves, sizeof has_waves);
    if (!of.file->writes)
        model->waves_are_current = has_waves && keeps_waves;
    if (has_waves && keeps_waves)
        move_waves(of);
}

/* Format version 1 has one section for the states of all algorithms, with these numbers in it. */
static void read_state_of_version_1(part of, const char *name, double *number) {
    static const char *const names[] = {"ml_type",      "data_cost",      "cost",
                                        "smoothing",    "probe_scale",    "object_norm",
                                        "probe_norm",   "probe_was_free", "coarse_weight",
                                        "plain_length", "last_cost",      "streak"};
    double numbers[PF_COUNT(names)] = {0};
    move_whole(of.file, name_in(of, "engine"), numbers, sizeof numbers);
    for (int i = 0; i < PF_COUNT(names); i++)
        if (strcmp(names[i], name) == 0)
            *number = numbers[i];
}

static void move_engine(pf_sections *file, const pf_algorithm *algorithm, const pf_engine *engine) {
    part of = {file, engine->problem->models};
    for (int i = 0; i < algorithm->state_count; i++) {
        const char *name = algorithm->state[i].name;
        double *number = (double *)((char *)engine->state + algorithm->state[i].offset);
        if (!file->writes && file->version == 1)
            read_state_of_version_1(of, name, number);
        else
            move_whole(file, name_in(of, pf_format(file->pool, "engine/%s", name)), number,
                       sizeof *number);
    }
}

/* What the engine that is to go on has built up. One that has yet to start takes over only waves.
 */
static pf_requirements kept_by_engine(const pf_run *run) {
    if (pf_run_is_finished(run))
        return (pf_requirements){0};
    pf_requirements all =
        pf_requirements_of_engine(pf_engine_config_at(run->config, run->engine_index));
    return run->iteration > 0 ? all : (pf_requirements){.exit_waves = all.exit_waves};
}

void pf_move_state(ptyforge *job, pf_sections *file) {
    pf_experiment *experiment = job->experiment;
    pf_run *run = &job->run;
    for (int i = 0; i < experiment->scan_count; i++)
        expect_same_data((part){file, &experiment->models[i]});
    move_run(run, file);
    move_arrangement(run, file);
    if (!pf_ok(&job->context))
        return;
    for (int i = 0; i < experiment->problem_count; i++)
        move_what_shifts(file, &experiment->problems[i]);
    pf_requirements kept = kept_by_engine(run);
    for (int i = 0; run->iteration > 0 && i < experiment->problem_count; i++)
        move_engine(file, pf_algorithm_of(pf_engine_config_at(run->config, run->engine_index)),
                    &run->engines[i]);
    for (int i = 0; i < experiment->unknown_count; i++)
        move_unknown(file, &experiment->unknowns[i],
                     kept.work_fields[experiment->unknowns[i].role]);
    for (int i = 0; i < experiment->scan_count && pf_ok(&job->context); i++)
        move_model((part){file, &experiment->models[i]}, kept.exit_waves);
}

/* A value counts twice, as the result before the sections holds it too. */
double pf_state_bytes(const ptyforge *job) {
    const pf_experiment *experiment = job->experiment;
    pf_requirements kept = kept_by_engine(&job->run);
    double bytes = 0;
    for (int i = 0; i < experiment->unknown_count; i++) {
        const pf_unknown *unknown = &experiment->unknowns[i];
        const pf_space *space = &unknown->space;
        bytes +=
            (double)((2 + kept.work_fields[unknown->role]) * space->planes * pf_all_rows(space)) *
            (double)space->columns * sizeof(pf_complex);
    }
    for (int i = 0; kept.exit_waves && i < experiment->scan_count; i++)
        bytes += (double)experiment->datasets[i].total_frames *
                 (double)experiment->datasets[i].stream_spec.wave_bytes;
    return bytes;
}
