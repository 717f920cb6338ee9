// `math f32|f64 COUNT`: three textbook formulas that are mostly exp, log and division, a kernel for each.
#include "common.h"
#include <cmath>
#include <cstring>

#define BOTH __host__ __device__

// Each formula takes three numbers in [0.5, 1.5).

// Black and Scholes's price of a European call.
struct OptionPrice {
    template <class T> BOTH static T of(T spot, T strike, T years) {
        T rate = 0.02, spread = T(0.3) * sqrt(years);
        T d = (log(spot / strike) + rate * years) / spread + spread / 2;
        return spot * normal(d) - strike * exp(-rate * years) * normal(d - spread);
    }
    template <class T> BOTH static T normal(T x) { return erfc(-x * T(M_SQRT1_2)) / 2; }
};

// The log-likelihood of a point under a mixture of Gaussians.
struct Mixture {
    template <class T> BOTH static T of(T x, T spacing, T width) {
        T density = 0;
        for (int k = 1; k <= 8; k++) {
            T deviation = width * k, z = (x - spacing * k) / deviation;
            density += exp(-z * z / 2) / deviation;
        }
        return log(density / T(8 * 2.5066282746310002));
    }
};

// The cross-entropy of a logistic unit with a soft label, after some steps of gradient descent.
struct Logistic {
    template <class T> BOTH static T of(T x, T weight, T label) {
        T target = label - T(0.5), p = 0;
        for (int step = 0; step < 4; step++) {
            p = 1 / (1 + exp(-weight * x));
            weight -= (p - target) * x;
        }
        return -target * log(p) - (1 - target) * log(1 - p);
    }
};

template <class Formula, class T> __global__ void apply(int n, const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = Formula::of(in[i], in[n + i], in[2 * n + i]);
}

template <class Formula, class T> void check(const std::vector<T> &in, const T *out, double tolerance) {
    size_t n = in.size() / 3;
    std::vector<T> found = download(out, n);
    for (size_t i = 0; i < n; i++) {
        double expected = Formula::template of<double>(in[i], in[n + i], in[2 * n + i]);
        require(fabs(found[i] - expected) <= tolerance, "a result is wrong");
    }
}

template <class T> void run(int n, double tolerance) {
    std::vector<T> inputs(3 * n);
    for (int i = 0; i < 3 * n; i++)
        inputs[i] = 0.5 + hash(i) * 0x1p-32;
    T *in = upload(inputs), *out = upload(std::vector<T>(3 * n, NAN));
    int blocks = (n + 255) / 256;
    timed([&] {
        apply<OptionPrice><<<blocks, 256>>>(n, in, out);
        apply<Mixture><<<blocks, 256>>>(n, in, out + n);
        apply<Logistic><<<blocks, 256>>>(n, in, out + 2 * n);
    });
    check<OptionPrice>(inputs, out, tolerance);
    check<Mixture>(inputs, out + n, tolerance);
    check<Logistic>(inputs, out + 2 * n, tolerance);
}

int main(int argc, char **argv) {
    require(argc == 3 && (!strcmp(argv[1], "f32") || !strcmp(argv[1], "f64")), "usage: math f32|f64 COUNT");
    if (!strcmp(argv[1], "f32"))
        run<float>(atoi(argv[2]), 1e-5);
    else
        run<double>(atoi(argv[2]), 1e-13);
}
