// The example of docs/simulation.md: an ordinary CUDA program with a bug, which any argument mends.

#include <cstdio>

__global__ void double_it(int* value) { *value *= 2; }

int main(int argc, char**) {
  const bool mended = argc > 1;
  int* host = nullptr;
  int* device = nullptr;
  cudaStream_t upload = nullptr, compute = nullptr;
  cudaEvent_t uploaded = nullptr;
  cudaMallocHost(&host, 2 * sizeof(int));
  cudaMalloc(&device, sizeof(int));
  cudaStreamCreate(&upload);
  cudaStreamCreate(&compute);
  cudaEventCreate(&uploaded);

  host[0] = 21;
  cudaMemcpyAsync(device, &host[0], sizeof(int), cudaMemcpyDefault, upload);
  cudaEventRecord(uploaded, upload);
  if (mended) cudaStreamWaitEvent(compute, uploaded);

  double_it<<<1, 1, 0, compute>>>(device);
  cudaMemcpyAsync(&host[1], device, sizeof(int), cudaMemcpyDefault, compute);
  cudaStreamSynchronize(compute);

  std::printf("twice 21 is %d\n", host[1]);
  return host[1] == 42 ? 0 : 1;
}
