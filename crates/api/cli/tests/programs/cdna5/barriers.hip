// Clusters of blocks, their barrier, named barriers, and barriers in LDS.
#include <dlfcn.h>

#include "check.h"

#define SHARED(pointer) ((__attribute__((address_space(3))) long*)(pointer))

struct Place {
  unsigned block[3], cluster[3], inside[3], flat, count;
};

__device__ unsigned block_number() { return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }

__device__ void find_place(Place* places) {
#ifdef __gfx1250__
  places[block_number()] = {
      {blockIdx.x, blockIdx.y, blockIdx.z},
      {__builtin_amdgcn_cluster_id_x(), __builtin_amdgcn_cluster_id_y(), __builtin_amdgcn_cluster_id_z()},
      {__builtin_amdgcn_cluster_workgroup_id_x(), __builtin_amdgcn_cluster_workgroup_id_y(),
       __builtin_amdgcn_cluster_workgroup_id_z()},
      __builtin_amdgcn_cluster_workgroup_flat_id(),
      __builtin_amdgcn_cluster_workgroup_max_flat_id() + 1};
#endif
}

__global__ void anywhere(Place* places) { find_place(places); }
__global__ __attribute__((cluster_dims(2, 1, 3))) void in_six(Place* places) { find_place(places); }

// HIP 6's headers lack these.
struct Attribute {
  unsigned id, padding, value[16];
};
struct Config {
  dim3 grid, block;
  size_t shared_bytes;
  hipStream_t stream;
  Attribute* attributes;
  unsigned count;
};
const int INVALID_CLUSTER_SIZE = 1054;

template <class... Arguments> int call(const char* name, Arguments... arguments) {
  return forget(((hipError_t (*)(Arguments...))dlsym(RTLD_DEFAULT, name))(arguments...));
}

template <class Kernel, class... Arguments>
int launch(Kernel kernel, dim3 grid, dim3 block, dim3 cluster, Arguments... arguments) {
  Attribute size = {4, 0, {cluster.x, cluster.y, cluster.z}};
  Config config = {grid, block, 0, nullptr, &size, 1};
  void* pointers[] = {&arguments...};
  return call("hipLaunchKernelExC", &config, kernel, pointers);
}

void check_places(Place* device, dim3 grid, dim3 cluster) {
  unsigned sizes[] = {cluster.x, cluster.y, cluster.z}, number = 0;
  for (Place place : download(device, grid.x * grid.y * grid.z)) {
    unsigned block[] = {number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y}, flat = 0;
    for (int axis = 2; axis >= 0; axis--) {
      REQUIRE(place.block[axis] == block[axis] && place.cluster[axis] == block[axis] / sizes[axis] &&
                  place.inside[axis] == block[axis] % sizes[axis],
              "block %u is misplaced along axis %d", number, axis);
      flat = flat * sizes[axis] + place.inside[axis];
    }
    REQUIRE(place.flat == flat && place.count == sizes[0] * sizes[1] * sizes[2], "block %u is miscounted", number);
    number++;
  }
}

void places() {
  dim3 grid(4, 4, 6);
  Place* device = upload(std::vector<Place>(96));
  for (dim3 cluster : {dim3(1), dim3(4), dim3(2, 4, 2), dim3(1, 1, 3)}) {
    REQUIRE(launch(anywhere, grid, 1, cluster, device) == hipSuccess, "a launch failed");
    check_places(device, grid, cluster);
  }
  in_six<<<grid, 1>>>(device);
  check_places(device, grid, dim3(2, 1, 3));
  OK(hipFree(device));
}

void limits() {
  dim3 grid(4, 4, 6);
  Place* device = nullptr;
  REQUIRE(launch(anywhere, grid, 1, dim3(3), device) == INVALID_CLUSTER_SIZE, "a part of a cluster was launched");
  REQUIRE(launch(anywhere, grid, 1, dim3(4, 4, 2), device) == INVALID_CLUSTER_SIZE, "32 blocks made a cluster");
  REQUIRE(launch(anywhere, grid, 1, dim3(0), device) == hipErrorInvalidConfiguration, "a cluster was empty");
  REQUIRE(launch(in_six, grid, 1, dim3(2), device) == INVALID_CLUSTER_SIZE, "a kernel's own size was overridden");

  Config config = {grid, 64};
  int most = 0, active = 0;
  call("hipOccupancyMaxPotentialClusterSize", &most, anywhere, &config);
  call("hipOccupancyMaxActiveClusters", &active, in_six, &config);
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  REQUIRE(most == 16 && active > 0 && properties.clusterLaunch, "at most %d blocks, in %d clusters", most, active);
}

const unsigned ROUNDS = 5, THREADS = 96;

