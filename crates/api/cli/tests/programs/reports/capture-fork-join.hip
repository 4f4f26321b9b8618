// Work on streams that joined a capture through an event is captured, not run; a fork that is never
// joined back makes hipStreamEndCapture give hipErrorStreamCaptureUnjoined.
#include "check.h"

__global__ void combine(int* cells, int to, int first, int second) { cells[to] += cells[first] + cells[second]; }

int main() {
  const std::vector<int> initial = {1, 10, 100, 1000};
  int* cells = upload(initial);
  hipStream_t origin, sides[2];
  hipEvent_t fork, joins[2];
  for (hipStream_t* stream : {&origin, &sides[0], &sides[1]}) OK(hipStreamCreate(stream));
  for (hipEvent_t* event : {&fork, &joins[0], &joins[1]}) OK(hipEventCreate(event));

  hipGraph_t graph;
  OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
  combine<<<1, 1, 0, origin>>>(cells, 0, 0, 0);
  OK(hipEventRecord(fork, origin));
  for (int side = 0; side < 2; side++) {
    OK(hipStreamWaitEvent(sides[side], fork, 0));
    combine<<<1, 1, 0, sides[side]>>>(cells, 1 + side, 0, 0);
    OK(hipEventRecord(joins[side], sides[side]));
    OK(hipStreamWaitEvent(origin, joins[side], 0));
  }
  combine<<<1, 1, 0, origin>>>(cells, 3, 1, 2);
  OK(hipGetLastError());
  OK(hipStreamEndCapture(origin, &graph));
  OK(hipDeviceSynchronize());
  device_holds("cells before any launch", cells, initial);

  hipGraphExec_t exec;
  OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(exec, origin));
  OK(hipStreamSynchronize(origin));
  device_holds("cells after the launch", cells, {3, 16, 106, 1122});

  hipGraph_t unjoined;
  OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
  combine<<<1, 1, 0, origin>>>(cells, 0, 0, 0);
  OK(hipEventRecord(fork, origin));
  OK(hipStreamWaitEvent(sides[0], fork, 0));
  combine<<<1, 1, 0, sides[0]>>>(cells, 1, 0, 0);
  OK(hipGetLastError());
  WANT(hipStreamEndCapture(origin, &unjoined), hipErrorStreamCaptureUnjoined);
  return pass("the diamond ran only on launch; the loose fork gave hipErrorStreamCaptureUnjoined");
}
