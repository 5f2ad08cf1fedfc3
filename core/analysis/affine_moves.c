#include "core/analysis/affine_moves.h"

#include "core/calibration/least_squares.h"

/* The sums over the frames of which the normal equations are made. */
typedef struct {
    double yy, yx, xx, y, x, frames;
    pf_offset y_move, x_move, move;
} moments;

static moments moments_of(const pf_forward *model, const pf_affine_move *scan,
                          const pf_offset *moves) {
    moments sums = {0};
    for (int64_t place = 0; moves && place < model->data->local.count; place++) {
        pf_corner corner = model->placement.corners[place];
        double y = (corner.y - scan->middle[0]) * scan->per_side,
               x = (corner.x - scan->middle[1]) * scan->per_side;
        sums.yy += y * y;
        sums.yx += y * x;
        sums.xx += x * x;
        sums.y += y;
        sums.x += x;
        sums.frames++;
        for (int axis = 0; axis < 2; axis++) {
            sums.y_move.of[axis] += y * moves[place].of[axis];
            sums.x_move.of[axis] += x * moves[place].of[axis];
            sums.move.of[axis] += moves[place].of[axis];
        }
    }
    return sums;
}

pf_affine_move pf_affine_part(const pf_forward *model, const pf_offset *moves) {
    const int64_t *extent = model->geometry.grid->extent;
    int64_t first_row = pf_first_held_row(&model->unknowns[PF_OBJECT]->space);
    pf_affine_move move = {
        .middle = {(double)extent[0] / 2 - (double)first_row, (double)extent[1] / 2},
        .per_side = 1.0 / model->geometry.side};
    moments sums = moments_of(model, &move, moves);
    pf_all_reduce(model->problem->comm, &sums.yy, sizeof sums / sizeof(double));
    for (int axis = 0; axis < 2; axis++) {
        pf_least_squares fit = {3, .normal = {{sums.yy, sums.yx, sums.y, sums.y_move.of[axis]},
                                              {sums.yx, sums.xx, sums.x, sums.x_move.of[axis]},
                                              {sums.y, sums.x, sums.frames, sums.move.of[axis]}}};
        double solution[3];
        bool is_solved = pf_solve_least_squares(&fit, solution);
        for (int term = 0; is_solved && term < 3; term++)
            move.of[term].of[axis] = solution[term];
    }
    return move;
}

double pf_affine_rms(const pf_forward *model, const pf_offset *moves) {
    double sums[] = {0, 0, 0}, share = 1 / (double)model->data->arrived_frames; /* y, x, squares */
    pf_affine_move move = pf_affine_part(model, moves);
    for (int64_t place = 0; place < model->data->local.count; place++)
        for (int axis = 0; axis < 2; axis++) {
            double length = pf_affine_move_at(&move, model->placement.corners[place], axis);
            sums[axis] += share * length;
            sums[2] += share * length * length;
        }
    pf_all_reduce(model->problem->comm, sums, PF_COUNT(sums));
    return sqrt(fmax(sums[2] - sums[0] * sums[0] - sums[1] * sums[1], 0));
}