// In each round, a block takes what its neighbour wrote. Blocks from `members` on leave at once.
__global__ void pass_round(unsigned* cells, unsigned members) {
#ifdef __gfx1250__
  unsigned inside = __builtin_amdgcn_cluster_workgroup_flat_id(), first = blockIdx.x - inside;
  if (inside >= members) return;
  auto meet = [] {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "cluster");
    __builtin_amdgcn_s_cluster_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "cluster");
  };
  for (unsigned round = 0; round < ROUNDS; round++) {
    unsigned taken = cells[(first + (inside + 1) % members) * THREADS + THREADS - 1 - threadIdx.x];
    meet();
    cells[blockIdx.x * THREADS + threadIdx.x] = taken + 1;
    meet();
  }
#endif
}

void cluster_barrier() {
  for (auto [size, members] : {std::pair{8u, 8u}, {8u, 3u}, {1u, 1u}}) {
    std::vector<unsigned> cells(24 * THREADS), wanted(cells.size());
    for (unsigned at = 0; at < cells.size(); at++) {
      unsigned block = at / THREADS, inside = block % size, from = block - inside + (inside + ROUNDS) % members;
      cells[at] = 16 * at;
      wanted[at] = inside < members ? 16 * (from * THREADS + THREADS - 1 - at % THREADS) + ROUNDS : cells[at];
    }
    unsigned* device = upload(cells);
    REQUIRE(launch(pass_round, 24, THREADS, size, device, members) == hipSuccess, "a launch failed");
    device_holds("after the rounds", device, wanted);
    OK(hipFree(device));
  }
}

// Each pair of waves swaps a row, as many times as its number says, and waits for no other pair.
__global__ void in_pairs(unsigned* cells) {
#ifdef __gfx1250__
  __shared__ __amdgpu_named_workgroup_barrier_t barriers[3];
  __shared__ unsigned rows[192];
  unsigned pair = __builtin_amdgcn_readfirstlane(threadIdx.x / 64), own = cells[blockIdx.x * 192 + threadIdx.x];
  if (threadIdx.x % 64 == 0) __builtin_amdgcn_s_barrier_init(&barriers[pair], 2);
  __builtin_amdgcn_s_barrier_join(&barriers[pair]);
  __syncthreads();
  auto meet = [&] {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier_signal_var(&barriers[pair], 0);
    __builtin_amdgcn_s_barrier_wait(1);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  };
  for (unsigned round = 0; round < pair + 1; round++) {
    rows[threadIdx.x] = own;
    meet();
    own = rows[threadIdx.x ^ 32] + 1;
    meet();
  }
  cells[blockIdx.x * 192 + threadIdx.x] = own;
#endif
}

// The second wave fills a row in each phase of one barrier, and the first empties it in each phase of another.
__global__ void hand_over(unsigned* sums) {
#ifdef __gfx1250__
  __shared__ long barriers[2];
  __shared__ unsigned row[32];
  const long COUNT = 31;
  if (threadIdx.x < 2) barriers[threadIdx.x] = COUNT << 32 | COUNT;
  __syncthreads();
  auto arrive = [](long* barrier) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_ds_atomic_barrier_arrive_rtn_b64(SHARED(barrier), 1);
  };
  auto wait = [](long* barrier, unsigned round) {
    while ((__hip_atomic_load(barrier, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP) >> 29 & 1) == round % 2)
      __builtin_amdgcn_s_sleep(1);
  };
  unsigned sum = 0;
  for (unsigned round = 0; round < 10; round++) {
    if (threadIdx.x >= 32) {
      row[threadIdx.x - 32] = round * threadIdx.x;
      arrive(&barriers[0]), wait(&barriers[1], round);
    } else {
      wait(&barriers[0], round);
      sum += row[31 - threadIdx.x];
      arrive(&barriers[1]);
    }
  }
  if (threadIdx.x < 32) sums[threadIdx.x] = sum;
#endif
}

void wave_barriers() {
  std::vector<unsigned> cells(5 * 192), wanted(cells.size()), sums(32);
  for (unsigned at = 0; at < cells.size(); at++) {
    unsigned rounds = at % 192 / 64 + 1;
    cells[at] = 16 * at, wanted[at] = 16 * (at ^ rounds % 2 * 32) + rounds;
  }
  unsigned* device = upload(cells);
  in_pairs<<<5, 192>>>(device);
  device_holds("after the swaps", device, wanted);
  hand_over<<<1, 64>>>(device);
  for (unsigned lane = 0; lane < 32; lane++) sums[lane] = 45 * (63 - lane);
  device_holds("the sums", device, sums);
  OK(hipFree(device));
}

int main(int count, char**) {
  if (count > 1) return limits(), pass("limits");
  places();
  cluster_barrier();
  wave_barriers();
  return pass("barriers");
}
