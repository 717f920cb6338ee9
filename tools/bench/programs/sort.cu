// `sort COUNT`: Thrust's sort of random 32-bit keys.
#include "common.h"
#include <algorithm>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

int main(int argc, char **argv) {
    require(argc == 2, "usage: sort COUNT");
    std::vector<unsigned> keys(atoi(argv[1]));
    for (size_t i = 0; i < keys.size(); i++)
        keys[i] = hash(i);
    unsigned *device = upload(keys);
    timed([&] { thrust::sort(thrust::device, device, device + keys.size()); });
    std::sort(keys.begin(), keys.end());
    require(download(device, keys.size()) == keys, "the keys are not sorted");
}
