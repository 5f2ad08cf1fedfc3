/* What the table cannot say: short forms, and rules that tie keys to each other. */
#include "params/validate.h"

#include "base/maths.h"
#include "base/path.h"
#include "params/template.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void check_template(pf_validator *validator, const char *path, const char *template) {
    const char *fault = NULL;
    if (template && !*template)
        fault = "found \"\"; allowed: a file name";
    else if (template)
        pf_template_fill(validator->pool, template, &(pf_template_values){.run = "", .engine = ""},
                         &fault);
    if (fault)
        pf_note_fault(validator, path, fault);
}

static void read_device_type(pf_validator *validator, pf_device_config *device) {
    const char *text = device->type_text ? device->type_text : "auto";
    const char *digits = strncasecmp(text, "cuda:", 5) == 0 ? text + 5 : "";
    bool numbered =
        *digits && strlen(digits) <= 3 && strspn(digits, "0123456789") == strlen(digits);
    device->index = numbered ? (int)strtol(digits, NULL, 10) : -1;
    if (numbered || strcasecmp(text, "cuda") == 0)
        device->type = PF_CUDA_DEVICE;
    else if (strcasecmp(text, "cpu") == 0)
        device->type = PF_CPU_DEVICE;
    else if (strcasecmp(text, "auto") != 0)
        pf_note_fault(validator, "device.type",
                      pf_format(validator->pool,
                                "found \"%s\"; allowed: \"auto\", \"cpu\", \"cuda\" "
                                "or \"cuda:N\"",
                                text));
}

typedef struct {
    pf_validator *validator;
    const char *group, *label;
} block;

static const char *path_in(block at, const char *key) {
    return pf_format(at.validator->pool, "%s.%s.%s", at.group, at.label, key);
}

static void fault_in(block at, const char *key, const char *text) {
    pf_note_fault(at.validator, path_in(at, key), text);
}

/* The model that `illumination` or `sample` names when it is a string. */
static int model_of_word(block at, const char *key, const char *word, pf_recon_config *recon) {
    pf_pool *pool = at.validator->pool;
    if (strcasecmp(word, "stxm") == 0)
        return PF_STXM_MODEL;
    if (pf_ends_with(word, ".ptyr")) {
        recon->rfile = pf_find_input(pool, at.validator->folder, word);
        pf_put_text(pool, at.validator->inputs, NULL, recon->rfile);
        return PF_RECON_MODEL;
    }
    if (!strcasecmp(word, "moon") || !strcasecmp(word, "flower") || !strcasecmp(word, "tree"))
        pf_note_not_built(at.validator, path_in(at, key), pf_format(pool, "\"%s\"", word));
    else
        fault_in(at, key,
                 pf_format(pool,
                           "found \"%s\"; allowed: a tree of keys, \"stxm\" or the "
                           "name of a .ptyr file",
                           word));
    return PF_FLAT_MODEL;
}

static void check_recon(block at, const char *key, int model, const pf_recon_config *recon) {
    if (model == PF_RECON_MODEL && !recon->rfile)
        fault_in(at, key, "found no such key; the model \"recon\" needs it");
    if (model != PF_RECON_MODEL && recon->rfile)
        pf_note_no_effect(at.validator, path_in(at, key), "the model is not \"recon\"");
}

static void check_noise(block at, const char *key, pf_numbers noise) {
    if (noise.count == 3)
        fault_in(at, key, "found 3 numbers; allowed: 2 or 4");
}

static void check_start(block at, pf_scan_config *scan) {
    pf_illumination_config *probe = &scan->illumination;
    pf_sample_config *object = &scan->sample;
    if (scan->illumination_word) {
        probe->model = model_of_word(at, "illumination", scan->illumination_word, &probe->recon);
        probe->aperture.presence = PF_SWITCHED_OFF;
    }
    if (scan->sample_word)
        object->model = model_of_word(at, "sample", scan->sample_word, &object->recon);
    check_recon(at, "illumination.recon.rfile", probe->model, &probe->recon);
    check_recon(at, "sample.recon.rfile", object->model, &object->recon);
    check_noise(at, "illumination.aperture.diffuser", probe->aperture.diffuser);
    check_noise(at, "illumination.diversity.noise", probe->diversity.noise);
    check_noise(at, "sample.diversity.noise", object->diversity.noise);
    if (probe->model == PF_RECON_MODEL && !isnan(probe->photons))
        pf_note_no_effect(at.validator, path_in(at, "illumination.photons"),
                          "a loaded probe is matched to the counts");
    if (probe->propagation.focussed_m == 0) /* no lens, as in PtyPy */
        probe->propagation.focussed_m = NAN;
}

