// hipGraphExecKernelNodeSetParams and hipGraphExecMemsetNodeSetParams change later launches of that
// executable graph only: not one already queued, and not the graph it was instantiated from.
#include "check.h"

__global__ void accumulate(unsigned* total, const unsigned* base, unsigned extra) {
  total[threadIdx.x] += base[threadIdx.x] + extra;
}

int main() {
  unsigned* base = upload(std::vector<unsigned>(4, 0));
  unsigned* old_total = upload(std::vector<unsigned>(4, 0));
  unsigned* new_total = upload(std::vector<unsigned>(4, 0));

  hipMemsetParams fill = {};
  fill.dst = base;
  fill.elementSize = 4;
  fill.width = 4;
  fill.height = 1;
  fill.pitch = 16;
  fill.value = 1000;

  unsigned *total = old_total, extra = 1;
  void* arguments[] = {&total, &base, &extra};
  hipKernelNodeParams kernel = {};
  kernel.func = (void*)accumulate;
  kernel.gridDim = dim3(1);
  kernel.blockDim = dim3(4);
  kernel.kernelParams = arguments;

  hipStream_t stream;
  hipGraph_t graph;
  hipGraphNode_t fill_node, kernel_node;
  hipGraphExec_t changed, fresh;
  OK(hipStreamCreate(&stream));
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddMemsetNode(&fill_node, graph, nullptr, 0, &fill));
  OK(hipGraphAddKernelNode(&kernel_node, graph, &fill_node, 1, &kernel));
  OK(hipGraphInstantiate(&changed, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(changed, stream));

  fill.value = 50000;
  total = new_total;
  extra = 20;
  kernel.blockDim = dim3(3);
  OK(hipGraphExecMemsetNodeSetParams(changed, fill_node, &fill));
  OK(hipGraphExecKernelNodeSetParams(changed, kernel_node, &kernel));
  extra = 999;  // the argument values must have been copied by now
  OK(hipGraphLaunch(changed, stream));
  OK(hipStreamSynchronize(stream));
  device_holds("launch before the change", old_total, {1001, 1001, 1001, 1001});
  device_holds("launch after the change", new_total, {50020, 50020, 50020, 0});

  OK(hipGraphInstantiate(&fresh, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(fresh, stream));
  OK(hipStreamSynchronize(stream));
  device_holds("second instance of the original graph", old_total, {2002, 2002, 2002, 2002});
  return pass("the changed instance used the new parameters, the original graph kept the old ones");
}
