// Surfaces, texture references, what can be read back, and mistakes. With -DMODULE, it is the module that it loads.
#include "model.h"

texture<float, 2> plane;
texture<int> line;

extern "C" __global__ void read_references(float* out) {
  out[threadIdx.x] = tex2D(plane, threadIdx.x % 4, threadIdx.x / 4) + tex1Dfetch(line, threadIdx.x);
}

#ifndef MODULE
__global__ void read_plane(hipTextureObject_t texture, float* out) { *out = tex2D<float>(texture, 1, 1); }
__global__ void read_line(hipTextureObject_t texture, float* out) { *out = tex1Dfetch<float>(texture, 1); }

// It runs one further than the surfaces on every side. Beyond them, reads give zero and writes do nothing.
template <class T, int shape> __global__ void increment(hipSurfaceObject_t from, hipSurfaceObject_t to, int* sum) {
  int x = (int(threadIdx.x) - 1) * int(sizeof(T)), y = int(threadIdx.y) - 1, z = int(blockIdx.x) - 1;
  T value;
  if (shape == 0) surf2Dread(&value, from, x, y), surf2Dwrite(T(value + T(1)), to, x, y);
  if (shape == 1) surf3Dread(&value, from, x, y, z), surf3Dwrite(T(value + T(1)), to, x, y, z);
  if (shape == 2) surf2DLayeredread(&value, from, x, y, z), surf2DLayeredwrite(T(value + T(1)), to, x, y, z);
  if (shape == 3) surfCubemapread(&value, from, x, y, z), surfCubemapwrite(T(value + T(1)), to, x, y, z);
  atomicAdd(sum, int(value.x));
}

template <class T, class Part, int shape> void surface(int slices, unsigned flags) {
  constexpr int PARTS = sizeof(T) / sizeof(Part);
  int size[] = {5, 5, std::max(slices, 1)}, wanted_sum = 0;
  std::vector<Part> host(25 * size[2] * PARTS), wanted = host;
  for (size_t i = 0; i < host.size(); i++)
    wanted[i] = (host[i] = Part(i * 7 % 100)) + 1, wanted_sum += i % PARTS ? 0 : host[i];
  hipChannelFormatDesc format = hipCreateChannelDesc<T>();
  hipArray_t arrays[2];
  hipSurfaceObject_t surfaces[2];
  for (int i : {0, 1}) {
    OK(hipMalloc3DArray(&arrays[i], &format, make_hipExtent(5, 5, slices), flags | hipArraySurfaceLoadStore));
    hipResourceDesc resource = resource_of(arrays[i]);
    OK(hipCreateSurfaceObject(&surfaces[i], &resource));
  }
  fill_array(arrays[0], host.data(), sizeof(T), size);
  int* sum = device_array<int>(1);
  increment<T, shape><<<shape ? slices + 2 : 1, dim3(7, 7)>>>(surfaces[0], surfaces[1], sum);
  device_holds("the sum of a surface", sum, {wanted_sum});
  hipMemcpy3DParms copy = {};
  copy.srcArray = arrays[1], copy.dstPtr = make_hipPitchedPtr(host.data(), 5 * sizeof(T), 5, 5);
  copy.extent = make_hipExtent(5, 5, size[2]), copy.kind = hipMemcpyDeviceToHost;
  OK(hipMemcpy3D(&copy));
  same("a surface", host.data(), wanted);
  for (int i : {0, 1}) OK(hipDestroySurfaceObject(surfaces[i])), OK(hipFreeArray(arrays[i]));
  OK(hipFree(sum));
}

void surfaces() {
  surface<uchar4, uint8_t, 0>(0, 0);
  surface<short2, short, 1>(3, 0);
  surface<float1, float, 2>(4, hipArrayLayered);
  surface<int4, int, 3>(6, hipArrayCubemap);
}

hipArray_t counting_plane() {
  std::vector<float> host(16);
  for (int i = 0; i < 16; i++) host[i] = i;
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  hipArray_t array;
  OK(hipMallocArray(&array, &format, 4, 4));
  OK(hipMemcpy2DToArray(array, 0, 0, host.data(), 16, 16, 4, hipMemcpyHostToDevice));
  return array;
}

