__global__ void add_offset(int* value) { *value += OFFSET; }

void launch_shift(int* value) { add_offset<<<1, 1>>>(value); }
