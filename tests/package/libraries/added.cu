__global__ void change_sign(int* value) { *value = -*value; }

void negate(int* value) { change_sign<<<1, 1>>>(value); }
