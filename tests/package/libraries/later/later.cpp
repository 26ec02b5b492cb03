void launch_shift(int* value);

void shift(int* value) { launch_shift(value); }
