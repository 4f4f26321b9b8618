// A child forked after HIP is in use can read the parent's pinned memory, gets an answer (of any
// kind) from HIP calls, and exits without hanging; the parent's device state is unharmed.
#include "check.h"

#include <signal.h>
#include <sys/wait.h>

__global__ void number(int* cells, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) cells[i] = 3 * i + 1;
}

int main() {
  const int count = 1 << 20;
  std::vector<int> wanted(count);
  int *device = upload(wanted), *host = pinned<int>(count);
  for (int i = 0; i < count; i++) wanted[i] = 3 * i + 1;
  number<<<1, 256>>>(device, count);
  OK(hipMemcpy(host, device, count * sizeof(int), hipMemcpyDeviceToHost));

  const int all_well = 40;
  pid_t child = fork();
  REQUIRE(child >= 0, "fork failed");
  if (child == 0) {
    alarm(30);
    same("pinned memory in the child", host, wanted);
    // HIP need not work here. But if it says that it does, it must.
    int *cells = nullptr, got[2] = {};
    if (hipMalloc((void**)&cells, sizeof got) == hipSuccess) {
      number<<<1, 2>>>(cells, 2);
      if (hipGetLastError() == hipSuccess && hipMemcpy(got, cells, sizeof got, hipMemcpyDeviceToHost) == hipSuccess)
        same<int>("kernel in the child", got, {1, 4});
    }
    exit(all_well);  // not _exit: the runtime's exit handlers must cope too
  }

  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child, "waitpid failed");
  REQUIRE(!WIFSIGNALED(status) || WTERMSIG(status) != SIGALRM, "the child hung");
  REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == all_well, "the child ended with wait status %#x", status);
  device_holds("the parent's device memory", device, wanted);
  same("the parent's pinned memory", host, wanted);
  runtime_works("in the parent after the fork");
  return pass("the child read %d pinned values and exited; the parent still works", count);
}
