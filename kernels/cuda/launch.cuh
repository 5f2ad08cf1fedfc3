// Launching kernels, and the sums within a warp or a block that several of them use.
#pragma once

#include "kernels/cuda/state.h"
#include "kernels/pixel.h"

#include <type_traits>

#define PF_DEVICE static __device__ __forceinline__

constexpr int WARP = 32;

template <class... Parameters, class... Arguments>
void launch(pf_cuda_device *device, void (*kernel)(Parameters...), dim3 grid, dim3 block,
            size_t shared_bytes, Arguments... arguments) {
    constexpr size_t GRANTED_UNASKED = 48 << 10;
    if (!pf_cuda_ok(device))
        return;
    // We always ask for the device's limit, as another thread may be launching the same kernel.
    if (shared_bytes > GRANTED_UNASKED)
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             device->shared_memory);
    kernel<<<grid, block, shared_bytes, device->streams[PF_COMPUTE]>>>(arguments...);
    pf_cuda_check(device, cudaGetLastError(), "launching a kernel");
}

static inline unsigned blocks_for(int64_t items, int per_block) {
    return static_cast<unsigned>(pf_ceil_div(items, per_block));
}

// Calls `body` with whichever of the constants equals `value`; false if none does.
template <auto... Constants, class Body>
[[nodiscard]] bool with_constant(int value, Body body) {
    auto call = [&](auto constant) {
        body(constant);
        return true;
    };
    return (
        (value == Constants && call(std::integral_constant<decltype(Constants), Constants>{})) ||
        ...);
}

// Like with_constant(), but the job fails if no constant matches. `what` names the value in the
// message.
template <auto... Constants, class Body>
void dispatch(pf_cuda_device *device, const char *what, int value, Body body) {
    if (!with_constant<Constants...>(value, body))
        pf_record_failure(device->base.pool.context, PF_NO_RESOURCE,
                          "internal error: there is no %s %d on the GPU", what, value);
}

template <class Body>
void with_pass_kind(pf_cuda_device *device, pf_pass_kind kind, Body body) {
    dispatch<PF_PROJECT, PF_MEASURE, PF_GRADIENT, PF_LINE_SEARCH, PF_FULL_LINE_SEARCH>(
        device, "pass", kind, body);
}

// Returns threadIdx.x, read anew each time. Otherwise the compiler keeps all that follows from it
// across a loop, and runs out of registers.
PF_DEVICE unsigned thread_index() {
    unsigned index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    __builtin_assume(index < 1024);
    return index;
}

// Asks the L2 cache for what a later load will want.
PF_DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Returns sum + conj(a) b. The fused operations are explicit, so that a frame rounds alike wherever
// it falls in an unrolled loop.
PF_DEVICE pf_complex add_conj_product(pf_complex sum, pf_complex a, pf_complex b) {
    return pf_make(fmaf(a.re, b.re, fmaf(a.im, b.im, sum.re)),
                   fmaf(a.re, b.im, fmaf(-a.im, b.re, sum.im)));
}

PF_DEVICE float add_norm(float sum, pf_complex a) {
    return fmaf(a.re, a.re, fmaf(a.im, a.im, sum));
}

// Sums over each group of `Lanes` neighbouring lanes. Every lane gets its group's sum.
template <int Lanes = WARP>
PF_DEVICE float warp_sum(float value) {
#pragma unroll
    for (int distance = Lanes / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

// Reduces over the warp, by sum or maximum as `Kind` says. Every lane gets the result.
template <pf_reduce_kind Kind>
PF_DEVICE double warp_total(double value) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = pf_reduce_two(Kind, value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

// The same over the block, but only thread 0 gets the result. `of_warps` must be shared memory.
template <pf_reduce_kind Kind = PF_DOT, int Warps>
PF_DEVICE double block_sum(double value, int thread, double (&of_warps)[Warps]) {
    value = warp_total<Kind>(value);
    if (thread % WARP == 0)
        of_warps[thread / WARP] = value;
    __syncthreads();
    for (int warp = 1; warp < Warps; warp++)
        value = pf_reduce_two(Kind, value, of_warps[warp]);
    return value;
}

// Compacts the hits of those threads that have one into `hits`, in the threads' order, and returns
// their number. The whole block must call it.
template <class Hit, int Threads>
PF_DEVICE int list_hits(bool has_one, Hit hit, Hit (&hits)[Threads]) {
    __shared__ int found_by[Threads / WARP];
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, before = 0, count = 0;
    unsigned votes = __ballot_sync(~0U, has_one);
    if (lane == 0)
        found_by[warp] = __popc(votes);
    __syncthreads();
    for (int other = 0; other < Threads / WARP; other++) {
        before += other < warp ? found_by[other] : 0;
        count += found_by[other];
    }
    if (has_one)
        hits[before + __popc(votes & ((1U << lane) - 1))] = hit;
    __syncthreads();
    return count;
}