static void check_dataset(block at, const char *name, const pf_array_config *dataset) {
    if (!dataset->file != !dataset->key)
        fault_in(at,
                 pf_format(at.validator->pool, "data.%s.%s", name, dataset->file ? "key" : "file"),
                 "found no such key; \"file\" and \"key\" act only together");
}

/* Some formats hold only one image, which then needs no key. */
static void check_image(block at, const char *name, const pf_array_config *image) {
    static const char *const endings[] = {".npy", ".tif", ".tiff", ".mrc", ".mrcs", ".mib"};
    for (int i = 0; image->file && i < PF_COUNT(endings); i++)
        if (pf_ends_with(image->file, endings[i]))
            return;
    check_dataset(at, name, image);
}

/* Positions that are written as the scan goes need all four of their live keys. */
static void check_live_keys(block at, const pf_data_config *data) {
    static const char *const names[] = {"live_slow_key",
                                        "live_fast_key",
                                        "slow_key_with_expected_shape",
                                        "fast_key_with_expected_shape",
                                        "file",
                                        "slow_key",
                                        "fast_key"};
    const pf_positions_config *positions = &data->positions;
    const char *keys[] = {
        positions->live_keys[0],    positions->live_keys[1], positions->planned_keys[0],
        positions->planned_keys[1], positions->file,         positions->keys[0],
        positions->keys[1]};
    bool are_written = keys[0] || keys[1] || keys[2] || keys[3];
    if (!pf_is_live(data)) {
        if (are_written || data->start_timeout_s > 0)
            fault_in(at, "data.timeout", "found no such key; the keys of a live scan need it");
        return;
    }
    for (int i = 0; are_written && i < PF_COUNT(keys); i++)
        if (!keys[i])
            fault_in(at, pf_format(at.validator->pool, "data.positions.%s", names[i]),
                     "found no such key; positions that are written as the scan goes need it");
    if (data->loader == PF_SWMR_LOADER && !data->intensities.live_key)
        fault_in(at, "data.intensities.live_key",
                 "found no such key; it tells which frames are there");
    const pf_raster_config *raster = &positions->raster;
    if (raster->presence == PF_GIVEN && (isnan(raster->steps_m[0] + raster->count[0]) ||
                                         raster->skip_first > 0 || raster->extra_per_row > 0))
        fault_in(at, "data.positions.raster",
                 "a live scan's needs its steps and its count, and can leave out no frames");
    if (positions->file && pf_ends_with(positions->file, ".ptyr"))
        fault_in(at, "data.positions.file", "a live scan cannot take those of an earlier result");
    if (data->loader == PF_AUTO_LOADER && !positions->file &&
        positions->raster.presence != PF_GIVEN)
        fault_in(at, "data.positions", "found no such key; a live scan needs a file, or a raster");
}

