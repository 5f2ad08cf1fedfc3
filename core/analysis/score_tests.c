#include "core/analysis/score_tests.h"

#include "core/analysis/affine_moves.h"
#include "core/model/sweep.h"
#include "core/model/vector.h"

#include <stdlib.h>

#define SAMPLE_PIXELS (INT64_C(1) << 22)
/* A bad pixel has this many times the misfit of the pixels around it, and of counting noise. */
#define BAD_PIXEL_CONTRAST 4.0
/* It is also wrong by this share of its amplitude. A small error shows in any very bright pixel. */
#define BAD_PIXEL_ERROR 0.03
/* A bright pixel has this share of the intensity at which the typical photon lands. */
#define BRIGHT 0.25
enum { MIN_FRAMES = 32, MAX_FRAMES = 128, TILES = 8, REACH = 2 };

static pf_score total_score(pf_comm *comm, double gain, double parameters, double curvature) {
    double sums[] = {gain, parameters, curvature};
    pf_all_reduce(comm, sums, PF_COUNT(sums));
    return (pf_score){sums[0], sums[1], sums[2] > 0 ? sqrt(sums[0] / sums[2]) : 0};
}

pf_score pf_score_positions(pf_problem *problem, const pf_likelihood *likelihood) {
    double gain = 0, parameters = 0, curvature = 0;
    pf_differentiate_by_positions(problem, likelihood);
    pf_pool pool = {.context = problem->comm->context};
    PF_EACH_MODEL (model, problem) {
        const pf_move_cost *costs = pf_find_move_costs(model, &pool);
        for (int64_t i = 0; costs && i < 2 * model->data->local.count; i++) {
            double slope = costs[i / 2].slope[i % 2], own = costs[i / 2].curvature[i % 2];
            if (!(own > 0))
                continue;
            gain += slope * slope / (4 * own);
            curvature += own;
            parameters++;
        }
    }
    pf_pool_clear(&pool);
    return total_score(problem->comm, gain, parameters, curvature);
}

/* Steps go by the mean curvature, so that each frame counts by its slope. */
pf_score pf_score_scan_shape(pf_problem *problem) {
    pf_pool pool = {.context = problem->comm->context};
    pf_score score = {0};
    PF_EACH_MODEL (model, problem) {
        int64_t frames = model->data->local.count;
        pf_offset *slopes = PF_NEW(&pool, pf_offset, frames);
        double curvature = 0, all = (double)model->data->arrived_frames;
        const pf_move_cost *costs = pf_find_move_costs(model, &pool);
        for (int64_t i = 0; slopes && costs && i < 2 * frames; i++) {
            slopes[i / 2].of[i % 2] = costs[i / 2].slope[i % 2];
            curvature += costs[i / 2].curvature[i % 2] / (2 * all);
        }
        pf_all_reduce(problem->comm, &curvature, 1);
        double step = pf_affine_rms(model, slopes) / (2 * curvature);
        score.gain += curvature > 0 ? all * curvature * step * step : 0;
        score.parameters += 4;
        score.size = fmax(score.size, step);
    }
    pf_pool_clear(&pool);
    return score;
}

/* The quotient of a frame's two sums is the best factor for its amplitude. What the frames have in
 * common is for the probe to take up. */
pf_score pf_score_fluxes(pf_problem *problem, const pf_likelihood *likelihood) {
    pf_likelihood floating = *likelihood;
    double gain = 0, parameters = 0, curvature = 0;
    floating.floating = true;
    pf_begin_passes(problem);
    PF_EACH_MODEL (model, problem) {
        pf_pass pass = pf_likelihood_pass(model, &floating, PF_MEASURE);
        pf_pass_all(model, &pass);
    }
    pf_total_sums(problem, (pf_range){PF_SUM_SCALE_NUMERATOR, PF_SUM_SCALE_DENOMINATOR + 1});
    PF_EACH_MODEL (model, problem)
        for (int64_t place = 0; place < model->data->local.count; place++) {
            double modelled = pf_fetched_sums(model, PF_SUM_SCALE_DENOMINATOR)[place];
            if (!(modelled > 0))
                continue;
            double factor = pf_fetched_sums(model, PF_SUM_SCALE_NUMERATOR)[place] / modelled;
            gain += modelled * pow(factor - pf_brightness_ratio(model), 2);
            curvature += modelled / 4;
            parameters++;
        }
    return total_score(problem->comm, gain, parameters, curvature);
}

/* One detector pixel's sums over frames. The slope and curvature are by a background. */
typedef struct {
    double frames, intensity, misfit, slope, curvature;
} pixel_sums;

/* With the modelled intensity M, the slope is 1 − r and the curvature r / 4M, where r is the ratio
 * of the measured amplitude to the modelled one. So those two give the misfit too. */
static void add_terms(pixel_sums *sums, const pf_complex *terms, int64_t area) {
    for (int64_t i = 0; i < area; i++) {
        double slope = terms[i].re, curvature = terms[i].im;
        if (!(curvature > 0))
            continue;
        double intensity = (1 - slope) / (4 * curvature);
        sums[i].frames++;
        sums[i].intensity += intensity;
        sums[i].misfit += intensity * slope * slope;
        sums[i].slope += slope;
        sums[i].curvature += curvature;
    }
}

