// A module that the runtime has no need to load.
__global__ void never(int *x) {
    *x = 4; // never
}
