// Gravity among 4,096 bodies, tiled through shared memory, and checked against the host.
// This is ordinary HIP: nothing in it knows about Coxa.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define CHECK(call)                                                  \
  do {                                                               \
    hipError_t code = (call);                                        \
    if (code != hipSuccess) {                                        \
      fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(code));   \
      exit(1);                                                       \
    }                                                                \
  } while (0)

constexpr int bodies = 4096, tile = 256;
constexpr float softening = 0.01f;

struct Body { float x, y, z, mass; };
struct Pull { float x, y, z; };

__global__ void gravity(const Body* all, Pull* pulls) {
  __shared__ Body nearby[tile];
  const int index = blockIdx.x * tile + threadIdx.x;
  const Body self = all[index];
  Pull pull = {0, 0, 0};
  for (int start = 0; start < bodies; start += tile) {
    nearby[threadIdx.x] = all[start + threadIdx.x];
    __syncthreads();
    for (const Body& other : nearby) {
      const float x = other.x - self.x, y = other.y - self.y, z = other.z - self.z;
      const float nearness = rsqrtf(x * x + y * y + z * z + softening);
      const float strength = other.mass * nearness * nearness * nearness;
      pull = {pull.x + x * strength, pull.y + y * strength, pull.z + z * strength};
    }
    __syncthreads();
  }
  pulls[index] = pull;
}

// How far `got` is from the pull worked out in double precision.
double error_of(const Pull& got, const Body& self, const std::vector<Body>& all) {
  double pull[3] = {-got.x, -got.y, -got.z};
  for (const Body& other : all) {
    const double x = other.x - self.x, y = other.y - self.y, z = other.z - self.z;
    const double squared = x * x + y * y + z * z + softening;
    const double strength = other.mass / (squared * std::sqrt(squared));
    pull[0] += x * strength, pull[1] += y * strength, pull[2] += z * strength;
  }
  return std::sqrt(pull[0] * pull[0] + pull[1] * pull[1] + pull[2] * pull[2]);
}

int main() {
  hipDeviceProp_t device;
  CHECK(hipGetDeviceProperties(&device, 0));
  printf("Device: %s, as %s with %d-lane waves\n", device.name, device.gcnArchName, device.warpSize);

  std::mt19937 random(1);
  std::uniform_real_distribution<float> place(-1, 1);
  std::vector<Body> all(bodies);
  for (Body& body : all) body = {place(random), place(random), place(random), 1.0f / bodies};

  Body* device_bodies;
  Pull* device_pulls;
  CHECK(hipMalloc(&device_bodies, bodies * sizeof(Body)));
  CHECK(hipMalloc(&device_pulls, bodies * sizeof(Pull)));
  CHECK(hipMemcpy(device_bodies, all.data(), bodies * sizeof(Body), hipMemcpyHostToDevice));

  hipEvent_t start, stop;
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));
  CHECK(hipEventRecord(start));
  gravity<<<bodies / tile, tile>>>(device_bodies, device_pulls);
  CHECK(hipGetLastError());
  CHECK(hipEventRecord(stop));

  std::vector<Pull> pulls(bodies);
  float milliseconds;
  CHECK(hipMemcpy(pulls.data(), device_pulls, bodies * sizeof(Pull), hipMemcpyDeviceToHost));
  CHECK(hipEventElapsedTime(&milliseconds, start, stop));
  CHECK(hipFree(device_bodies));
  CHECK(hipFree(device_pulls));

  int wrong = 0;
  for (int index = 0; index < bodies; index++) wrong += !(error_of(pulls[index], all[index], all) < 1e-4);
  printf("%s: %d of %d forces agree with the host; the kernel took %.0f ms\n", wrong ? "FAIL" : "PASS",
         bodies - wrong, bodies, milliseconds);
  return wrong != 0;
}
