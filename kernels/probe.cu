// Shows that the compiler, the driver and the device work together.
__global__ void probe(float* flag) { *flag = 1.0f; }
