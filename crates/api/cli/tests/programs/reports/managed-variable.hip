// A __managed__ variable has its initial value and is shared between host and kernel; and with all
// devices hidden, the same program still reaches main and is told hipErrorNoDevice.
#include "check.h"

#include <sys/wait.h>

__managed__ int tallies[3] = {100, 200, 300};

__global__ void count() { atomicAdd(&tallies[threadIdx.x % 3], 1); }

const int saw_no_device = 40;

int main(int argc, char** argv) {
  if (argc > 1) {
    int devices = 0;
    WANT(hipGetDeviceCount(&devices), hipErrorNoDevice);
    return saw_no_device;
  }

  pid_t child = fork();
  REQUIRE(child >= 0, "fork failed");
  if (child == 0) {
    setenv("HIP_VISIBLE_DEVICES", "-1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    execl("/proc/self/exe", argv[0], "hidden", (char*)nullptr);
    _exit(127);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child, "waitpid failed");
  REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == saw_no_device,
          "the run with hidden devices ended with wait status %#x", status);

  OK(hipSetDevice(0));
  same<int>("initial values", &tallies[0], {100, 200, 300});
  tallies[1] = -50;
  count<<<2, 31>>>();
  OK(hipGetLastError());
  OK(hipDeviceSynchronize());
  same<int>("values after the kernel", &tallies[0], {122, -30, 320});
  return pass("managed values right; with devices hidden, hipErrorNoDevice and no crash");
}
