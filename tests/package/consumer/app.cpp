// As little of ferry as needs the CUDA runtime, because it is built four times.

#include <ferry/memory/device_buffer.hpp>

#include <cstdio>

int main() {
  if (ferry::devices().empty()) return std::puts("no GPU") < 0;
  const ferry::device_buffer<int> buffer(1000, ferry::device{0});
  return std::puts(buffer.data() != nullptr ? "works" : "WRONG") < 0;
}
