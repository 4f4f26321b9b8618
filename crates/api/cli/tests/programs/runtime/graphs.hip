#include <atomic>
#include <random>
#include <thread>

#include "parts.h"

using Node = hipGraphNode_t;

__global__ void append(int* cell, int digit) { *cell = *cell * 10 + digit; }

__global__ void await(int* flag) {
  while (!atomicAdd(flag, 0)) {}
}

static hipGraph_t new_graph() {
  hipGraph_t graph;
  OK(hipGraphCreate(&graph, 0));
  return graph;
}

static hipGraphExec_t instantiate(hipGraph_t graph, unsigned long long flags = 0) {
  hipGraphExec_t executable;
  OK(hipGraphInstantiateWithFlags(&executable, graph, flags));
  return executable;
}

static void run(hipGraphExec_t executable) {
  OK(hipGraphLaunch(executable, 0));
  OK(hipStreamSynchronize(0));
}

struct Append {
  int* cell;
  int digit;
  void* arguments[2] = {&cell, &digit};
  hipKernelNodeParams parameters{dim3(1), nullptr, (void*)append, dim3(1), arguments, 0};

  Append(int* cell, int digit) : cell(cell), digit(digit) {}

  Node add(hipGraph_t graph, std::vector<Node> after = {}) {
    Node node;
    OK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &parameters));
    return node;
  }
};

static void expect(int* cell, int wanted) {
  device_holds("the digits", cell, {wanted});
  OK(hipMemset(cell, 0, sizeof *cell));
}

// Each host node notes when it ran. Edges are added in random order, after all the nodes.
static void random_order() {
  static std::atomic<int> clock;
  for (int seed = 0; seed < 30; seed++) {
    std::mt19937 random(seed);
    std::vector<int> times(60), rank(60);
    std::vector<Node> nodes(60);
    hipGraph_t graph = new_graph();
    for (int index = 0; index < 60; index++) {
      hipHostNodeParams host{[](void* time) { *(int*)time = ++clock; }, &times[index]};
      OK(hipGraphAddHostNode(&nodes[index], graph, nullptr, 0, &host));
      rank[index] = random();
    }
    std::vector<std::pair<int, int>> edges;
    for (int from = 0; from < 60; from++)
      for (int to = 0; to < 60; to++)
        if (rank[from] < rank[to] && random() % 12 == 0) edges.push_back({from, to});
    for (auto [from, to] : edges) OK(hipGraphAddDependencies(graph, &nodes[from], &nodes[to], 1));
    int before = clock;
    run(instantiate(graph));
    REQUIRE(clock == before + 60, "%d of 60 nodes ran", clock - before);
    for (auto [from, to] : edges) REQUIRE(times[from] < times[to], "seed %d: %d ran after %d", seed, from, to);
  }
}

static void branches_run_together() {
  int* flag = device_array<int>(1);
  hipGraph_t graph = new_graph();
  void* arguments[] = {&flag};
  hipKernelNodeParams waiting{dim3(1), nullptr, (void*)await, dim3(1), arguments, 0};
  Node node;
  OK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &waiting));
  Append(flag, 1).add(graph);
  run(instantiate(graph));
}

static void deep_and_long() {
  int* cell = device_array<int>(1);
  hipGraph_t outer = new_graph(), empty = new_graph(), inner = outer, clone;
  for (int depth = 0; depth < 50000; depth++) {
    Node child;
    OK(hipGraphAddChildGraphNode(&child, inner, nullptr, 0, empty));
    OK(hipGraphChildGraphNodeGetGraph(child, &inner));
  }
  Node last = Append(cell, 4).add(inner);
  for (int length = 0; length < 50000; length++) OK(hipGraphAddEmptyNode(&last, inner, &last, 1));
  Append(cell, 2).add(inner, {last});
  WANT(hipGraphDestroy(inner), hipErrorInvalidValue);
  OK(hipGraphClone(&clone, outer));
  OK(hipGraphDestroy(outer));
  hipGraphNodeType type;
  WANT(hipGraphNodeGetType(last, &type), hipErrorInvalidValue);
  hipGraphExec_t executable = instantiate(clone);
  OK(hipGraphDebugDotPrint(clone, "/dev/null", 0));
  OK(hipGraphDestroy(clone));
  run(executable);
  expect(cell, 42);
}

static void bad_structure() {
  int* cell = device_array<int>(1);
  hipGraph_t graph = new_graph();
  Node first = Append(cell, 1).add(graph), second = Append(cell, 2).add(graph, {first});
  Node third = Append(cell, 3).add(graph, {second}), foreign = Append(cell, 9).add(new_graph());
  Node from[] = {first, foreign}, to[] = {third, third};
  WANT(hipGraphAddDependencies(graph, from, to, 2), hipErrorInvalidValue);
  size_t edges;
  OK(hipGraphGetEdges(graph, nullptr, nullptr, &edges));
  REQUIRE(edges == 2, "a refused call left %zu edges", edges);
  OK(hipGraphAddDependencies(graph, &third, &second, 1));
  hipGraphExec_t executable;
  WANT(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0), hipErrorInvalidValue);
  OK(hipGraphRemoveDependencies(graph, &third, &second, 1));
  run(instantiate(graph));
  expect(cell, 123);
}

