// Makes each request for a thread, a file or a mapping fail in turn. The call that needed it gives an error, or
// manages without; tried again, it works.
#include "check.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <cerrno>

// The request with this number fails, and so do all later ones until a call has reported it.
static std::atomic<int> requests(0), failing_from(1 << 30);

static bool refuses() { return ++requests >= failing_from && (errno = ENOMEM); }

#define ORIGINAL(name) ((decltype(&name))dlsym(RTLD_NEXT, #name))

extern "C" void* mmap(void* at, size_t length, int protection, int flags, int file, off_t offset) noexcept {
  return refuses() ? MAP_FAILED : ORIGINAL(mmap)(at, length, protection, flags, file, offset);
}

extern "C" int mprotect(void* at, size_t length, int protection) noexcept {
  return refuses() ? -1 : ORIGINAL(mprotect)(at, length, protection);
}

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* options, void* (*work)(void*),
                              void* data) noexcept {
  return refuses() ? EAGAIN : ORIGINAL(pthread_create)(thread, options, work, data);
}

extern "C" int memfd_create(const char* name, unsigned flags) noexcept {
  return refuses() ? -1 : ORIGINAL(memfd_create)(name, flags);
}

template <class Call> void persist(Call call) {
  if (WANT(call(), hipSuccess, hipErrorOutOfMemory, hipErrorLaunchOutOfResources) == hipSuccess) return;
  failing_from = 1 << 30;
  OK(call());
}

__device__ int offset = 3;

__global__ void fill(int* cells) { cells[blockIdx.x] = blockIdx.x + offset; }

static void use_everything() {
  int *device, *host, *managed, calls = 0;
  hipStream_t stream;
  hipEvent_t event;
  hipArray_t array;
  hipChannelFormatDesc format = hipCreateChannelDesc<int>();
  persist([&] { return hipInit(0); });
  persist([&] { return hipMalloc(&device, 4 << 20); });
  persist([&] { return hipHostMalloc(&host, 4 << 20); });
  persist([&] { return hipMallocManaged(&managed, 64); });
  persist([&] { return hipMallocArray(&array, &format, 8, 8); });
  persist([&] { return hipStreamCreate(&stream); });
  persist([&] { return hipEventCreate(&event); });
  persist([&] { return hipEventRecord(event, stream); });
  persist([&] { return hipLaunchHostFunc(stream, [](void* calls) { ++*(int*)calls; }, &calls); });
  persist([&] {
    void* arguments[] = {&device};
    hipError_t launched = hipLaunchKernel((void*)fill, 500, 1, arguments, 0, stream);
    return launched != hipSuccess ? launched : hipStreamSynchronize(stream);
  });
  persist([&] { return hipMemcpy(host, device, 4 << 20, hipMemcpyDeviceToHost); });
  REQUIRE(calls == 1 && host[499] == 502, "%d calls, and the last cell is %d", calls, host[499]);
  hipIpcMemHandle_t shared;
  persist([&] { return hipIpcGetMemHandle(&shared, device); });
  persist([&] { return hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming); });
  void *pooled, *range;
  persist([&] { return hipMallocAsync(&pooled, 64, stream); });
  hipMemAllocationProp properties{hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor, {hipMemLocationTypeDevice, 0}};
  hipMemGenericAllocationHandle_t physical;
  persist([&] { return hipMemAddressReserve(&range, 1 << 21, 0, nullptr, 0); });
  persist([&] { return hipMemCreate(&physical, 1 << 21, &properties, 0); });
  persist([&] { return hipMemMap(range, 1 << 21, 0, physical, 0); });
  hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
  persist([&] { return hipMemSetAccess(range, 1 << 21, &access, 1); });
  persist([&] { return hipMemcpy(range, device, 1 << 21, hipMemcpyDeviceToDevice); });
  device_holds("memory that was shared and copied", (int*)range, {3, 4, 5});
  for (void* memory : {device, host, managed}) OK(hipFree(memory));
}

int main() {
  const int reached_the_end = 40;
  for (int request = 1;; request++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(120);
      requests = 0, failing_from = request;
      use_everything();
      _exit(requests < request ? reached_the_end : 0);
    }
    int status;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == reached_the_end) {
      REQUIRE(request > 10, "only %d requests were seen", request);
      return pass("%d requests failed in turn", request - 1);
    }
    REQUIRE(status == 0, "wait status %#x when request %d failed", status, request);
  }
}
