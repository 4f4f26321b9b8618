// Shared by every test program: one verdict line on stdout, exit status 0 only after pass().
// C++11, because that is the default of hipcc 5.2.
#pragma once
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <string>
#include <vector>

inline void verdict(const char* word, const char* format, va_list args) {
  printf("%s: ", word);
  vprintf(format, args);
  printf("\n");
  fflush(stdout);
}

// Leaves at once, so it may be used from any thread and from destructors.
[[noreturn]] __attribute__((format(printf, 1, 2))) inline void fail(const char* format, ...) {
  va_list args;
  va_start(args, format);
  verdict("FAIL", format, args);
  va_end(args);
  _exit(1);
}

// Use as `return pass(...)`: the ordinary exit path is part of every test.
__attribute__((format(printf, 1, 2))) inline int pass(const char* format, ...) {
  va_list args;
  va_start(args, format);
  verdict("PASS", format, args);
  va_end(args);
  return 0;
}

inline hipError_t one_of(hipError_t got, std::initializer_list<hipError_t> allowed,
                         const char* call, int line) {
  std::string names;
  for (hipError_t code : allowed) {
    if (got == code) return got;
    names += (names.empty() ? "" : " or ") + std::string(hipGetErrorName(code));
  }
  fail("line %d: %s gave %s (%d), wanted %s", line, call, hipGetErrorName(got), int(got),
       names.c_str());
}

inline int forget(hipError_t code) {
  (void)hipGetLastError();
  return code;
}

#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
#define OK(call) ((void)one_of((call), {hipSuccess}, #call, __LINE__))
// The call must give one of the listed codes. Clears the last error and yields the code.
#define WANT(call, ...) forget(one_of((call), {__VA_ARGS__}, #call, __LINE__))

inline const char* error_name(int code) { return hipGetErrorName(hipError_t(code)); }

template <class T> T* upload(const std::vector<T>& host) {
  T* device = nullptr;
  OK(hipMalloc((void**)&device, host.size() * sizeof(T)));
  OK(hipMemcpy(device, host.data(), host.size() * sizeof(T), hipMemcpyHostToDevice));
  OK(hipDeviceSynchronize());  // so that non-blocking streams see the data too
  return device;
}

template <class T> std::vector<T> download(const T* device, size_t count) {
  std::vector<T> host(count);
  OK(hipMemcpy(host.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
  return host;
}

template <class T> T* pinned(size_t count) {
  T* host = nullptr;
  OK(hipHostMalloc((void**)&host, count * sizeof(T), hipHostMallocDefault));
  return host;
}

template <class T> void same(const char* what, const T* got, const std::vector<T>& wanted) {
  for (size_t i = 0; i < wanted.size(); i++)
    REQUIRE(got[i] == wanted[i], "%s: element %zu of %zu is %s, wanted %s", what, i, wanted.size(),
            std::to_string(got[i]).c_str(), std::to_string(wanted[i]).c_str());
}

template <class T> void device_holds(const char* what, const T* device, const std::vector<T>& wanted) {
  same(what, download(device, wanted.size()).data(), wanted);
}

// Templates, so that only the programs that call runtime_works() contain this kernel.
template <class T> __global__ void probe_kernel(T* cells) { cells[threadIdx.x] *= T(threadIdx.x + 2); }

template <class T = int> void runtime_works(const char* when) {
  T* cells = upload(std::vector<T>{5, 6, 7});
  probe_kernel<T><<<1, 3>>>(cells);
  OK(hipGetLastError());
  device_holds(when, cells, std::vector<T>{10, 18, 28});
  OK(hipFree(cells));
}
