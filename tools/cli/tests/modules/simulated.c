#include <cuda_sim.h>
#include <stdio.h>

int main(void) {
    printf("%d\n", cuda_sim_is_simulated());
    return 0;
}
