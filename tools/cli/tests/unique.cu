// With an argument, it has a race of its own in a functor, whose name is like that of Thrust's equality.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/unique.h>

struct not_equal_to_zero {
    int *flag;
    __device__ bool operator()(int value) const {
        if (value == 1)
            *flag = 1;
        return value == 30000 ? *flag : value != 0;
    }
};

int main(int count, char **) {
    thrust::device_vector<int> cells(40000), kept(40000), flag(1);
    thrust::sequence(cells.begin(), cells.end());
    if (count > 1)
        thrust::copy_if(cells.begin(), cells.end(), kept.begin(), not_equal_to_zero{flag.data().get()});
    return thrust::unique(cells.begin(), cells.end()) != cells.end();
}
