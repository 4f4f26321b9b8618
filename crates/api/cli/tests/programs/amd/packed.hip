// No scalar load can read these fields, since it ignores the low bits of its address.
#include "check.h"

struct __attribute__((packed)) Fields {
  char first;
  unsigned second;
  short third;
  unsigned fourth;
};

__global__ void unpack(Fields fields, unsigned* out) { out[0] = fields.second, out[1] = fields.fourth; }

int main() {
  unsigned* out = upload(std::vector<unsigned>(2));
  unpack<<<1, 1>>>(Fields{1, 0x11223344, 2, 0x55667788}, out);
  device_holds("the fields", out, std::vector<unsigned>{0x11223344, 0x55667788});
  return pass("packed arguments");
}
