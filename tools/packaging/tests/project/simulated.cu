#include <cuda_sim.h>

int main() { return !cuda_sim_is_simulated(); }
