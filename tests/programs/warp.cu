// Shuffles and votes, and the reconvergence that code built for any architecture relies on.
//@ variants: default debug newest
//@ run: best
//@ run: portable
//@ env: CUDA_SIM_SIMD=portable
#include "check.h"

constexpr u32 THREADS = 320;

__global__ void shuffles(u32 width, u32 step, u32 *indexed, u32 *up, u32 *down, u32 *crossed, double *wide) {
    u32 t = threadIdx.x, value = mix(t);
    indexed[t] = __shfl_sync(FULL, value, value, width);
    up[t] = __shfl_up_sync(FULL, value, step, width);
    down[t] = __shfl_down_sync(FULL, value, step, width);
    crossed[t] = __shfl_xor_sync(FULL, value, step, width);
    wide[t] = __shfl_sync(FULL, value * 0.1, step, width);
}

__global__ void votes(u32 *ballots, u32 *flags) {
    u32 t = thread_in_block(), warp = t / 32, members = __activemask();
    bool yes = warp % 3 == 0 || (warp % 3 == 1 && mix(t) & 1);
    ballots[t] = __ballot_sync(members, yes);
    flags[t] = !!__all_sync(members, yes) + 2 * !!__any_sync(members, yes) + 4 * !!__uni_sync(members, yes);
}

// Each side of a branch works within its own mask.
__global__ void halves(u32 *out) {
    u32 t = threadIdx.x, odd = __ballot_sync(FULL, mix(t) & 1);
    if (mix(t) & 1)
        out[t] = __shfl_sync(odd, t, __ffs(odd) - 1) + __ballot_sync(odd, t & 2);
    else
        out[t] = __shfl_sync(~odd, t, 31 - __clz(~odd)) ^ __ballot_sync(~odd, 1);
}

__global__ void scan(u32 *out) {
    u32 sum = mix(threadIdx.x);
    for (u32 step = 1; step < 32; step *= 2) {
        u32 below = __shfl_up_sync(FULL, sum, step);
        if (threadIdx.x % 32 >= step)
            sum += below;
    }
    out[threadIdx.x] = sum;
}

__global__ void through_shared(u32 *out) {
    __shared__ u32 cells[THREADS];
    u32 t = threadIdx.x, value = mix(t);
    for (u32 step = 16; step > 0; step /= 2) {
        cells[t] = value;
        __syncwarp();
        value += cells[t ^ step];
        __syncwarp();
    }
    out[t] = value;
}

__device__ __noinline__ u32 uneven_work(u32 rounds) {
    u32 value = 1;
    while (rounds--)
        if ((value = mix(value)) % 64 == 0)
            return 0;
    return value;
}

// Row k of `masks` is the active mask after the kth kind of divergence. Some loops are long,
// since an engine that lets long loops yield must still bring their warps back together.
__global__ void reconverge(u32 *masks, u32 *counter, volatile u32 *cells, volatile u32 *steady, u32 length) {
    u32 t = threadIdx.x, value = t;
    masks += t;
    if (t % 3 == 0)
        cells[t] = mix(t);
    masks[0] = __activemask();
    for (u32 j = 0; j < t % 13 * length; j++)
        value = mix(value);
    masks[THREADS] = __activemask();
    for (u32 j = 0; j < t % 5 * length; j++)
        atomicAdd(counter, 1);
    masks[2 * THREADS] = __activemask();
    for (u32 j = 0; j < t % 3 * length; j++)
        value += steady[j % THREADS];
    masks[3 * THREADS] = __activemask();
    if (t & 4)
        value += uneven_work(t);
    masks[4 * THREADS] = __activemask();
    for (u32 j = 0; j < 50; j++) {
        if (mix(t + j) % 4 == 0)
            continue;
        if (mix(t * j) % 16 == 0)
            break;
        value += atomicAdd(counter + 1, 1);
    }
    masks[5 * THREADS] = __activemask();
    cells[t] = value;
}

__global__ void masks_inside(u32 *in_branch, u32 *in_loop, u32 *after_exit) {
    u32 t = threadIdx.x, sum = 0;
    if (t % 3 == 0)
        in_branch[t] = __activemask();
#pragma unroll 1
    for (u32 j = 0; j < t % 4; j++)
        sum += __popc(__activemask());
    in_loop[t] = sum;
    if (t % 32 >= 20)
        return;
    after_exit[t] = __activemask();
}

// The mask of the lanes in thread i's warp for which f holds.
template <class F> u32 lanes_where(u32 i, F f) {
    return sum_of(32, [&](u32 lane) { return u32(bool(f(i / 32 * 32 + lane))) << lane; });
}

int main() {
    for (u32 width : {32, 16, 4, 1})
        for (u32 step : {0, 1, 5, 16, 31}) {
            Device<u32> indexed(THREADS), up(THREADS), down(THREADS), crossed(THREADS);
            Device<double> wide(THREADS);
            shuffles<<<1, THREADS>>>(width, step, indexed, up, down, crossed, wide);
            EXPECT(indexed, mix(i - i % width + mix(i) % width));
            EXPECT(up, mix(i % width >= step ? i - step : i));
            EXPECT(down, mix(i % width + step < width ? i + step : i));
            EXPECT(crossed, mix((i ^ step) / width <= i / width ? i ^ step : i));
            EXPECT(wide, mix(i - i % width + step % width) * 0.1);
        }

    Device<u32> ballots(315), flags(315);
    votes<<<1, dim3(5, 7, 9)>>>(ballots, flags);
    EXPECT(ballots, lanes_where(i, [](u32 t) { return t < 315 && (t / 32 % 3 == 0 || (t / 32 % 3 == 1 && mix(t) & 1)); }));
    EXPECT(flags, i / 32 % 3 == 0 ? 7 : i / 32 % 3 == 1 ? 2 : 4);

    Device<u32> out(THREADS);
    halves<<<1, THREADS>>>(out);
    auto odd = [](u32 i) { return lanes_where(i, [](u32 t) { return mix(t) & 1; }); };
    EXPECT(out, mix(i) & 1 ? i / 32 * 32 + __builtin_ctz(odd(i)) + (odd(i) & 0xcccccccc)
                           : (i / 32 * 32 + 31 - __builtin_clz(~odd(i))) ^ ~odd(i));
    scan<<<1, THREADS>>>(out);
    EXPECT(out, sum_of(i % 32 + 1, [&](u32 lane) { return mix(i / 32 * 32 + lane); }));
    through_shared<<<1, THREADS>>>(out);
    EXPECT(out, sum_of(32, [&](u32 lane) { return mix(i / 32 * 32 + lane); }));

    for (u32 length : {1, 3000}) {
        Device<u32> masks(6 * THREADS), counter(2, 0), cells(THREADS);
        reconverge<<<1, THREADS>>>(masks, counter, cells, out, length);
        EXPECT(masks, FULL);
        CHECK_EQ(counter.read()[0], THREADS * 2 * length);
    }

    Device<u32> in_branch(THREADS), in_loop(THREADS), after_exit(THREADS);
    masks_inside<<<1, THREADS>>>(in_branch, in_loop, after_exit);
    EXPECT(in_branch, i % 3 ? POISON : lanes_where(i, [](u32 t) { return t % 3 == 0; }));
    EXPECT(in_loop, sum_of(i % 4, [](u32 j) { return 24 - 8 * j; }));
    EXPECT(after_exit, i % 32 < 20 ? 0xfffff : POISON);
    return finish();
}
