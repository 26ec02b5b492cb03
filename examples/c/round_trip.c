/* Sends memory from malloc to the GPU and back, with ferry_memcpy where cudaMemcpy would stand. Link ferry::c. */

#include <ferry/memcpy.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s: %s\n", cudaGetErrorName(status), cudaGetErrorString(status));
  exit(2);
}

int main(void) {
  const size_t count = 1 << 24;
  const size_t bytes = count * sizeof(int);
  void* on_gpu = NULL;
  check(cudaMalloc(&on_gpu, bytes));

  int* const sent = malloc(bytes);
  int* const received = malloc(bytes);
  if (sent == NULL || received == NULL) check(cudaErrorMemoryAllocation);
  for (size_t i = 0; i < count; ++i) sent[i] = (int)i;

  check(ferry_memcpy(on_gpu, sent, bytes, cudaMemcpyHostToDevice));
  check(ferry_memcpy(received, on_gpu, bytes, cudaMemcpyDeviceToHost));

  const int right = memcmp(sent, received, bytes) == 0;
  puts(right ? "The result matches the CPU's." : "WRONG: the result differs from the CPU's.");
  free(received);
  free(sent);
  check(cudaFree(on_gpu));
  return right ? 0 : 1;
}
