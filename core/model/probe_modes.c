#include "core/model/probe_modes.h"

#include "core/model/orthogonalize.h"
#include "core/optics/beam.h"

#define NEW_MODE_SHARE 0.03 /* of the probe's power */

static void set_power(pf_image image, double power) {
    double had = pf_image_power(image);
    float factor = had > 0 ? (float)sqrt(power / had) : 0;
    for (int64_t i = 0; i < pf_image_size(&image); i++)
        image.data[i] = pf_scale(factor, image.data[i]);
}

/* A source that jitters adds modes that are the first one times y, x, y², y x, x² and so on. The
 * waves here stand for those powers, and stay bounded where the probe has only noise. */
static void make_mode(const pf_image *first, int64_t mode, pf_complex *out) {
    int64_t degree = 1, side = first->rows;
    while ((degree + 1) * (degree + 2) / 2 <= mode)
        degree++;
    int64_t x_degree = mode - degree * (degree + 1) / 2, degrees[] = {degree - x_degree, x_degree};
    double centre[2], width = fmax(pf_probe_width(first), 2);
    pf_center_of_mass(first, centre);
    for (int64_t at = 0; at < side * side; at++) {
        double factor = 1;
        for (int axis = 0; axis < 2; axis++) {
            int64_t from_middle = (axis ? at % side : at / side) - side / 2;
            double angle = acos(tanh(2 * ((double)from_middle - centre[axis]) / width));
            factor *= cos((double)degrees[axis] * angle);
        }
        out[at] = pf_scale((float)factor, first->data[at]);
    }
}

void pf_change_probe_modes(pf_unknown *probe, int64_t had) {
    pf_space *space = &probe->space;
    if (space->planes == had)
        return;
    pf_pool pool = {.context = space->comm->context};
    int64_t area = space->rows * space->columns, modes = space->planes;
    pf_image kept = {PF_NEW(&pool, pf_complex, (PF_MAX(had, modes) * area)), had, space->rows,
                     space->columns};
    pf_device_copy_now(space->device, kept.data, probe->value.data,
                       had * area * (int64_t)sizeof(pf_complex));
    if (pf_ok(pool.context) && space->comm->rank == 0) {
        double power = pf_image_power(kept);
        pf_orthogonalize(&kept);
        pf_image first = pf_plane_of(&kept, 0);
        kept.planes = modes;
        for (int64_t mode = had; mode < modes; mode++) {
            make_mode(&first, mode, pf_plane_of(&kept, mode).data);
            set_power(pf_plane_of(&kept, mode), NEW_MODE_SHARE * power);
        }
        set_power(kept, power);
    }
    pf_broadcast(space->comm, kept.data, pf_space_bytes(space));
    pf_upload_field(&probe->value, kept.data);
    pf_pool_clear(&pool);
}

double pf_weakest_mode_share(const pf_unknown *probe) {
    pf_pool pool = {.context = probe->space.comm->context};
    pf_image modes = pf_download_field(&pool, &probe->value);
    double share = 0;
    if (pf_ok(pool.context)) {
        pf_orthogonalize(&modes);
        share = pf_image_power(pf_plane_of(&modes, modes.planes - 1)) / pf_image_power(modes);
    }
    pf_pool_clear(&pool);
    return pf_all_reduce_max(probe->space.comm, share);
}
