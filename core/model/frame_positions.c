#include "core/model/frame_positions.h"

#include "core/model/shifted_frames.h"

/* Positions this near to a pixel, as a share of it, are meant to be on it. */
#define ON_THE_GRID 1e-4
enum { TAPS_BEFORE = PF_TAPS / 2 - 1 };

double pf_farthest_shift_m(const pf_geometry *geometry, double max_shift_m) {
    /* PtyPy's default suits X-rays; it would be thousands of an electron microscope's pixels. */
    return fmin(max_shift_m,
                geometry->side / 2.0 * fmin(geometry->pixel_m[0], geometry->pixel_m[1]));
}

static int reach_of_taps(bool subpixel) {
    return subpixel ? PF_TAPS / 2 : 0;
}

int pf_margin_for(const pf_forward *model, const pf_arrangement *arrangement) {
    const pf_geometry *geometry = &model->geometry;
    double pixels = pf_farthest_shift_m(geometry, arrangement->max_shift_m) /
                    fmin(geometry->pixel_m[0], geometry->pixel_m[1]);
    return reach_of_taps(model->data->config->subpixel || arrangement->subpixel) +
           (pixels > 0 ? (int)ceil(pixels) + 1 : 0);
}

/* From the object's pixel 0 to the corner of a frame at that position. */
static double pixels_to(const pf_geometry *geometry, const double position_m[2], int axis) {
    int half = geometry->side / 2;
    return (position_m[axis] - geometry->grid->origin_m[axis]) / geometry->pixel_m[axis] - half;
}

pf_offset pf_given_offset(const pf_forward *model, int64_t frame) {
    const pf_geometry *geometry = &model->geometry;
    const double *position_m = model->data->source->positions_m[frame];
    pf_corner corner = pf_corner_of(geometry, frame);
    return (pf_offset){{pixels_to(geometry, position_m, 0) - corner.y,
                        pixels_to(geometry, position_m, 1) - corner.x}};
}

void pf_place_given_positions(pf_forward *model, bool keeps_offsets) {
    const pf_dataset *data = model->data;
    if (!model->problem->interpolates)
        return;
    for (int64_t place = 0; place < data->local.count; place++) {
        model->placement.given[place] = pf_given_offset(model, data->local.numbers[place]);
        if (!keeps_offsets)
            pf_offsets_of(model)[place] = model->placement.given[place];
    }
    pf_place_frames(model, pf_offsets_of(model));
}

/* A sinc under a Hann window, for a point that lies `fraction` of a pixel on. */
static void interpolating_taps(double fraction, double taps[PF_TAPS]) {
    double sine = sin(M_PI * fraction), total = 0;
    for (int i = 0; i < PF_TAPS; i++) {
        double x = fraction - (i - TAPS_BEFORE), window = 1 + cos(2 * M_PI * x / PF_TAPS);
        taps[i] = window * (x == 0 ? M_PI : ((i - TAPS_BEFORE) % 2 ? -sine : sine) / x);
        total += taps[i];
    }
    for (int i = 0; i < PF_TAPS; i++)
        taps[i] /= total;
}

/* Returns whether the frame is away from its corner along the axis. */
static bool place_along(bool subpixel, double offset, int axis, pf_stencil *out) {
    double nearest = floor(offset + 0.5 + 1e-5), taps[PF_TAPS] = {1}, total = 0;
    if (!subpixel || fabs(offset - nearest) < ON_THE_GRID)
        offset = nearest;
    if (subpixel)
        interpolating_taps(offset - floor(offset), taps);
    *(axis ? &out->corner.x : &out->corner.y) += (int32_t)floor(offset) - subpixel * TAPS_BEFORE;
    for (int i = 0; i < PF_TAPS; i++)
        total += fabs(taps[i]);
    for (int i = 0; i < PF_TAPS; i++) {
        out->taps[axis][i] = (float)taps[i];
        out->illumination_taps[axis][i] = (float)(fabs(taps[i]) / total);
    }
    return offset != 0;
}

void pf_place_frames(pf_forward *model, const pf_offset *offsets) {
    pf_placement *placement = &model->placement;
    const pf_context *context = model->problem->comm->context;
    int64_t frames = model->data->local.count;
    bool displaced = false;
    if (!pf_ok(context))
        return;
    if (model->problem->shifts_probes) {
        pf_place_shifted_frames(model, offsets);
        return;
    }
#pragma omp parallel for num_threads(context->threads) reduction(| : displaced)
    for (int64_t i = 0; i < frames; i++) {
        placement->staged[i].corner = placement->corners[i];
        for (int axis = 0; axis < 2; axis++)
            displaced |=
                place_along(placement->subpixel, offsets[i].of[axis], axis, &placement->staged[i]);
    }
    pf_device_copy_now(model->pipeline.device, placement->stencils, placement->staged,
                       frames * (int64_t)sizeof *placement->stencils);
    placement->displaced = displaced;
}

bool pf_offsets_fit(const pf_forward *model) {
    int room = model->geometry.grid->margin - reach_of_taps(model->placement.subpixel);
    double limit = fmax(room - 0.25, 0.5 + ON_THE_GRID);
    bool fit = true;
    for (int64_t i = 0; i < model->data->local.count; i++)
        for (int axis = 0; axis < 2; axis++)
            fit &= fabs(pf_offsets_of(model)[i].of[axis]) <= limit;
    return fit;
}

const double (*pf_collect_positions(const pf_forward *model, pf_pool *pool))[2] {
    const pf_dataset *data = model->data;
    const double(*given_m)[2] = (const double(*)[2])data->source->positions_m;
    if (!model->unknowns[PF_POSITIONS])
        return given_m;
    double(*own)[2] = pf_alloc(pool, data->local.count, sizeof *own);
    for (int64_t i = 0; own && i < data->local.count; i++)
        for (int axis = 0; axis < 2; axis++)
            own[i][axis] = given_m[data->local.numbers[i]][axis] +
                           (pf_offsets_of(model)[i].of[axis] - model->placement.given[i].of[axis]) *
                               model->geometry.pixel_m[axis];
    return (const double(*)[2])pf_collect_rows(data, pool, (const double *)own, 2);
}

void pf_narrow_unused_margin(const pf_forward *model, const double (*positions_m)[2],
                             int64_t unused[2]) {
    const pf_geometry *geometry = &model->geometry;
    for (int axis = 0; axis < 2; axis++)
        for (int64_t frame = 0; positions_m && unused[axis] && frame < geometry->frames; frame++) {
            int64_t corner = llround(pixels_to(geometry, positions_m[frame], axis) + 1e-5);
            int64_t room = PF_MIN(corner, geometry->grid->extent[axis] - geometry->side - corner);
            unused[axis] =
                pf_clamp(room - reach_of_taps(model->placement.subpixel), 0, unused[axis]);
        }
}
