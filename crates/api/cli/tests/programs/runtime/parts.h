// A program of several parts, of which its first argument names one.
#pragma once
#include "check.h"

struct Part {
  const char* name;
  void (*run)();
};

inline int run_part(char** argv, std::initializer_list<Part> parts) {
  for (Part part : parts)
    if (argv[1] && !strcmp(argv[1], part.name)) return part.run(), pass("%s", part.name);
  fail("no part has that name");
}

template <class T> T* device_array(size_t count) { return upload(std::vector<T>(count)); }

inline hipStream_t new_stream(unsigned flags = hipStreamDefault) {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

// Holds a stream until it is opened.
struct Gate {
  uint32_t* word = pinned<uint32_t>(1);

  explicit Gate(hipStream_t stream) {
    *word = 0;
    OK(hipStreamWaitValue32(stream, word, 1, hipStreamWaitValueEq, ~0u));
  }

  void open() { __atomic_store_n(word, 1, __ATOMIC_RELEASE); }
};