static void updates() {
  int* cell = device_array<int>(1);
  auto build = [&](int a, int b) {
    hipGraph_t graph = new_graph();
    Append(cell, b).add(graph, {Append(cell, a).add(graph)});
    return graph;
  };
  hipGraph_t graph = new_graph();
  Node child, culprit;
  OK(hipGraphAddChildGraphNode(&child, graph, nullptr, 0, build(1, 2)));
  Node last = Append(cell, 3).add(graph, {child});
  hipGraphExec_t executable = instantiate(graph);
  Append nine(cell, 9);
  OK(hipGraphKernelNodeSetParams(last, &nine.parameters));
  run(executable), expect(cell, 123);
  OK(hipGraphExecChildGraphNodeSetParams(executable, child, build(4, 5)));
  run(executable), expect(cell, 453);
  OK(hipGraphNodeSetEnabled(executable, last, 0));
  run(executable), expect(cell, 45);
  OK(hipGraphNodeSetEnabled(executable, last, 1));
  hipGraphExecUpdateResult result;
  WANT(hipGraphExecUpdate(executable, build(7, 7), &culprit, &result), hipErrorGraphExecUpdateFailure);
  REQUIRE(result == hipGraphExecUpdateErrorTopologyChanged, "the result is %d", result);
  run(executable), expect(cell, 453);
  OK(hipGraphExecUpdate(executable, graph, &culprit, &result));
  run(executable), expect(cell, 129);
  hipKernelNodeParams given;
  OK(hipGraphKernelNodeGetParams(last, &given));
  REQUIRE(given.func == (void*)append && *(int*)given.kernelParams[1] == 9, "the parameters came back changed");
}

static void capture_rules() {
  hipStream_t stream = new_stream(), other = new_stream();
  hipEvent_t fork;
  hipGraph_t graph;
  int *cell = device_array<int>(1), *spare;
  OK(hipEventCreate(&fork));
  auto malloc_elsewhere = [&] {
    hipError_t code;
    std::thread([&] { code = hipMalloc(&spare, 4); }).join();
    return code;
  };
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  WANT(malloc_elsewhere(), hipErrorStreamCaptureUnsupported);
  WANT(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);

  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  OK(malloc_elsewhere());
  WANT(hipMemsetAsync(cell, 0, 4, 0), hipErrorStreamCaptureImplicit);
  WANT(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);

  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  WANT(hipDeviceSynchronize(), hipErrorStreamCaptureUnsupported);
  WANT(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);

  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  OK(hipMalloc(&spare, 4));
  OK(hipEventRecord(fork, stream));
  OK(hipStreamWaitEvent(other, fork, 0));
  append<<<1, 1, 0, other>>>(cell, 1);
  WANT(hipStreamEndCapture(other, &graph), hipErrorStreamCaptureUnmatched);
  WANT(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureUnjoined);
  expect(cell, 0);

  hipGraph_t inner = new_graph();
  Append(cell, 6).add(inner);
  OK(hipStreamBeginCapture(other, hipStreamCaptureModeGlobal));
  append<<<1, 1, 0, other>>>(cell, 5);
  OK(hipGraphLaunch(instantiate(inner), other));
  OK(hipStreamEndCapture(other, &graph));
  run(instantiate(graph)), expect(cell, 56);
}

static void lifetimes() {
  static std::atomic<int> destroyed;
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  int *kept, *cell = device_array<int>(1);
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipMallocAsync(&kept, 4, stream));
  OK(hipMemsetAsync(kept, 0, 4, stream));
  append<<<1, 1, 0, stream>>>(kept, 7);
  OK(hipStreamEndCapture(stream, &graph));
  hipUserObject_t object;
  OK(hipUserObjectCreate(&object, nullptr, [](void*) { destroyed++; }, 1, hipUserObjectNoDestructorSync));
  OK(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove));
  hipGraphExec_t executable = instantiate(graph);
  Gate gate(stream);
  OK(hipGraphLaunch(executable, stream));
  WANT(hipGraphLaunch(executable, stream), hipErrorInvalidValue);
  OK(hipGraphDestroy(graph));
  OK(hipGraphExecDestroy(executable));
  REQUIRE(destroyed == 0, "the user object went before the launch");
  gate.open();
  OK(hipMemcpyAsync(cell, kept, 4, hipMemcpyDeviceToDevice, stream));
  OK(hipDeviceSynchronize());
  REQUIRE(destroyed == 1, "the user object was destroyed %d times", int(destroyed));
  expect(cell, 7);
  OK(hipFree(kept));
  WANT(hipFree(kept), hipErrorInvalidValue);
}

int main(int, char** argv) {
  return run_part(argv, {{"random-order", random_order},
                         {"branches", branches_run_together},
                         {"deep", deep_and_long},
                         {"bad-structure", bad_structure},
                         {"updates", updates},
                         {"capture-rules", capture_rules},
                         {"lifetimes", lifetimes}});
}
