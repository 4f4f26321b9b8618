// The second translation unit of linked.hip.
#include "shapes.h"

struct Square : Shape {
  __device__ int area() const override { return scale * scale; }
};
struct Strip : Shape {
  __device__ int area() const override { return 3 * scale; }
};

static __device__ int sum(int a, int b) { return a + b; }
static __device__ int scaled_product(int a, int b) { return a * b * scale; }

__device__ int scale = 5;
__device__ int (*operations[2])(int, int) = {sum, scaled_product};
__device__ const Square square{};
__device__ const Strip strip{};

__device__ const Shape& shape_of(int index) { return index % 3 ? static_cast<const Shape&>(square) : strip; }
__device__ int ping(int depth) { return depth ? 2 * pong(depth - 1) : 1; }
