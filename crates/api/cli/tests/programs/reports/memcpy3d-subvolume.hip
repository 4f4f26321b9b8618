// hipMemcpy3D moves a box between volumes of different pitch and height to the right place, whether
// its corner is given as a position or folded into the pointers.
#include "check.h"

int main() {
  const size_t e = sizeof(short);
  const size_t nx = 9, ny = 7, nz = 5, mx = 6, my = 8, mz = 4;  // source and destination volumes
  std::vector<short> source(nx * ny * nz);
  for (size_t i = 0; i < source.size(); i++) source[i] = short(i + 1);

  hipPitchedPtr device;
  OK(hipMalloc3D(&device, make_hipExtent(nx * e, ny, nz)));
  hipMemcpy3DParms whole = {};
  whole.srcPtr = make_hipPitchedPtr(source.data(), nx * e, nx * e, ny);
  whole.dstPtr = device;
  whole.extent = make_hipExtent(nx * e, ny, nz);
  whole.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&whole));

  // A 3x4x2 box from (5, 2, 1) to (1, 3, 2).
  std::vector<short> wanted(mx * my * mz, -1);
  for (size_t z = 0; z < 2; z++)
    for (size_t y = 0; y < 4; y++)
      for (size_t x = 0; x < 3; x++)
        wanted[((z + 2) * my + y + 3) * mx + x + 1] = source[((z + 1) * ny + y + 2) * nx + x + 5];

  for (bool by_position : {true, false}) {
    std::vector<short> got(wanted.size(), -1);
    hipMemcpy3DParms box = {};
    box.srcPtr = device;
    box.dstPtr = make_hipPitchedPtr(got.data(), mx * e, mx * e, my);
    box.extent = make_hipExtent(3 * e, 4, 2);
    box.kind = hipMemcpyDeviceToHost;
    if (by_position) {
      box.srcPos = make_hipPos(5 * e, 2, 1);
      box.dstPos = make_hipPos(1 * e, 3, 2);
    } else {
      box.srcPtr.ptr = (char*)device.ptr + (1 * ny + 2) * device.pitch + 5 * e;
      box.dstPtr.ptr = &got[(2 * my + 3) * mx + 1];
    }
    OK(hipMemcpy3D(&box));
    same(by_position ? "corner as position" : "corner in the pointers", got.data(), wanted);
  }
  OK(hipFree(device.ptr));
  return pass("a 3x4x2 box landed right both ways, from device pitch %zu", device.pitch);
}
