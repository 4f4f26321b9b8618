// A global object can allocate before main and release in its destructor, after the program's
// kernels have been unregistered: the calls succeed or say that the runtime is gone, and never crash.
#include "check.h"

__global__ void increment(int* cell) { *cell += 1; }

static bool main_finished;

// Built first and so destroyed last: after whatever the runtime registered for exit on first use.
static struct Owner {
  int* early = nullptr;
  int* late = nullptr;
  int* host = nullptr;
  hipStream_t stream = nullptr;

  ~Owner() {
    REQUIRE(main_finished, "the process began to exit before main finished");
    WANT(hipStreamSynchronize(stream), hipSuccess, hipErrorDeinitialized);
    WANT(hipStreamDestroy(stream), hipSuccess, hipErrorDeinitialized);
    WANT(hipHostFree(host), hipSuccess, hipErrorDeinitialized);
    WANT(hipFree(late), hipSuccess, hipErrorDeinitialized);
    int code = WANT(hipFree(early), hipSuccess, hipErrorDeinitialized);
    pass("5 calls from a global destructor returned; the last gave %s", error_name(code));
  }
} owner __attribute__((init_priority(200)));

static struct AllocatesEarly {
  AllocatesEarly() { owner.early = upload(std::vector<int>{41}); }
} allocates_early;

int main() {
  owner.late = upload(std::vector<int>{0});
  owner.host = pinned<int>(1);
  OK(hipStreamCreate(&owner.stream));
  increment<<<1, 1, 0, owner.stream>>>(owner.early);
  OK(hipStreamSynchronize(owner.stream));
  device_holds("buffer allocated before main", owner.early, {42});
  increment<<<1, 1, 0, owner.stream>>>(owner.late);  // left in flight on purpose
  OK(hipGetLastError());
  main_finished = true;
  return 0;
}