const char* module_path;

void references() {
  std::vector<int> hundreds(16);
  std::vector<float> wanted(16);
  for (int i = 0; i < 16; i++) hundreds[i] = 100 * i, wanted[i] = 101 * i;
  hipArray_t array = counting_plane();
  int* memory = upload(hundreds);
  float* out = device_array<float>(16);
  size_t offset = 1;
  OK(hipBindTextureToArray(plane, array));
  WANT(hipBindTexture(nullptr, line, memory + 3, 8), hipErrorInvalidValue);
  OK(hipBindTexture(&offset, line, memory + 3, 13 * 4));
  REQUIRE(offset == 12, "the offset is %zu", offset);
  OK(hipGetTextureAlignmentOffset(&(offset = 0), &line));
  REQUIRE(offset == 12, "the offset reads back as %zu", offset);
  read_references<<<1, 16>>>(out);
  // A launch sees the binding that it was made with.
  OK(hipBindTexture(nullptr, line, memory, 4));
  device_holds("the program's references", out, wanted);
  OK(hipUnbindTexture(plane)), OK(hipUnbindTexture(line));

  hipModule_t module;
  hipFunction_t kernel;
  textureReference *planes, *lines;
  OK(hipModuleLoad(&module, module_path));
  OK(hipModuleGetFunction(&kernel, module, "read_references"));
  WANT(hipModuleGetTexRef(&planes, module, "other"), hipErrorNotFound);
  OK(hipModuleGetTexRef(&planes, module, "plane")), OK(hipModuleGetTexRef(&lines, module, "line"));
  OK(hipTexRefSetArray(planes, array, HIP_TRSA_OVERRIDE_FORMAT));
  OK(hipTexRefSetFormat(lines, HIP_AD_FORMAT_SIGNED_INT32, 1));
  OK(hipTexRefSetAddress(&offset, lines, memory, 64));
  OK(hipMemset(out, 0, 64));
  void* arguments[] = {&out};
  OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 16, 1, 1, 0, nullptr, arguments, nullptr));
  device_holds("a module's references", out, wanted);

#if HIP_VERSION_MAJOR >= 6
  float color[] = {1, 2, 3, 4}, back[4], low, high;
  hipTextureAddressMode mode;
  unsigned flags;
  hipArray_t bound;
  OK(hipTexRefSetBorderColor(planes, color)), OK(hipTexRefGetBorderColor(back, planes));
  OK(hipTexRefSetMipmapLevelClamp(planes, 1, 2)), OK(hipTexRefGetMipmapLevelClamp(&low, &high, planes));
  OK(hipTexRefSetAddressMode(planes, 2, hipAddressModeMirror)), OK(hipTexRefGetAddressMode(&mode, planes, 2));
  OK(hipTexRefSetFlags(planes, HIP_TRSF_SRGB | HIP_TRSF_READ_AS_INTEGER)), OK(hipTexRefGetFlags(&flags, planes));
  OK(hipTexRefGetArray(&bound, planes));
  REQUIRE(!memcmp(color, back, 16) && low == 1 && high == 2 && mode == hipAddressModeMirror && flags == 0x11 &&
              bound == array,
          "a setting did not read back");
  WANT(hipTexRefGetArray(&bound, lines), hipErrorInvalidValue);
#endif
  OK(hipModuleUnload(module)), OK(hipFreeArray(array)), OK(hipFree(memory)), OK(hipFree(out));
}

