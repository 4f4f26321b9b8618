// Four shared libraries in one process, whose kernels and variables have the same names: one built for this
// device, one only for another, one only for a processor that does not exist, and one by the other HIP version.
// The third fails alone. All behave the same when loaded before the first HIP call and again after it.
//   usage: mixed LIBRARY_3 LIBRARY_5 UNRUNNABLE LIBRARY_7
#include "check.h"

#include <dlfcn.h>

struct Library {
  const char* file;
  int factor;
  void* handle;
  hipError_t (*launch)(int*, int);

  Library(const char* file, int factor) : file(file), factor(factor) {
    handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(handle, "%s", dlerror());
    launch = (hipError_t(*)(int*, int))dlsym(handle, "library_launch");
    REQUIRE(launch, "%s", dlerror());
  }

  void close() { REQUIRE(dlclose(handle) == 0, "%s", dlerror()); }

  void gives_right_results() {
    const int count = 300, powers[] = {1, 10, 100, 1000};
    std::vector<int> values(count);
    for (int i = 0; i < count; i++) values[i] = i - 20;
    int* cells = upload(values);
    hipError_t code = launch(cells, count);
    REQUIRE(code == hipSuccess, "the launch in %s gave %s", file, hipGetErrorName(code));
    OK(hipDeviceSynchronize());
    for (int i = 0; i < count; i++) values[i] = (values[i] + powers[i % 4]) * factor;
    device_holds(file, cells, values);
    OK(hipFree(cells));
  }
};

static int refused(Library& library) {
  const std::vector<int> untouched(300, 42);
  int* cells = upload(untouched);
  int code = WANT(library.launch(cells, 300), hipErrorNoBinaryForGpu, hipErrorInvalidDeviceFunction);
  OK(hipDeviceSynchronize());
  device_holds("buffer of the refused launch", cells, untouched);
  OK(hipFree(cells));
  return code;
}

int main(int, char** paths) {
  int code = 0;
  Library first(paths[1], 3), last(paths[4], 7);
  for (int round = 0; round < 2; round++) {
    Library other_target(paths[2], 5), unrunnable(paths[3], 5);
    for (Library* library : {&first, &other_target, &last}) {
      library->gives_right_results();
      code = refused(unrunnable);
    }
    other_target.close();
    unrunnable.close();
    for (Library* library : {&last, &first}) library->gives_right_results();
  }
  return pass("three libraries were right, and the fourth gave %s", error_name(code));
}
