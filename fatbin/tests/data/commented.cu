__global__ void opens(int *p) {
    asm volatile("{ add.s32 %0, %0, 1; /* { */ }" : "+r"(*p));
}
__global__ void follows(int *p) {
    *p = 2;
}
