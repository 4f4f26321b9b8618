// usage: scaling KIND COUNT. Prints the seconds, and the growth in peak resident bytes, that COUNT of a kind take.
#include <chrono>
#include <fstream>
#include <map>

#include "check.h"

__global__ void count(unsigned* total) { atomicAdd(total, 1); }

static unsigned* total;

static void graph_nodes(unsigned n) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  OK(hipGraphCreate(&graph, 0));
  void* arguments[] = {&total};
  hipKernelNodeParams parameters = {};
  parameters.func = (void*)count, parameters.kernelParams = arguments;
  parameters.gridDim = parameters.blockDim = dim3(1);
  std::vector<hipGraphNode_t> nodes(n);
  for (unsigned index = 0; index < n; index++)
    OK(hipGraphAddKernelNode(&nodes[index], graph, &nodes[index / 2], index > 0, &parameters));
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(executable, 0));
  OK(hipDeviceSynchronize());
  OK(hipGraphExecDestroy(executable));
  OK(hipGraphDestroy(graph));
}

static void streams(unsigned n) {
  std::vector<hipStream_t> all(n);
  for (hipStream_t& stream : all) OK(hipStreamCreate(&stream));
  for (hipStream_t stream : all) count<<<1, 1, 0, stream>>>(total);
  OK(hipDeviceSynchronize());
  for (hipStream_t stream : all) OK(hipStreamDestroy(stream));
}

static void short_streams(unsigned n) {
  while (n--) streams(1);
}

static void allocations(unsigned n) {
  std::vector<void*> all(n);
  for (void*& memory : all) OK(hipMalloc(&memory, 256));
  for (void* memory : all) OK(hipFree(memory));
  OK(hipMemcpy(total, &n, sizeof n, hipMemcpyHostToDevice));
}

static void launches(unsigned n) {
  while (n--) count<<<1, 1>>>(total);
  OK(hipDeviceSynchronize());
}

// getrusage would start from the peak of the process that started this one.
static double peak_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {}
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

int main(int count, char** words) {
  std::map<std::string, void (*)(unsigned)> kinds = {
      {"graph-nodes", graph_nodes}, {"streams", streams},   {"short-streams", short_streams},
      {"allocations", allocations}, {"launches", launches}};
  REQUIRE(count == 3 && kinds.count(words[1]), "usage: scaling KIND COUNT");
  unsigned n = atoi(words[2]);
  total = upload(std::vector<unsigned>{0});
  launches(1);
  OK(hipMemset(total, 0, sizeof *total));
  double before = peak_bytes();
  auto start = std::chrono::steady_clock::now();
  kinds[words[1]](n);
  std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  device_holds("the count", total, std::vector<unsigned>{n});
  printf("%f %.0f\n", taken.count(), peak_bytes() - before);
  OK(hipFree(total));
}
