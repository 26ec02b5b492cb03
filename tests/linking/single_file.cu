// Built with `nvcc -std=c++20 -I include` and nothing else.

#include <ferry/ferry.cuh>

int main() { return ferry::route_of(std::span<int>{}, std::span<int>{}).kind == ferry::route_kind::none ? 0 : 1; }
