/* The part of the frames' moves that changes the scale, rotation and shear of their whole scan.
 *
 * `moves` has one entry for each of this rank's places, in pixels, and is NULL after a failure. */
#pragma once

#include "core/model/problem.h"

/* The move along each axis is of[0] y + of[1] x + of[2], for a frame that lies (y, x) frames' sides
 * from the object's middle. */
typedef struct {
    pf_offset of[3];
    double middle[2], per_side; /* they turn one of this rank's corners into (y, x) */
} pf_affine_move;

/* Collective: the least-squares fit to the moves. It is 0 for frames on a line. */
pf_affine_move pf_affine_part(const pf_forward *model, const pf_offset *moves);

static inline double pf_affine_move_at(const pf_affine_move *move, pf_corner corner, int axis) {
    return (move->of[0].of[axis] * (corner.y - move->middle[0]) +
            move->of[1].of[axis] * (corner.x - move->middle[1])) *
               move->per_side +
           move->of[2].of[axis];
}

/* Collective: the rms length of that part over the frames, without their common shift. */
double pf_affine_rms(const pf_forward *model, const pf_offset *moves);
