// What the benchmark's programs share: inputs, checks, and timing in the form that src/timing.rs reads.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>

inline void require(bool holds, const char *complaint) {
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(1);
    }
}

inline void require(cudaError_t error) {
    if (error)
        require(false, cudaGetErrorString(error));
}

// MurmurHash3's finaliser.
inline unsigned hash(unsigned x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

template <class T> T *upload(const std::vector<T> &values) {
    T *device;
    require(cudaMalloc(&device, values.size() * sizeof(T)));
    require(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

template <class T> std::vector<T> download(const T *device, size_t count) {
    std::vector<T> values(count);
    require(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}

inline double seconds(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

// Prints the time from the first launch until the device is idle.
template <class F> void timed(F launch) {
    require(cudaDeviceSynchronize());
    double wall = -seconds(CLOCK_MONOTONIC), cpu = -seconds(CLOCK_PROCESS_CPUTIME_ID);
    launch();
    require(cudaGetLastError());
    require(cudaDeviceSynchronize());
    cpu += seconds(CLOCK_PROCESS_CPUTIME_ID), wall += seconds(CLOCK_MONOTONIC);
    printf("timing %f %f %f\n", wall, cpu, cpu / wall);
}