static void check_data(block at, pf_data_config *data) {
    for (int64_t i = 0; i < data->orientation_flags.count; i++)
        data->orientation =
            (i ? 2 * data->orientation : 0) + (data->orientation_flags.values[i] != 0);

    if (data->source && strcmp(pf_base_name(data->source), "file") == 0)
        data->source = NULL;
    if (data->loader == PF_PTYD_LOADER && !data->source && !data->dfile)
        fault_in(at, "data.source", "found no file to read; give it here or as \"dfile\"");
    double side = fmin(data->shape[0], data->shape[1]);
    if (!isnan(side) && data->rebin > 0 && (int64_t)side % data->rebin != 0)
        fault_in(at, "data.rebin",
                 pf_format(at.validator->pool, "found %lld; allowed: a divisor of the shape, %.0f",
                           (long long)data->rebin, side));
    const pf_positions_config *positions = &data->positions;
    if (positions->raster.presence == PF_GIVEN && positions->file)
        fault_in(at, "data.positions", "found a file and a raster; give one");
    if ((data->loader == PF_HDF5_LOADER || data->loader == PF_SWMR_LOADER) &&
        positions->presence == PF_GIVEN && !positions->file &&
        positions->raster.presence != PF_GIVEN)
        fault_in(at, "data.positions.file", "found no such key; give it, or a raster");
    if (data->loader == PF_HDF5_LOADER && positions->raster.presence == PF_GIVEN &&
        isnan(positions->raster.steps_m[0]))
        fault_in(at, "data.positions.raster.steps", "found no such key; a raster needs it");
    if (data->loader == PF_EPSIC_LOADER &&
        (positions->file || positions->raster.presence == PF_GIVEN))
        fault_in(at, "data.positions", "found a file or a raster, but this loader makes its own");
    if (data->save && !data->dfile)
        fault_in(at, "data.dfile", "found no such key; \"save\" writes to it");
    if (data->save && data->loader == PF_PTYD_LOADER && !data->source)
        fault_in(at, "data.save",
                 "it would replace the \"dfile\" that is read; name that as \"source\"");
    if (!data->save && data->dfile && (data->loader != PF_PTYD_LOADER || data->source))
        pf_note_no_effect(at.validator, path_in(at, "data.dfile"), "\"save\" is null");
    if (data->dfile && !data->save && !data->source && data->loader == PF_PTYD_LOADER) {
        data->dfile = pf_find_input(at.validator->pool, at.validator->folder, data->dfile);
        pf_put_text(at.validator->pool, at.validator->inputs, NULL, data->dfile);
    }
    check_image(at, "mask", &data->mask);
    check_image(at, "darkfield", &data->darkfield);
    check_image(at, "flatfield", &data->flatfield);
    check_dataset(at, "normalisation", &data->normalisation);
    check_dataset(at, "framefilter", &data->framefilter);
    check_dataset(at, "recorded_energy", &data->recorded_energy);
    check_dataset(at, "recorded_distance", &data->recorded_distance);
    check_dataset(at, "recorded_psize", &data->recorded_psize);
}

static void check_scan(block at, const pf_value *given, pf_scan_config *scan) {
    check_start(at, scan);
    check_data(at, &scan->data);
    check_live_keys(at, &scan->data);
    if (!isnan(scan->data.focus_distance_m) && scan->propagation != PF_NEAR_FIELD)
        fault_in(at, "data.focus_distance",
                 "it is for a cone beam, and needs the propagation \"nearfield\"");
    PF_EACH (tag, pf_member(given, "tags"))
        if (tag->text && strcmp(tag->text, "empty") == 0)
            pf_note_not_built(at.validator, path_in(at, "tags"), "\"empty\"");
}

static void check_refinement(block at, pf_engine_config *engine) {
    pf_refinement_config *refinement = &engine->refinement;
    bool gradient = refinement->method == PF_GRADIENT_METHOD;
    engine->refines |= gradient || refinement->start != PF_UNSET || refinement->stop != PF_UNSET;
    if (!engine->refines && refinement->presence == PF_GIVEN)
        pf_note_no_effect(at.validator, path_in(at, "position_refinement"),
                          "it has neither \"start\" nor \"stop\"");
    refinement->start = refinement->start == PF_UNSET ? 0 : refinement->start;
    refinement->stop = refinement->stop == PF_UNSET ? engine->numiter : refinement->stop;
    if (isnan(refinement->max_shift_m))
        refinement->max_shift_m = gradient ? INFINITY : 2e-6;
    if (engine->refines && refinement->start >= PF_MIN(refinement->stop, engine->numiter))
        pf_note_no_effect(at.validator, path_in(at, "position_refinement"),
                          "\"start\" is not before \"stop\" and \"numiter\"");
}

static void check_likelihood(block at, const pf_engine_config *engine) {
    if (engine->mask_pixels.count % 3 != 0)
        fault_in(at, "mask_pixels",
                 pf_format(at.validator->pool,
                           "found %lld numbers; allowed: a scan, a row and a column for each pixel",
                           (long long)engine->mask_pixels.count));
    if (engine->ml.wavefield_damping > 0 && !engine->ml.wavefield_precond)
        pf_note_no_effect(at.validator, path_in(at, "wavefield_damping"),
                          "\"wavefield_precond\" is false");
}

