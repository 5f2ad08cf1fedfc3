#include "io/hdf5/chunks.h"

#include "base/maths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static size_t run_filter(int id, unsigned flags, size_t count, const unsigned *parameters,
                         size_t size, size_t *capacity, void **buffer) {
    pf_codec codec = {id, PF_MIN(count, (size_t)PF_COUNT(codec.parameters))};
    for (size_t i = 0; i < codec.parameter_count; i++)
        codec.parameters[i] = parameters[i];
    pf_bytes_span in = {*buffer, size}, out = {NULL, pf_decoded_size(&codec, in)};
    if (!(flags & H5Z_FLAG_REVERSE) || out.size > UINT32_MAX) /* HDF5's limit for a chunk */
        return 0;
    out.data = H5allocate_memory(out.size, false);
    size_t decoded = out.data ? pf_decode(&codec, in, out) : 0;
    H5free_memory(decoded ? *buffer : out.data);
    *buffer = decoded ? out.data : *buffer;
    *capacity = decoded ? out.size : *capacity;
    return decoded;
}

/* HDF5 does not tell a filter its own number. */
#define FILTER(function, id)                                                                       \
    static size_t function(unsigned flags, size_t count, const unsigned *parameters, size_t size,  \
                           size_t *capacity, void **buffer) {                                      \
        return run_filter(id, flags, count, parameters, size, capacity, buffer);                   \
    }
FILTER(run_lzf, PF_LZF)
FILTER(run_lz4, PF_LZ4)
FILTER(run_bitshuffle, PF_BITSHUFFLE)

/* A plug-in, or a filter of the host program's, goes first: it can also write. */
static bool provide_filter(const pf_codec *codec) {
    if (H5Zfilter_avail(codec->id) > 0)
        return true;
    H5Z_func_t run = codec->id == PF_LZF ? run_lzf : codec->id == PF_LZ4 ? run_lz4 : run_bitshuffle;
    H5Z_class2_t filter = {H5Z_CLASS_T_VERS, codec->id, .decoder_present = true,
                           .name = "ptyforge's decoder", .filter = run};
    return codec->id >= PF_LZF && pf_can_decode(codec) && H5Zregister(&filter) >= 0;
}

void pf_provide_common_filters(void) {
    pf_h5_guard guard = pf_h5_enter();
    provide_filter(&(pf_codec){PF_LZ4});
    provide_filter(&(pf_codec){PF_BITSHUFFLE, 5, {0, 0, sizeof(uint16_t), 0, 2}});
    pf_h5_leave(guard);
}

bool pf_read_pipeline(pf_context *context, const char *name, hid_t creation,
                      pf_pipeline *pipeline) {
    int length = H5Pget_nfilters(creation);
    pipeline->length = length <= PF_LONGEST_PIPELINE ? length : -1;
    for (int i = 0; i < length; i++) {
        char label[64] = "";
        pf_codec codec = {.parameter_count = PF_COUNT(codec.parameters)};
        codec.id = H5Pget_filter2(creation, (unsigned)i, NULL, &codec.parameter_count,
                                  codec.parameters, sizeof label, label, NULL);
        codec.parameter_count = PF_MIN(codec.parameter_count, (size_t)PF_COUNT(codec.parameters));
        if (!provide_filter(&codec))
            return pf_fail(
                context, PF_BAD_DATA,
                "%s needs the HDF5 filter %d (%s); set HDF5_PLUGIN_PATH to its plug-in's folder",
                name, codec.id, label);
        if (!pf_can_decode(&codec))
            pipeline->length = -1;
        if (pipeline->length > 0)
            pipeline->codecs[i] = codec;
    }
    return true;
}

pf_chunk_state pf_read_chunk(pf_context *context, hid_t dataset, const pf_pipeline *pipeline,
                             const hsize_t *start, pf_bytes_span out) {
    hsize_t stored = 0;
    uint32_t skipped = 0; /* a bit for each filter that this chunk did without */
    pf_h5_guard guard = pf_h5_enter();
    bool exists = H5Dget_chunk_storage_size(dataset, start, &stored) >= 0 && stored > 0 &&
                  stored <= 2 * out.size + 4096;
    /* Between two compressors, the data may be larger than at either end. */
    size_t room = PF_MAX(stored, pipeline->length > 1 ? 2 * out.size + 4096 : out.size);
    unsigned char *buffers = exists ? malloc(2 * room) : NULL;
    bool fetched = buffers && pf_h5_fetch_chunk(dataset, start, &skipped, buffers, stored);
    pf_h5_leave(guard);

    pf_bytes_span in = {buffers, fetched ? stored : 0};
    errno = 0;
    for (int i = pipeline->length - 1; in.size && i >= 0; i--) {
        if (skipped >> i & 1)
            continue;
        pf_bytes_span to =
            i == 0 ? out : (pf_bytes_span){in.data == buffers ? buffers + room : buffers, room};
        in = (pf_bytes_span){to.data, pf_decode(&pipeline->codecs[i], in, to)};
    }
    if ((exists && !buffers) || (!in.size && errno == ENOMEM))
        pf_fail(context, PF_NO_RESOURCE, "out of host memory while decoding a chunk");
    if (fetched && in.size == out.size && in.data != out.data)
        memcpy(out.data, in.data, out.size);
    free(buffers);
    return !fetched ? PF_CHUNK_UNREAD : in.size == out.size ? PF_CHUNK_READ : PF_CHUNK_DAMAGED;
}