static void sum_over_frames(pf_forward *model, const pf_likelihood *likelihood, int64_t stride,
                            pixel_sums *sums, pf_complex *terms) {
    const pf_dataset *data = model->data;
    pf_pass pass = pf_likelihood_pass(model, likelihood, PF_GRADIENT);
    pf_field *zeros = &model->unknowns[PF_BACKGROUND]->gradient;
    pf_clear(zeros);
    pass.background = pass.background ? pass.background : zeros->data;
    pf_begin_passes(model->problem);
    for (int64_t place = 0; place < data->local.count; place++) {
        if (data->local.numbers[place] % stride != 0)
            continue;
        for (pf_sweep sweep = pf_sweep_over(model, PF_READ_COUNTS, (pf_range){place, place + 1});
             pf_sweep_next(&sweep);)
            pf_pass_block(model, &sweep.block, &pass);
        pf_device_copy_now(model->pipeline.device, terms, model->pipeline.background_terms,
                           data->area * (int64_t)sizeof *terms);
        if (pf_ok(data->comm->context))
            add_terms(sums, terms, data->area);
    }
    pf_all_reduce(data->comm, (double *)sums,
                  data->area * (int64_t)(sizeof *sums / sizeof(double)));
}

/* The median of the neighbours' misfits in a frame, but no less than counting noise. */
static double misfit_around(const pixel_sums *sums, int64_t side, int64_t pixel) {
    double misfits[(2 * REACH + 1) * (2 * REACH + 1)];
    int count = 0;
    for (int y = -REACH; y <= REACH; y++)
        for (int x = -REACH; x <= REACH; x++) {
            const pixel_sums *other =
                sums + pf_wrap(pixel / side + y, side) * side + pf_wrap(pixel + x, side);
            if (other->frames > 0)
                misfits[count++] = other->misfit / other->frames;
        }
    qsort(misfits, (size_t)count, sizeof *misfits, pf_ascending);
    return fmax(misfits[count / 2], 0.25);
}

static pf_score find_bad_pixels(const pixel_sums *sums, int64_t side, int64_t *found) {
    pf_score score = {0};
    for (int64_t pixel = 0; pixel < side * side; pixel++) {
        const pixel_sums *own = sums + pixel;
        bool is_suspect = own->frames >= MIN_FRAMES / 2.0 &&
                          own->misfit > BAD_PIXEL_CONTRAST * 0.25 * own->frames &&
                          own->misfit > BAD_PIXEL_ERROR * BAD_PIXEL_ERROR * own->intensity;
        double usual = is_suspect ? misfit_around(sums, side, pixel) * own->frames : INFINITY;
        if (own->misfit > BAD_PIXEL_CONTRAST * usual) {
            found[(int64_t)score.size++] = pixel;
            score.gain += own->misfit - usual;
        }
    }
    return score;
}

static pf_score score_background(const pixel_sums *sums, int64_t side) {
    pixel_sums tiles[TILES * TILES] = {{0}};
    pf_score score = {.parameters = TILES * TILES};
    for (int64_t pixel = 0; pixel < side * side; pixel++) {
        pixel_sums *tile =
            &tiles[pixel / side * TILES / side * TILES + pixel % side * TILES / side];
        tile->slope += sums[pixel].slope;
        tile->curvature += sums[pixel].curvature;
    }
    for (const pixel_sums *tile = tiles; tile < tiles + PF_COUNT(tiles); tile++) {
        double step = tile->slope < 0 ? -tile->slope / (2 * tile->curvature) : 0;
        score.gain += tile->curvature * step * step;
        score.size += step / score.parameters;
    }
    return score;
}

static pixel_sums add_up_bright_pixels(const pixel_sums *sums, int64_t area) {
    double light = 0, squares = 0;
    for (const pixel_sums *pixel = sums; pixel < sums + area; pixel++) {
        light += pixel->intensity;
        squares += pixel->intensity * pixel->intensity / fmax(pixel->frames, 1);
    }
    pixel_sums total = {0};
    for (const pixel_sums *pixel = sums; pixel < sums + area; pixel++)
        if (pixel->intensity > BRIGHT * squares / light * pixel->frames) {
            total.frames += pixel->frames;
            total.misfit += pixel->misfit;
            total.slope += pixel->slope;
        }
    return total;
}

pf_pixel_scores pf_score_pixels(pf_forward *model, const pf_likelihood *likelihood, pf_pool *pool) {
    const pf_dataset *data = model->data;
    int64_t frames = data->arrived_frames, side = data->preprocessing.side;
    int64_t stride =
        pf_ceil_div(frames, pf_clamp(SAMPLE_PIXELS / data->area, MIN_FRAMES, MAX_FRAMES));
    pixel_sums *sums = PF_NEW(pool, pixel_sums, data->area);
    pf_complex *terms = PF_NEW(pool, pf_complex, data->area);
    int64_t *bad_pixels = PF_NEW(pool, int64_t, data->area);
    if (!pf_check_all_ranks(data->comm) || !sums || !terms || !bad_pixels)
        return (pf_pixel_scores){0};
    sum_over_frames(model, likelihood, stride, sums, terms);
    pixel_sums bright = add_up_bright_pixels(sums, data->area);
    pf_pixel_scores scores = {score_background(sums, side), find_bad_pixels(sums, side, bad_pixels),
                              bright.misfit / bright.frames, bright.slope < 0, bad_pixels};
    double to_all_frames = (double)frames / (double)pf_ceil_div(frames, stride);
    scores.background.gain *= to_all_frames;
    scores.background.parameters *= to_all_frames;
    scores.mask.gain *= to_all_frames;
    return scores;
}
