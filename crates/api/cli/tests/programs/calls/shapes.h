#pragma once
#include "check.h"

struct Shape {
  __device__ virtual int area() const = 0;
};

// Defined in shapes.hip, and reached from linked.hip through the device linker.
extern __device__ int scale;
extern __device__ int (*operations[2])(int, int);
__device__ const Shape& shape_of(int index);
__device__ int ping(int depth);
// Defined in linked.hip.
__device__ int pong(int depth);
