// usage: nans PART [bug]. As `planted`, for NaNs.
#include "check.h"

const int N = 128;

template <class T> __global__ void normalize(T* out, T least) {
  __shared__ T cells[N];
  T weight = threadIdx.x + least;
  cells[threadIdx.x] = weight / (weight + least);  // divide
  __syncthreads();
  out[threadIdx.x] = cells[N - 1 - threadIdx.x] * 2;  // store
}

__global__ void arcsine(float* out, float most) {
  out[threadIdx.x] = asinf(threadIdx.x * most / N);  // arcsine
}

__global__ void halve(const float* in, float* out) {
  out[threadIdx.x] = in[threadIdx.x] / 2;  // halve
}

__global__ void discard(float* out, float shift) {
  float root = sqrtf(threadIdx.x - shift);
  out[threadIdx.x] = fmaxf(root, 0) + (root == root ? root : 1) + (int)(root > 3);
}

int main(int count, char** words) {
  std::string part = words[1];
  bool bug = count > 2;
  double* wide = upload(std::vector<double>(N));
  float *out = (float*)wide, *in = upload(std::vector<float>(N, bug ? NAN : 1));
  if (part == "float") normalize<float><<<1, N>>>(out, !bug), halve<<<1, N>>>(out, in);
  if (part == "double") normalize<double><<<1, N>>>(wide, !bug);
  if (part == "library") arcsine<<<1, N>>>(out, bug ? 2 : 1);
  if (part == "input") halve<<<1, N>>>(in, out);
  if (part == "discarded") discard<<<1, N>>>(out, 9);
  OK(hipFree(wide));
  OK(hipFree(in));
  return pass("%s", words[1]);
}
