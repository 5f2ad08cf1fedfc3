#include "core/analysis/affine_moves.h"

#include "core/calibration/least_squares.h"

static inline void row_of(const pf_forward *model, int64_t place, double row[3]) {
    const int64_t *extent = model->geometry.grid->extent;
    pf_corner corner = model->placement.corners[place];
    int64_t y = corner.y + pf_first_held_row(&model->unknowns[PF_OBJECT]->space);
    double per_side = 1.0 / model->geometry.side;
    row[0] = ((double)y - (double)extent[0] / 2) * per_side;
    row[1] = (corner.x - (double)extent[1] / 2) * per_side;
    row[2] = 1;
}

double pf_affine_move_at(const pf_forward *model, int64_t place, pf_affine_move move) {
    double row[3];
    row_of(model, place, row);
    return move.of[0] * row[0] + move.of[1] * row[1] + move.of[2];
}

pf_affine_move pf_affine_part(const pf_forward *model, const pf_offset *moves, int axis) {
    pf_least_squares fit = {.terms = 3};
    pf_affine_move move = {{0}};
    for (int64_t place = 0; moves && place < model->data->local.count; place++) {
        /* This is pf_add_equation() with a constant size, as it runs in every iteration. */
        double row[4] = {[3] = moves[place].of[axis]};
        row_of(model, place, row);
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 4; j++)
                fit.normal[i][j] += row[i] * row[j];
    }
    pf_all_reduce(model->problem->comm, *fit.normal, sizeof fit.normal / sizeof(double));
    return pf_solve_least_squares(&fit, move.of) ? move : (pf_affine_move){{0}};
}

double pf_affine_rms(const pf_forward *model, const pf_offset *moves) {
    double sums[] = {0, 0, 0}, frames = (double)model->data->arrived_frames; /* y, x and squares */
    for (int axis = 0; axis < 2; axis++) {
        pf_affine_move move = pf_affine_part(model, moves, axis);
        for (int64_t place = 0; place < model->data->local.count; place++) {
            double length = pf_affine_move_at(model, place, move);
            sums[axis] += length / frames;
            sums[2] += length * length / frames;
        }
    }
    pf_all_reduce(model->problem->comm, sums, PF_COUNT(sums));
    return sqrt(fmax(sums[2] - sums[0] * sums[0] - sums[1] * sums[1], 0));
}
