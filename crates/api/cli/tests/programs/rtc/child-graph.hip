// A captured hiprtc kernel, added as a child graph between memcpy nodes, runs after the uploads and
// before the download: alone, nested three deep, between empty children, and when the child graph
// is changed or destroyed before the launch (the parent holds a copy of it).
#include "rtc.h"

static const char* source = R"(
extern "C" __global__ void blend(double* acc, const double* term, double weight, int count) {
  int at = threadIdx.x + blockDim.x * blockIdx.x;
  if (at < count) acc[at] = 2 * acc[at] + weight * term[at];
})";

static int n = 50000;
static hipFunction_t blend;
static hipStream_t stream;
static double *acc, *term, *host_acc, *host_term, *host_result;

static hipGraph_t empty_graph() {
  hipGraph_t graph;
  OK(hipGraphCreate(&graph, 0));
  return graph;
}

static hipGraph_t captured(double weight) {
  hipGraph_t graph;
  void* params[] = {&acc, &term, &weight, &n};
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipModuleLaunchKernel(blend, (n + 255) / 256, 1, 1, 256, 1, 1, 0, stream, params, nullptr));
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

// Appends the children one after the other; returns what a following node must depend on.
static std::vector<hipGraphNode_t> chain(hipGraph_t parent, std::vector<hipGraphNode_t> after,
                                         const std::vector<hipGraph_t>& children) {
  for (hipGraph_t child : children) {
    hipGraphNode_t node;
    OK(hipGraphAddChildGraphNode(&node, parent, after.empty() ? nullptr : after.data(), after.size(), child));
    after.assign(1, node);
  }
  return after;
}

static hipGraph_t wrapped(const std::vector<hipGraph_t>& children) {
  hipGraph_t graph = empty_graph();
  chain(graph, {}, children);
  return graph;
}

static hipGraph_t between_copies(const std::vector<hipGraph_t>& children) {
  hipGraph_t graph = empty_graph();
  hipGraphNode_t first, second, last;
  size_t bytes = n * sizeof(double);
  OK(hipGraphAddMemcpyNode1D(&first, graph, nullptr, 0, acc, host_acc, bytes, hipMemcpyHostToDevice));
  OK(hipGraphAddMemcpyNode1D(&second, graph, nullptr, 0, term, host_term, bytes, hipMemcpyHostToDevice));
  std::vector<hipGraphNode_t> tail = chain(graph, {first, second}, children);
  OK(hipGraphAddMemcpyNode1D(&last, graph, tail.data(), tail.size(), host_result, acc, bytes,
                             hipMemcpyDeviceToHost));
  return graph;
}

// `weights` are the kernel runs expected, in order. Every launch gets inputs of its own.
static int launches;
static void run(const char* what, hipGraph_t graph, const std::vector<double>& weights) {
  hipGraphExec_t exec;
  OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  OK(hipGraphDestroy(graph));
  for (int round = 0; round < 2; round++) {
    launches++;
    std::vector<double> wanted(n);
    for (int i = 0; i < n; i++) {
      wanted[i] = host_acc[i] = i % 1013 + launches;
      host_term[i] = i % 37 - 3 * launches;
      host_result[i] = -0.125;
      for (double weight : weights) wanted[i] = 2 * wanted[i] + weight * host_term[i];
    }
    OK(hipGraphLaunch(exec, stream));
    OK(hipStreamSynchronize(stream));
    same(what, host_result, wanted);
  }
  OK(hipGraphExecDestroy(exec));
}

int main() {
  acc = upload(std::vector<double>(n));
  term = upload(std::vector<double>(n));
  host_acc = pinned<double>(n);
  host_term = pinned<double>(n);
  host_result = pinned<double>(n);
  OK(hipStreamCreate(&stream));
  blend = rtc_kernel(source, "blend");

  run("one child", between_copies({captured(1.5)}), {1.5});
  run("nested children",
      between_copies({wrapped({captured(3), wrapped({captured(5), captured(-7)}), captured(0.5)})}),
      {3, 5, -7, 0.5});
  run("only an empty child", between_copies({empty_graph()}), {});
  run("empty children around kernels",
      between_copies({empty_graph(), captured(2), wrapped({empty_graph()}), captured(9), empty_graph()}),
      {2, 9});

  hipGraph_t child = captured(4);
  hipGraph_t parent = between_copies({child, child});
  chain(child, {}, {captured(100)});
  OK(hipGraphDestroy(child));
  run("child used twice, then changed and destroyed", parent, {4, 4});
  return pass("%d launches of 5 graph shapes each gave %d right values", launches, n);
}
