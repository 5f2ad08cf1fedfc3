#include "io/ptyd_write.h"

#include "base/path.h"
#include "io/writer.h"

static void write_meta(pf_writer *writer, const pf_prepared_scan *scan) {
    hid_t meta = pf_write_group(writer, writer->file, "meta", "dict");
    pf_write_real(writer, meta, "energy", scan->energy_kev);
    pf_write_real(writer, meta, "distance", scan->distance_m);
    pf_write_reals(writer, meta, "psize", scan->pixel_m, 2);
    pf_write_reals(writer, meta, "center", scan->center, 2);
    pf_write_array(writer, meta, "shape", "array", H5T_NATIVE_INT64, 1, &(int64_t){2},
                   (int64_t[]){scan->side, scan->side});
    pf_write_integer(writer, meta, "num_frames", scan->frames);
    pf_write_text(writer, meta, "label", scan->label);
    pf_write_real(writer, meta, "version", 0.1);
    pf_h5_close(meta);
    pf_h5_close(pf_write_group(writer, writer->file, "info", "dict"));
}

typedef struct {
    int64_t first, count, *indices;
    float *counts;
    int8_t *weights;
} chunk;

static void write_chunk(pf_writer *writer, hid_t group, const pf_prepared_scan *scan,
                        const chunk *part) {
    int64_t shape[] = {part->count, scan->side, scan->side};
    pf_write_array(writer, group, "data", "array", H5T_NATIVE_FLOAT, 3, shape, part->counts);
    pf_write_array(writer, group, "weights", "array", writer->bool_type, 3, shape, part->weights);
    pf_write_array(writer, group, "positions", "array", H5T_NATIVE_DOUBLE, 2,
                   (int64_t[]){part->count, 2}, scan->positions_m + part->first);
    pf_write_array(writer, group, "indices", "arraylist", H5T_NATIVE_INT64, 1, shape,
                   part->indices);
}

/* Preparing reads HDF5 on other threads, so the writer's hold on it is let go meanwhile. */
static bool fill_chunk(pf_writer *writer, const pf_prepared_scan *scan, chunk *part) {
    pf_h5_leave(writer->guard);
    bool prepared = scan->prepare(scan->user, part->first, part->count, part->counts);
    writer->guard = pf_h5_enter();
    for (int64_t i = 0; i < part->count * scan->side * scan->side; i++) {
        part->weights[i] = (int8_t)(part->counts[i] >= 0);
        part->counts[i] = fmaxf(part->counts[i], 0);
    }
    for (int64_t i = 0; i < part->count; i++)
        part->indices[i] = part->first + i;
    return prepared;
}

bool pf_ptyd_write(pf_pool *pool, const char *path, pf_save_form form,
                   const pf_prepared_scan *scan) {
    int64_t most = PF_MIN(scan->frames_per_chunk, scan->frames),
            size = most * scan->side * scan->side;
    chunk part = {0, most, PF_NEW(pool, int64_t, most), PF_NEW(pool, float, size),
                  PF_NEW(pool, int8_t, size)};
    if (!part.indices || !part.counts || !part.weights)
        return false;
    pf_writer writer, other;
    pf_writer_start(&writer, pool->context, path, PF_ON_DISK);
    write_meta(&writer, scan);
    hid_t chunks = pf_write_group(&writer, writer.file, "chunks", "dict");
    for (long long k = 0;
         part.count > 0 && pf_ok(pool->context) && fill_chunk(&writer, scan, &part); k++) {
        const char *name = pf_format(pool, "%lld", k),
                   *linked = pf_format(pool, "%s.part%03lld", path, k);
        if (form == PF_LINK_FORM) {
            pf_writer_start(&other, pool->context, linked, 5 * size);
            write_chunk(&other, other.file, scan, &part);
            if (pf_writer_finish(&other))
                H5Lcreate_external(pf_base_name(linked), "/", chunks, name, H5P_DEFAULT,
                                   H5P_DEFAULT);
        } else {
            hid_t group = pf_write_group(&writer, chunks, name, "dict");
            write_chunk(&writer, group, scan, &part);
            pf_h5_close(group);
        }
        part.first += part.count;
        part.count = PF_MIN(most, scan->frames - part.first);
    }
    pf_h5_close(chunks);
    return pf_writer_finish(&writer);
}