static void check_engine(block at, pf_engine_config *engine) {
    if (engine->projection.clip_object[0] > engine->projection.clip_object[1])
        fault_in(at, "clip_object",
                 pf_format(at.validator->pool, "found [%g, %g]; the least modulus must come first",
                           engine->projection.clip_object[0], engine->projection.clip_object[1]));
    if (engine->numiter > 0 && engine->numiter_contiguous > 0)
        engine->numiter =
            pf_ceil_div(engine->numiter, engine->numiter_contiguous) * engine->numiter_contiguous;
    check_refinement(at, engine);
    check_likelihood(at, engine);
}

/* Exit waves are stored for a fixed number of modes. */
static void check_changing_modes(pf_validator *validator, const pf_config *config) {
    const pf_engine_config *changes = NULL, *other = NULL;
    for (int64_t i = 0; i < config->engines.count; i++) {
        const pf_engine_config *engine = pf_engine_config_at(config, i);
        changes = engine->probe_modes > 0 ? engine : changes;
        other = engine->kind && engine->kind != PF_ML && engine->kind != PF_LSQML ? engine : other;
    }
    if (changes && other)
        fault_in((block){validator, "engines", changes->is.label}, "probe_modes",
                 pf_format(validator->pool,
                           "the modes cannot change in a job that runs %s; set the scan's "
                           "coherence.num_probe_modes",
                           other->is.name));
}

/* Refinement by the gradient puts frames between the pixels too, and the recipe may choose it. */
static void check_subpixel_shifts(pf_validator *validator, const pf_config *config) {
    bool may_refine = config->has_default_recipe && config->recipe.positions != false;
    for (int64_t i = 0; i < config->engines.count; i++)
        may_refine |= pf_engine_config_at(config, i)->refinement.method == PF_GRADIENT_METHOD;
    for (int64_t i = 0; !may_refine && i < config->scans.count; i++) {
        const pf_scan_config *scan = pf_scan_config_at(config, i);
        block at = {validator, "scans", scan->is.label};
        if (!scan->subpixel && scan->subpixel_shift > PF_SHIFT_EITHER)
            pf_note_no_effect(validator, path_in(at, "subpixel_shift"), "\"subpixel\" is false");
    }
}

void pf_apply_cross_key_rules(pf_validator *validator, const pf_value *tree, pf_config *config) {
    static const int levels[] = {PF_LOG_ERROR, PF_LOG_NOTICE, PF_LOG_NOTICE,
                                 PF_LOG_INFO,  PF_LOG_DEBUG,  PF_LOG_DEBUG};
    if (config->verbosity != PF_UNSET)
        config->log_level = levels[config->verbosity];
    const pf_value *named = pf_member(tree, "engines");
    config->has_default_recipe = config->recipe.acts = !named || named->kind == PF_NULL;
    PF_EACH (key, config->has_default_recipe ? NULL : pf_member(tree, "recipe"))
        if (key->kind != PF_NULL && strcmp(key->name, "orientation") != 0)
            pf_note_no_effect(validator, pf_format(validator->pool, "recipe.%s", key->name),
                              "the config names its engines");
    read_device_type(validator, &config->device);
    check_template(validator, "io.rfile", config->io.rfile);
    check_template(validator, "io.autosave.rfile", config->io.autosave.rfile);
    if (config->io.benchmark && strcasecmp(config->io.benchmark, "all") != 0) {
        pf_note_no_effect(validator, "io.benchmark", "only \"all\" writes the timings");
        config->io.benchmark = NULL;
    }
    pf_scan_config *scans = config->scans.items;
    for (int64_t i = 0; i < config->scans.count; i++)
        check_scan((block){validator, "scans", scans[i].is.label},
                   pf_member(pf_member(tree, "scans"), scans[i].is.label), &scans[i]);
    pf_engine_config *engines = config->engines.items;
    for (int64_t i = 0; i < config->engines.count; i++)
        check_engine((block){validator, "engines", engines[i].is.label}, &engines[i]);
    check_changing_modes(validator, config);
    check_subpixel_shifts(validator, config);
}
