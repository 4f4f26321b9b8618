#include <sys/wait.h>

#include "parts.h"

__global__ void add(int* cells, int amount) { cells[blockIdx.x] += amount; }

static uint64_t figure(hipMemPool_t pool, hipMemPoolAttr attribute) {
  uint64_t value;
  OK(hipMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

static void pools() {
  hipMemPoolProps properties{hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
  properties.maxSize = 3 << 20;
  hipMemPool_t pool;
  OK(hipMemPoolCreate(&pool, &properties));
  hipStream_t held = new_stream(), other = new_stream();
  void *first, *again, *elsewhere;
  Gate gate(held);
  OK(hipMallocFromPoolAsync(&first, 1 << 20, pool, held));
  OK(hipFreeAsync(first, held));
  WANT(hipFreeAsync(first, held), hipErrorInvalidValue);
  OK(hipMallocFromPoolAsync(&elsewhere, 1 << 20, pool, other));
  OK(hipMallocFromPoolAsync(&again, 1 << 20, pool, held));
  REQUIRE(elsewhere != first && again == first, "only the stream that freed a block can have it at once");
  gate.open();
  WANT(hipMallocFromPoolAsync(&first, 2 << 20, pool, held), hipErrorOutOfMemory);
  OK(hipFreeAsync(again, held));
  REQUIRE(figure(pool, hipMemPoolAttrUsedMemCurrent) == 1 << 20, "a freed block is not in use");
  REQUIRE(figure(pool, hipMemPoolAttrReservedMemCurrent) == 2 << 20, "a freed block stays reserved");
  OK(hipStreamSynchronize(held));
  REQUIRE(figure(pool, hipMemPoolAttrReservedMemCurrent) == 1 << 20, "synchronising releases it");
  OK(hipMemPoolDestroy(pool));
  OK(hipMemset(elsewhere, 1, 1 << 20));
  OK(hipFree(elsewhere));
}

// One piece of memory is mapped twice, side by side, and a copy runs across the seam.
static void virtual_memory() {
  hipMemAllocationProp properties{hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
  size_t bytes;
  OK(hipMemGetAllocationGranularity(&bytes, &properties, hipMemAllocationGranularityMinimum));
  char* range;
  OK(hipMemAddressReserve((void**)&range, 3 * bytes, 1 << 24, nullptr, 0));
  REQUIRE(uintptr_t(range) % (1 << 24) == 0, "%p is not aligned", range);
  hipMemGenericAllocationHandle_t memory;
  OK(hipMemCreate(&memory, bytes, &properties, 0));
  for (char* place : {range, range + bytes}) OK(hipMemMap(place, bytes, 0, memory, 0));
  WANT(hipMemMap(range, bytes, 0, memory, 0), hipErrorInvalidValue);
  OK(hipMemRelease(memory));
  hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
  OK(hipMemSetAccess(range, 2 * bytes, &access, 1));
  OK(hipMemset(range, 0, 2 * bytes));
  add<<<1, 1>>>((int*)range, 5);
  device_holds("across the seam", (int*)(range + bytes) - 1, {0, 5});
  WANT(hipMemset(range, 0, 2 * bytes + 1), hipErrorInvalidValue);
  WANT(hipMemAddressFree(range, 3 * bytes), hipErrorInvalidValue);
  OK(hipMemUnmap(range, 2 * bytes));
  OK(hipMemAddressFree(range, 3 * bytes));
}

struct Pipe {
  int ends[2];
  Pipe() { REQUIRE(pipe(ends) == 0, "no pipe"); }
  template <class T> void send(T value) { REQUIRE(write(ends[1], &value, sizeof value) == sizeof value, "write"); }
  template <class T> T receive() {
    T value;
    REQUIRE(read(ends[0], &value, sizeof value) == sizeof value, "read");
    return value;
  }
};

static void processes() {
  Pipe down, up;
  int* cells;
  hipEvent_t event;
  if (fork() == 0) {
    alarm(120);
    auto handle = down.receive<hipIpcMemHandle_t>();
    OK(hipIpcOpenMemHandle((void**)&cells, handle, hipIpcMemLazyEnablePeerAccess));
    OK(hipIpcOpenEventHandle(&event, down.receive<hipIpcEventHandle_t>()));
    up.send(WANT(hipEventQuery(event), hipErrorNotReady));
    OK(hipStreamWaitEvent(0, event, 0));
    add<<<2, 1>>>(cells, 100);
    WANT(hipFree(cells), hipErrorInvalidValue);
    OK(hipIpcCloseMemHandle(cells));
    up.send(0), down.receive<int>();
    WANT(hipIpcOpenMemHandle((void**)&cells, handle, 0), hipErrorInvalidHandle);
    _exit(0);
  }
  close(up.ends[1]);
  cells = upload(std::vector<int>{1, 2});
  hipIpcMemHandle_t memory_handle;
  hipIpcEventHandle_t event_handle;
  OK(hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming));
  OK(hipIpcGetMemHandle(&memory_handle, cells));
  OK(hipIpcGetEventHandle(&event_handle, event));
  Gate gate(0);
  add<<<2, 1>>>(cells, 10);
  OK(hipEventRecord(event, 0));
  down.send(memory_handle), down.send(event_handle), up.receive<int>();
  gate.open(), up.receive<int>();
  device_holds("both processes' work", cells, {111, 112});
  OK(hipFree(cells));
  int status = 1;
  down.send(0), wait(&status);
  REQUIRE(status == 0, "the other process ended with %#x", status);
}

// A handle opens at its allocation's start, wherever in it the exporter pointed.
static void interior_handles() {
  Pipe down;
  if (fork() == 0) {
    alarm(120);
    int* opened[2];
    for (int*& cells : opened) {
      OK(hipIpcOpenMemHandle((void**)&cells, down.receive<hipIpcMemHandle_t>(), hipIpcMemLazyEnablePeerAccess));
      add<<<1, 1>>>(cells, 10);
    }
    REQUIRE(opened[0] == opened[1], "one allocation opened at %p and %p", opened[0], opened[1]);
    for (int* cells : opened) OK(hipIpcCloseMemHandle(cells));
    _exit(0);
  }
  int *cells = device_array<int>(7001), status = 1;
  for (int* inside : {cells + 1, cells + 7000}) {
    hipIpcMemHandle_t handle;
    OK(hipIpcGetMemHandle(&handle, inside));
    down.send(handle);
  }
  wait(&status);
  REQUIRE(status == 0, "the other process ended with %#x", status);
  device_holds("the other process's work", cells, {20, 0});
}

// The copy is held up, so a free that did not wait for it would come first.
static void foreign_copies() {
  for (bool is_ordered : {false, true}) {
    OK(hipSetDevice(1));
    int* target = device_array<int>(2);
    hipStream_t stream = new_stream();
    OK(hipSetDevice(0));
    int* source = upload(std::vector<int>{4, 5});
    OK(hipLaunchHostFunc(stream, [](void*) { usleep(100'000); }, nullptr));
    OK(hipMemcpyAsync(target, source, 8, hipMemcpyDeviceToDevice, stream));
    OK(is_ordered ? hipFreeAsync(source, 0) : hipFree(source));
    OK(hipStreamQuery(stream));
    device_holds("the copy", target, {4, 5});
  }
}

int main(int, char** argv) {
  return run_part(argv, {{"pools", pools},
                         {"virtual-memory", virtual_memory},
                         {"processes", processes},
                         {"interior-handles", interior_handles},
                         {"foreign-copies", foreign_copies}});
}
