#include "parts.h"

#include <sys/mman.h>

#include <numeric>

static std::vector<int> counting(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

static void kinds() {
  int *device = device_array<int>(64), *host = pinned<int>(64), *managed;
  static int registered[64];
  OK(hipMallocManaged(&managed, 256));
  OK(hipHostRegister(registered, sizeof registered, 0));
  WANT(hipHostRegister(registered + 8, 4, 0), hipErrorHostMemoryAlreadyRegistered);

  struct { int* start; hipMemoryType type; } all[] = {{device, hipMemoryTypeDevice}, {host, hipMemoryTypeHost},
      {managed, hipMemoryTypeManaged}, {registered, hipMemoryTypeHost}};
  for (auto memory : all) {
    hipPointerAttribute_t attributes;
    OK(hipPointerGetAttributes(&attributes, memory.start + 5));
    REQUIRE(attributes.type == memory.type && attributes.devicePointer == memory.start + 5, "attributes");
    void* start;
    size_t size;
    OK(hipMemGetAddressRange(&start, &size, memory.start + 63));
    REQUIRE(start == memory.start && size == 256, "the range is %zu bytes", size);
    OK(hipMemsetD32(memory.start, 7, 64));
    OK(hipMemsetD16(memory.start + 1, 0x0102, 2));
    WANT(hipMemset(memory.start + 1, 0, 256), hipErrorInvalidValue);
    device_holds("filled", memory.start, {7, 0x01020102, 7});
  }
  WANT(hipFree(registered), hipErrorInvalidValue);
  OK(hipHostUnregister(registered));
  WANT(hipHostUnregister(registered), hipErrorHostMemoryNotRegistered);
  WANT(hipFree(device + 1), hipErrorInvalidValue);
  OK(hipFree(device));
  WANT(hipFree(device), hipErrorInvalidValue);
}

// Large enough to be split among threads, with sizes that no share divides.
static void large() {
  const size_t width = 1021, height = 1531;
  const std::vector<int> source = counting(width * height);
  int* pitched;
  size_t pitch;
  OK(hipMallocPitch((void**)&pitched, &pitch, width * 4, height));
  OK(hipMemcpy2D(pitched, pitch, source.data(), width * 4, width * 4, height, hipMemcpyHostToDevice));
  OK(hipMemset2D(pitched + 1, pitch, 0, (width - 2) * 4, height));
  std::vector<int> got(source.size()), wanted(source.size());
  OK(hipMemcpy2D(got.data(), width * 4, pitched, pitch, width * 4, height, hipMemcpyDeviceToHost));
  for (size_t row = 0; row < height; row++)
    for (size_t index : {row * width, row * width + width - 1}) wanted[index] = source[index];
  same("edges", got.data(), wanted);
  WANT(hipMemcpy2D(pitched, pitch, source.data(), 4, 8, 1, hipMemcpyHostToDevice), hipErrorInvalidPitchValue);

  int* line = upload(source);
  OK(hipMemcpy(line + 1, line, (source.size() - 1) * 4, hipMemcpyDeviceToDevice));
  device_holds("an overlapping copy", line + 1, counting(source.size() - 1));
}

static void arrays() {
  const std::vector<int> source = counting(4 * 3 * 2);
  hipChannelFormatDesc format = hipCreateChannelDesc<int>();
  hipArray_t volume, plane;
  OK(hipMalloc3DArray(&volume, &format, make_hipExtent(4, 3, 2), 0));
  OK(hipMallocArray(&plane, &format, 2, 2));
  hipMemcpy3DParms in = {};
  in.srcPtr = make_hipPitchedPtr((void*)source.data(), 16, 16, 3);
  in.dstArray = volume, in.extent = make_hipExtent(4, 3, 2), in.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&in));
  hipMemcpy3DParms across = {};
  across.srcArray = volume, across.srcPos = make_hipPos(2, 1, 1), across.dstArray = plane;
  across.extent = make_hipExtent(2, 2, 1), across.kind = hipMemcpyDeviceToDevice;
  OK(hipMemcpy3D(&across));
  across.srcPos.x = 3;
  WANT(hipMemcpy3D(&across), hipErrorInvalidValue);
  int got[4];
  OK(hipMemcpy2DFromArray(got, 8, plane, 0, 0, 8, 2, hipMemcpyDeviceToHost));
  same<int>("a corner of the volume", got, {19, 20, 23, 24});

  hipMipmappedArray_t mipmap;
  hipArray_t level;
  hipExtent extent;
  OK(hipMallocMipmappedArray(&mipmap, &format, make_hipExtent(16, 4, 0), 4, 0));
  OK(hipGetMipmappedArrayLevel(&level, mipmap, 3));
  OK(hipArrayGetInfo(nullptr, &extent, nullptr, level));
  REQUIRE(extent.width == 2 && extent.height == 1 && extent.depth == 0, "the size of level 3");
  OK(hipFreeMipmappedArray(mipmap));
  WANT(hipArrayGetInfo(nullptr, &extent, nullptr, level), hipErrorInvalidHandle);
}

static void advice() {
  char* managed;
  OK(hipMallocManaged(&managed, 3 << 12));
  OK(hipMemAdvise(managed + 4096, 4096, hipMemAdviseSetPreferredLocation, hipCpuDeviceId));
  for (int page = 0; page < 3; page++) {
    int place;
    OK(hipMemRangeGetAttribute(&place, 4, hipMemRangeAttributePreferredLocation, managed + page * 4096, 4096));
    REQUIRE(place == (page == 1 ? hipCpuDeviceId : hipInvalidDeviceId), "page %d prefers %d", page, place);
  }
}

static void bad_host_memory() {
  char* pages = (char*)mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + 4096, 4096, PROT_NONE);
  char* device = upload(std::vector<char>(8192, 9));
  WANT(hipMemcpy(device, pages, 8192, hipMemcpyHostToDevice), hipErrorInvalidValue);
  WANT(hipMemcpyAsync(pages, device, 8192, hipMemcpyDeviceToHost, nullptr), hipErrorInvalidValue);
  device_holds("the device's side", device, std::vector<char>(8192, 9));
  same("the host's side", pages, std::vector<char>(4096, 0));
}

static long resident_pages() {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1, "cannot read statm");
  return fclose(file), pages;
}

// With COXA_MEMORY=1G.
static void running_out() {
  size_t free, total;
  void *first, *second;
  OK(hipFree(nullptr));
  const long before = resident_pages();
  OK(hipMalloc(&first, 768 << 20));
  REQUIRE(resident_pages() - before < 4096, "untouched memory is resident");
  OK(hipMemGetInfo(&free, &total));
  REQUIRE(free == 256 << 20 && total == 1 << 30, "%zu of %zu bytes are free", free, total);
  WANT(hipMalloc(&second, 512 << 20), hipErrorOutOfMemory);
  WANT(hipMalloc(&second, ~size_t(0)), hipErrorOutOfMemory);
  OK(hipFree(first));
  OK(hipMalloc(&second, 1 << 30));
}

int main(int, char** argv) {
  return run_part(argv, {{"kinds", kinds}, {"large", large}, {"arrays", arrays}, {"advice", advice},
                         {"bad-host-memory", bad_host_memory}, {"running-out", running_out}});
}
