/* cuFFT, held to the work area that the memory plan has counted. */
#include "kernels/cuda/transform.h"

#include "base/text.h"

static bool check(const pf_plan *plan, cufftResult result, const char *action) {
    return result == CUFFT_SUCCESS ||
           pf_fail(plan->device->base.pool.context, PF_NO_RESOURCE,
                   "%s: cuFFT failed to %s for a side of %d (its error %d)",
                   plan->device->base.name, action, plan->spec.side, (int)result);
}

/* Returns the work area that the new handle needs; negative, with no handle, after a failure. */
static int64_t make_handle(const pf_plan *plan, int64_t batch, cufftHandle *handle) {
    long long shape[] = {plan->spec.side, plan->spec.side};
    size_t work = 0;
    if (!check(plan, plan->cufft.create(handle), "start"))
        return -1;
    if (check(plan, plan->cufft.set_auto_allocation(*handle, 0), "plan") &&
        check(plan,
              plan->cufft.make_plan_many(*handle, 2, shape, NULL, 1, 0, NULL, 1, 0, CUFFT_C2C,
                                         batch, &work),
              "plan") &&
        check(plan, plan->cufft.set_work_area(*handle, plan->work_area), "plan") &&
        check(plan, plan->cufft.set_stream(*handle, plan->device->streams[PF_COMPUTE]), "plan"))
        return (int64_t)work;
    plan->cufft.destroy(*handle);
    return -1;
}

static const pf_cached_transform *transform_for(pf_plan *plan, int64_t planes) {
    for (int i = 0; i < PF_CACHED_TRANSFORMS; i++)
        if (plan->transforms[i].planes == planes)
            return &plan->transforms[i];
    if (!plan->cufft.create && !pf_load_cufft(plan->device->base.pool.context, &plan->cufft))
        return NULL;
    pf_cached_transform made = {planes, planes};
    int64_t work;
    while ((work = make_handle(plan, made.batch, &made.handle)) > plan->work_bytes) {
        plan->cufft.destroy(made.handle);
        if (made.batch == 1) {
            pf_fail(
                plan->device->base.pool.context, PF_NO_RESOURCE,
                "cuFFT wants %s to work on one frame of %d pixels, more than the %s planned; crop "
                "the frames to a side with smaller prime factors",
                pf_bytes((double)work).text, plan->spec.side,
                pf_bytes((double)plan->work_bytes).text);
            return NULL;
        }
        made.batch =
            pf_clamp((int64_t)((double)made.batch * (double)plan->work_bytes / (double)work), 1,
                     made.batch - 1);
    }
    if (work < 0)
        return NULL;
    pf_cached_transform *slot = &plan->transforms[plan->transforms_made++ % PF_CACHED_TRANSFORMS];
    if (slot->planes) {
        cudaStreamSynchronize(plan->device->streams[PF_COMPUTE]);
        plan->cufft.destroy(slot->handle);
    }
    *slot = made;
    return slot;
}

void pf_cuda_transform_by_cufft(pf_plan *plan, pf_complex *data, int64_t planes, bool inverse) {
    int64_t area = (int64_t)plan->spec.side * plan->spec.side;
    while (planes > 0 && pf_cuda_ok(plan->device)) {
        const pf_cached_transform *transform = transform_for(plan, planes);
        for (; transform && planes >= transform->batch; planes -= transform->batch) {
            check(plan,
                  plan->cufft.execute(transform->handle, (cufftComplex *)data, (cufftComplex *)data,
                                      inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
                  "run");
            data += transform->batch * area;
        }
    }
}

void pf_cuda_free_transforms(pf_plan *plan) {
    for (int i = 0; i < PF_CACHED_TRANSFORMS; i++)
        if (plan->transforms[i].planes)
            plan->cufft.destroy(plan->transforms[i].handle);
}
