#include "core/model/field.h"

int64_t pf_all_rows(const pf_space *space) {
    int64_t rows = space->bands ? 0 : space->rows;
    for (int rank = 0; space->bands && rank < space->comm->size; rank++)
        rows += pf_length(space->bands[rank].owned);
    return rows;
}

pf_field pf_allocate_field(const pf_space *space) {
    return (pf_field){pf_device_alloc(space->device, PF_ON_DEVICE, pf_space_bytes(space)), space};
}

pf_field_op pf_shaped_op(const pf_space *space, pf_field_op op) {
    op.planes = space->planes;
    op.rows = space->rows;
    op.columns = space->columns;
    op.summed = space->owned;
    op.illumination_stride = space->is_sliced ? space->rows * space->columns : 0;
    return op;
}

void pf_field_map(pf_map_kind kind, const pf_field *out, pf_field_op op) {
    pf_device *device = out->space->device;
    op = pf_shaped_op(out->space, op);
    op.out = out->data;
    if (op.rows > 0)
        device->backend->map(device, kind, &op);
}

double pf_reduce_locally(pf_reduce_kind kind, const pf_space *space, pf_field_op op) {
    pf_reduction reduction = {kind, pf_shaped_op(space, op)};
    double result = 0;
    if (pf_length(space->owned))
        space->device->backend->reduce(space->device, 1, &reduction, &result);
    return result;
}

void pf_upload_field(pf_field *field, const pf_complex *values) {
    pf_device_copy_now(field->space->device, field->data, values, pf_space_bytes(field->space));
    field->halo_is_stale = false;
}

/* One pixel is uploaded, and each copy on the device doubles the part that is filled. */
void pf_fill_field(pf_field *field, pf_complex value) {
    pf_device *device = field->space->device;
    int64_t bytes = pf_space_bytes(field->space), filled = PF_MIN((int64_t)sizeof value, bytes);
    pf_device_copy_now(device, field->data, &value, filled);
    for (; filled < bytes; filled *= 2)
        device->backend->copy(device, PF_COMPUTE, (char *)field->data + filled, field->data,
                              PF_MIN(filled, bytes - filled));
    field->halo_is_stale = false;
}

pf_image pf_download_field(pf_pool *pool, const pf_field *field) {
    const pf_space *space = field->space;
    pf_image image = {pf_alloc_dense(pool, pf_space_bytes(space), 1), space->planes, space->rows,
                      space->columns};
    pf_device_copy_now(space->device, image.data, field->data, pf_space_bytes(space));
    return image;
}