void descriptions() {
  float* memory = device_array<float>(256);
  hipResourceDesc good = {}, resource;
  good.resType = hipResourceTypePitch2D;
  good.res.pitch2D = {memory, hipCreateChannelDesc<float>(), 10, 4, 256};
  hipTextureDesc how = {};
  how.addressMode[1] = hipAddressModeBorder, how.borderColor[2] = 5, how.normalizedCoords = 1;
  hipTextureObject_t texture = texture_of(good, how);
  HIP_RESOURCE_DESC as_driver;
  HIP_TEXTURE_DESC how_as_driver;
  hipTextureDesc how_again;
  OK(hipTexObjectGetResourceDesc(&as_driver, texture)), OK(hipTexObjectGetTextureDesc(&how_as_driver, texture));
  OK(hipDestroyTextureObject(texture));
  WANT(hipDestroyTextureObject(texture), hipErrorInvalidValue);
  OK(hipTexObjectCreate(&texture, &as_driver, &how_as_driver, nullptr));
  OK(hipGetTextureObjectResourceDesc(&resource, texture)), OK(hipGetTextureObjectTextureDesc(&how_again, texture));
  REQUIRE(
      !memcmp(&resource.res, &good.res, offsetof(decltype(good.res.pitch2D), desc) + sizeof(hipChannelFormatDesc)) &&
          resource.res.pitch2D.pitchInBytes == 256 && !memcmp(&how, &how_again, sizeof how),
      "a description changed");
  WANT(hipFree(texture), hipErrorInvalidValue);
  OK(hipTexObjectDestroy(texture));

#define REFUSED(change, code) \
  (resource = good, how = {}, change, WANT(hipCreateTextureObject(&texture, &resource, &how, nullptr), code))
  REFUSED(resource.res.pitch2D.height = 5, hipErrorInvalidValue);
  REFUSED(resource.res.pitch2D.width = 65, hipErrorInvalidValue);
  REFUSED(resource.res.pitch2D.pitchInBytes = 40, hipErrorInvalidValue);
  REFUSED(resource.res.pitch2D.devPtr = memory + 1, hipErrorInvalidValue);
  REFUSED(resource.res.pitch2D.desc.y = 16, hipErrorInvalidValue);
  REFUSED(resource.resType = hipResourceTypeArray, hipErrorInvalidValue);
  REFUSED(how.addressMode[2] = hipTextureAddressMode(4), hipErrorInvalidValue);
  REFUSED(how.maxAnisotropy = 4, hipErrorNotSupported);
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  hipArray_t array;
  OK(hipMallocArray(&array, &good.res.pitch2D.desc, device.maxTexture1D)), OK(hipFreeArray(array));
  WANT(hipMallocArray(&array, &good.res.pitch2D.desc, device.maxTexture1D + 1), hipErrorInvalidValue);
  OK(hipFree(memory));
}

void no_images() {
  int has = 1;
  OK(hipDeviceGetAttribute(&has, hipDeviceAttributeImageSupport, 0));
  REQUIRE(!has, "the device reports images");
  hipResourceDesc resource = resource_of(counting_plane());
  hipTextureDesc how = {};
  hipTextureObject_t texture;
  WANT(hipCreateTextureObject(&texture, &resource, &how, nullptr), hipErrorNotSupported);
}

template <class Mistake> void fails(void (*kernel)(hipTextureObject_t, float*), Mistake mistake) {
  float* out = device_array<float>(1);
  hipArray_t array = counting_plane();
  hipTextureObject_t texture = texture_of(resource_of(array));
  mistake(texture, array);
  kernel<<<1, 1>>>(texture, out);
  REQUIRE(hipDeviceSynchronize() != hipSuccess, "the kernel ran");
}

void uninitialised() {
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  hipArray_t array;
  OK(hipMallocArray(&array, &format, 4, 4));
  float* out = device_array<float>(1);
  read_plane<<<1, 1>>>(texture_of(resource_of(array)), out);
  download(out, 1);
}

int main(int, char** argv) {
  module_path = argv[1] ? argv[2] : nullptr;
  return run_part(
      argv,
      {
          {"surfaces", surfaces},
          {"references", references},
          {"descriptions", descriptions},
          {"no-images", no_images},
          {"uninitialised", uninitialised},
          {"destroyed",
           [] {
             fails(read_plane, [](hipTextureObject_t texture, hipArray_t) { OK(hipDestroyTextureObject(texture)); });
           }},
          {"freed", [] { fails(read_plane, [](hipTextureObject_t, hipArray_t array) { OK(hipFreeArray(array)); }); }},
          {"garbage",
           [] {
             fails(read_plane, [](hipTextureObject_t& texture, hipArray_t) {
               texture = (hipTextureObject_t)device_array<int>(64);
             });
           }},
          {"not-linear", [] { fails(read_line, [](hipTextureObject_t, hipArray_t) {}); }},
      });
}
#endif
