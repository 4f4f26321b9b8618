// A failed assert, in a kernel that has no printf of its own and whose other threads wait at a
// barrier, prints the condition and comes back as an error code; the process neither dies nor hangs.
#undef NDEBUG
#include "check.h"

#include <cassert>

__global__ void guarded(int* cells, unsigned forbidden_thread) {
  assert(threadIdx.x != forbidden_thread);
  __syncthreads();
  cells[threadIdx.x] += 1;
}

int main() {
  int* cells = upload(std::vector<int>(128, 0));
  guarded<<<1, 128>>>(cells, 500);
  OK(hipGetLastError());
  device_holds("cells when the assert holds", cells, std::vector<int>(128, 1));

  FILE* log = tmpfile();
  int real_stdout = dup(1), real_stderr = dup(2);
  REQUIRE(log && dup2(fileno(log), 1) == 1 && dup2(fileno(log), 2) == 2, "cannot redirect the output");
  guarded<<<1, 128>>>(cells, 77);
  hipError_t finish = hipDeviceSynchronize();
  fflush(nullptr);
  dup2(real_stdout, 1);
  dup2(real_stderr, 2);

  std::string printed;
  rewind(log);
  for (int c; (c = fgetc(log)) != EOF;) printed += char(c);
  fputs(printed.c_str(), stderr);
  int code = WANT(finish, hipErrorAssert, hipErrorLaunchFailure);
  REQUIRE(printed.find("threadIdx.x != forbidden_thread") != std::string::npos,
          "%s, but the condition is not among the %zu bytes printed", error_name(code), printed.size());
  return pass("the condition was printed and hipDeviceSynchronize gave %s", error_name(code));
}
