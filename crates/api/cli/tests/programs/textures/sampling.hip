// Samples of every kind of texture, in every mode, against a model on the host.
#include "model.h"

enum Fetch {
  LINE,
  PLANE,
  VOLUME,
  LINES,
  PLANES,
  CUBE,
  CUBES,
  LINE_LOD,
  PLANE_LOD,
  VOLUME_LOD,
  CUBE_LOD,
  PLANE_GRAD,
  VOLUME_GRAD,
  GATHER,
  LINEAR
};

struct Query {
  float at[3];
  int layer;
  float level;
  float4 across, down;
};

// Each of a wave's threads may have another texture.
template <Fetch fetch>
__global__ void sample(const hipTextureObject_t* textures, const Query* queries, float4* results) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  hipTextureObject_t t = textures[index % 2];
  Query q = queries[index];
  float x = q.at[0], y = q.at[1], z = q.at[2];
  float4& out = results[index];
  if (fetch == LINE) out = tex1D<float4>(t, x);
  if (fetch == PLANE) out = tex2D<float4>(t, x, y);
  if (fetch == VOLUME) out = tex3D<float4>(t, x, y, z);
  if (fetch == LINES) out = tex1DLayered<float4>(t, x, q.layer);
  if (fetch == PLANES) out = tex2DLayered<float4>(t, x, y, q.layer);
  if (fetch == CUBE) out = texCubemap<float4>(t, x, y, z);
  if (fetch == CUBES) out = texCubemapLayered<float4>(t, x, y, z, q.layer);
  if (fetch == LINEAR) out = tex1Dfetch<float4>(t, q.layer);
#ifndef __gfx90a__  // which has no instructions for these
  if (fetch == LINE_LOD) out = tex1DLod<float4>(t, x, q.level);
  if (fetch == PLANE_LOD) out = tex2DLod<float4>(t, x, y, q.level);
  if (fetch == VOLUME_LOD) out = tex3DLod<float4>(t, x, y, z, q.level);
  if (fetch == CUBE_LOD) out = texCubemapLod<float4>(t, x, y, z, q.level);
  if (fetch == PLANE_GRAD)
    out = tex2DGrad<float4>(t, x, y, make_float2(q.across.x, q.across.y), make_float2(q.down.x, q.down.y));
  if (fetch == VOLUME_GRAD) out = tex3DGrad<float4>(t, x, y, z, q.across, q.down);
  if (fetch == GATHER) out = tex2Dgather<float4>(t, x, y, 2);  // HIP's headers take 2 for the second component
#endif
}

constexpr int QUERIES = 128;
Random random_;
bool is_gfx90a;

template <Fetch fetch>
std::vector<float4> run(hipResourceDesc resource, hipTextureDesc how, const std::vector<Query>& queries,
                        hipResourceViewDesc* view = nullptr) {
  std::vector<hipTextureObject_t> textures = {texture_of(resource, how, view), texture_of(resource, how, view)};
  auto on_device = upload(textures);
  auto inputs = upload(queries);
  auto outputs = device_array<float4>(queries.size());
  sample<fetch><<<queries.size() / 64, 64>>>(on_device, inputs, outputs);
  OK(hipGetLastError());
  std::vector<float4> results = download(outputs, queries.size());
  for (auto texture : textures) OK(hipDestroyTextureObject(texture));
  for (void* memory : {(void*)on_device, (void*)inputs, (void*)outputs}) OK(hipFree(memory));
  return results;
}

void compare(Fetch fetch, const hipTextureDesc& how, const Query& q, float4 got, Texel wanted, double tolerance) {
  float parts[] = {got.x, got.y, got.z, got.w};
  for (int c = 0; c < 4; c++)
    REQUIRE(fabs(parts[c] - wanted[c]) <= tolerance,
            "fetch %d (filter %d, modes %d %d %d, normalised %d) at %g %g %g, layer %d, level %g: component %d is "
            "%.9g, not %.9g",
            fetch, how.filterMode, how.addressMode[0], how.addressMode[1], how.addressMode[2], how.normalizedCoords,
            q.at[0], q.at[1], q.at[2], q.layer, q.level, c, parts[c], wanted[c]);
}

// The face, and the position on it, as CUDA's table of cube maps has them.
int project(const float* direction, float* position) {
  float x = direction[0], y = direction[1], z = direction[2];
  int axis = fabs(x) > fabs(y) && fabs(x) > fabs(z) ? 0
             : fabs(y) > fabs(z)                    ? 1
                                                    : 2,
      face = 2 * axis + (direction[axis] < 0);
  float s[] = {-z, z, x, x, x, -x}, t[] = {-y, -y, z, -z, -y, -y}, major = fabs(direction[axis]);
  position[0] = (s[face] / major + 1) / 2, position[1] = (t[face] / major + 1) / 2;
  return face;
}

Texel expected(Fetch fetch, Model model, const Query& q) {
  const Grid& top = model.levels[0];
  if (fetch == CUBE || fetch == CUBES || fetch == CUBE_LOD) {
    float position[2];
    int face = project(q.at, position), cube = fetch == CUBES ? std::min(std::max(q.layer, 0), top.size[2] / 6 - 1) : 0;
    model.how.normalizedCoords = 1, model.how.addressMode[0] = model.how.addressMode[1] = hipAddressModeClamp;
    return model.sample(position, 6 * cube + face, fetch == CUBE_LOD ? q.level : 0);
  }
  if (fetch == GATHER) {
    // A position is rounded to 1/256 before its texels are picked.
    auto lower = [&](int axis) { return int(floor(model.in_texels(top, q.at, axis) - 0.5 + 1 / 512.0)); };
    auto green = [&](int dx, int dy) { return model.at(top, {lower(0) + dx, lower(1) + dy, 0})[1]; };
    return {green(0, 1), green(1, 1), green(1, 0), green(0, 0)};
  }
  double level = fetch >= LINE_LOD ? q.level : 0;
  if (fetch == PLANE_GRAD || fetch == VOLUME_GRAD) {
    auto length = [&](float4 step) {
      return hypot(hypot(step.x * top.size[0], step.y * top.size[1]), model.axes == 3 ? step.z * top.size[2] : 0);
    };
    level = log2(std::max(length(q.across), length(q.down)));
  }
  return model.sample(q.at, fetch == LINES || fetch == PLANES ? q.layer : 0, level);
}

Grid random_grid(int width, int height, int slices, std::vector<float>& floats) {
  Grid grid = {{width, height, slices}};
  floats.resize(4 * width * height * slices);
  for (float& value : floats) value = random_.between(0, 1);
  for (size_t i = 0; i < floats.size(); i += 4)
    grid.texels.push_back({floats[i], floats[i + 1], floats[i + 2], floats[i + 3]});
  return grid;
}

template <Fetch fetch> void in_every_mode(hipResourceDesc resource, Model model, hipResourceViewDesc* view = nullptr) {
  bool has_levels = resource.resType == hipResourceTypeMipmappedArray,
       is_cube = fetch == CUBE || fetch == CUBES || fetch == CUBE_LOD;
  const int* size = model.levels[0].size;
  for (int round = 0; round < 16; round++) {
    hipTextureDesc& how = model.how = {};
    for (int axis = 0; axis < 3; axis++)
      how.addressMode[axis] = hipTextureAddressMode(axis ? random_.next() % 4 : round % 4);
    how.filterMode = hipTextureFilterMode(round >> 2 & 1);
    how.normalizedCoords = has_levels || round >> 3;
    if (has_levels) how.mipmapFilterMode = hipTextureFilterMode(round >> 3);
    if (has_levels && round % 3 == 0) how.minMipmapLevelClamp = 0.75f, how.maxMipmapLevelClamp = 1.5f;
    if (is_gfx90a && how.filterMode && size[2] > 1) {
      hipTextureObject_t refused;
      WANT(hipCreateTextureObject(&refused, &resource, &how, view), hipErrorNotSupported);
      continue;
    }
    std::vector<Query> queries(QUERIES);
    for (Query& q : queries) {
      bool is_on_edge = !is_cube && random_.next() % 4 == 0;
      for (int axis = 0; axis < 3; axis++) {
        float texels = random_.between(-2.2, 3.2) * size[axis];
        if (is_on_edge) texels = roundf(2 * texels) / 2;
        q.at[axis] = is_cube ? random_.between(-2, 2) : how.normalizedCoords ? texels / size[axis] : texels;
      }
      q.layer = random_.next() % (size[2] + 1), q.level = random_.between(-1, 4);
      for (float4* step : {&q.across, &q.down})
        *step = make_float4(random_.between(-0.3, 0.3), random_.between(-0.3, 0.3), random_.between(-0.3, 0.3), 0);
    }
    std::vector<float4> results = run<fetch>(resource, how, queries, view);
    for (int i = 0; i < QUERIES; i++)
      compare(fetch, how, queries[i], results[i], expected(fetch, model, queries[i]),
              fetch == GATHER ? 0 : model.tolerance(1));
  }
}

template <Fetch fetch> void of_array(int axes, hipExtent extent, unsigned flags = 0) {
  hipChannelFormatDesc format = hipCreateChannelDesc<float4>();
  hipArray_t array;
  OK(hipMalloc3DArray(&array, &format, extent, flags));
  std::vector<float> floats;
  Grid grid = random_grid(extent.width, std::max<int>(extent.height, 1), std::max<int>(extent.depth, 1), floats);
  fill_array(array, floats.data(), 16, grid.size);
  in_every_mode<fetch>(resource_of(array), {axes, {}, {grid}});
  if (fetch == PLANES) {
    hipResourceViewDesc view = {};
    view.firstLayer = 1, view.lastLayer = 2;
    grid.texels.erase(grid.texels.begin(), grid.texels.begin() + grid.size[0] * grid.size[1]), grid.size[2] = 2;
    in_every_mode<fetch>(resource_of(array), {axes, {}, {grid}}, &view);
  }
  OK(hipFreeArray(array));
}

template <Fetch fetch> void of_mipmap(int axes, hipExtent extent, unsigned flags = 0) {
  hipChannelFormatDesc format = hipCreateChannelDesc<float4>();
  hipResourceDesc resource = {};
  resource.resType = hipResourceTypeMipmappedArray;
  OK(hipMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, extent, 4, flags));
  Model model = {axes};
  for (int level = 0; level < 4; level++) {
    auto halved = [&](size_t size) { return std::max<int>(size >> level, 1); };
    std::vector<float> floats;
    model.levels.push_back(
        random_grid(halved(extent.width), halved(extent.height), flags ? extent.depth : halved(extent.depth), floats));
    hipArray_t array;
    OK(hipGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
    fill_array(array, floats.data(), 16, model.levels.back().size);
  }
  in_every_mode<fetch>(resource, model);
  if (fetch == PLANE_LOD) {
    hipResourceViewDesc view = {};
    view.firstMipmapLevel = 1, view.lastMipmapLevel = 3;
    model.levels.erase(model.levels.begin());
    in_every_mode<fetch>(resource, model, &view);
  }
  OK(hipFreeMipmappedArray(resource.res.mipmap.mipmap));
}

void of_pitched_memory() {
  std::vector<float> floats;
  Grid grid = random_grid(7, 5, 1, floats);
  hipResourceDesc resource = {};
  resource.resType = hipResourceTypePitch2D;
  auto& pitched = resource.res.pitch2D;
  pitched.desc = hipCreateChannelDesc<float4>(), pitched.width = 7, pitched.height = 5;
  OK(hipMallocPitch(&pitched.devPtr, &pitched.pitchInBytes, 7 * 16, 5));
  OK(hipMemcpy2D(pitched.devPtr, pitched.pitchInBytes, floats.data(), 7 * 16, 7 * 16, 5, hipMemcpyHostToDevice));
  in_every_mode<PLANE>(resource, {2, {}, {grid}});
  OK(hipFree(pitched.devPtr));
}

void shapes() {
  of_array<LINE>(1, {13, 0, 0});
  of_array<PLANE>(2, {7, 5, 0});
  of_array<VOLUME>(3, {5, 4, 3});
  of_array<LINES>(1, {6, 0, 3}, hipArrayLayered);
  of_array<PLANES>(2, {3, 5, 4}, hipArrayLayered);
  of_array<CUBE>(2, {5, 5, 6}, hipArrayCubemap);
  of_array<CUBES>(2, {3, 3, 12}, hipArrayCubemap | hipArrayLayered);
  of_pitched_memory();
  of_mipmap<PLANE>(2, {12, 7, 0});
  if (is_gfx90a) return;
  of_array<GATHER>(2, {7, 5, 0}, hipArrayTextureGather);
  of_mipmap<LINE_LOD>(1, {13, 0, 0});
  of_mipmap<PLANE_LOD>(2, {12, 7, 0});
  of_mipmap<VOLUME_LOD>(3, {8, 5, 6});
  of_mipmap<CUBE_LOD>(2, {8, 8, 6}, hipArrayCubemap);
  of_mipmap<PLANE_GRAD>(2, {12, 7, 0});
  of_mipmap<VOLUME_GRAD>(3, {8, 5, 6});
}

uint32_t bits_of(float value) {
  uint32_t bits;
  return memcpy(&bits, &value, 4), bits;
}

// Every format and read mode, from an array and from linear memory. Integers come back as their bits.
template <class T> void format(hipChannelFormatKind kind, int channels, bool normalizes, bool is_srgb = false) {
  constexpr int COUNT = 61, BITS = 8 * sizeof(T);
  std::vector<T> codes(COUNT * channels);
  for (T& code : codes) code = kind == hipChannelFormatKindFloat ? T(random_.between(-9, 9)) : T(random_.next());
  if (kind != hipChannelFormatKindFloat) codes[0] = T(1u << (BITS - 1)), codes[channels] = T(-1);
  bool is_normalized = normalizes && BITS < 32 && kind != hipChannelFormatKindFloat,
       is_float = is_normalized || kind == hipChannelFormatKindFloat;
  hipChannelFormatDesc desc =
      hipCreateChannelDesc(BITS, BITS * (channels > 1), BITS * (channels > 2), BITS * (channels > 2), kind);
  hipArray_t array;
  OK(hipMallocArray(&array, &desc, COUNT));
  int size[] = {COUNT, 1, 1};
  fill_array(array, codes.data(), channels * sizeof(T), size);
  hipResourceDesc linear = {};
  linear.resType = hipResourceTypeLinear;
  linear.res.linear = {upload(codes), desc, codes.size() * sizeof(T)};
  hipTextureDesc how = {};
  how.addressMode[0] = hipAddressModeBorder, how.readMode = hipTextureReadMode(normalizes), how.sRGB = is_srgb;
  std::vector<Query> queries(64);
  for (int i = 0; i < 64; i++) queries[i].at[0] = queries[i].layer = i - 1;
  for (auto results : {run<LINE>(resource_of(array), how, queries), run<LINEAR>(linear, how, queries)})
    for (int i = -1; i < 63; i++)
      for (int c = 0; c < 4; c++) {
        float got = (&results[i + 1].x)[c];
        double wanted = i < 0 || i >= COUNT ? 0 : c < channels ? double(codes[i * channels + c]) : c == 3;
        if (is_normalized && c < channels)
          wanted = std::max(-1.0, wanted / ((1 << (BITS - (kind == hipChannelFormatKindSigned)) % 32) - 1));
        if (is_srgb && c < 3) wanted = wanted <= 0.04045 ? wanted / 12.92 : pow((wanted + 0.055) / 1.055, 2.4);
        bool agrees = is_srgb    ? fabs(got - wanted) < 1e-6
                      : is_float ? got == float(wanted)
                                 : bits_of(got) == uint32_t(int64_t(wanted));
        REQUIRE(agrees, "kind %d, %d x %d bits, normalised %d: texel %d has %#x in channel %d, not %g", kind, channels,
                BITS, normalizes, i, bits_of(got), c, wanted);
      }
  OK(hipFreeArray(array));
  OK(hipFree(linear.res.linear.devPtr));
}

void formats() {
  for (int channels : {1, 2, 4})
    for (bool normalizes : {false, true}) {
      format<uint8_t>(hipChannelFormatKindUnsigned, channels, normalizes);
      format<uint16_t>(hipChannelFormatKindUnsigned, channels, normalizes);
      format<uint32_t>(hipChannelFormatKindUnsigned, channels, normalizes);
      format<int8_t>(hipChannelFormatKindSigned, channels, normalizes);
      format<int16_t>(hipChannelFormatKindSigned, channels, normalizes);
      format<int32_t>(hipChannelFormatKindSigned, channels, normalizes);
      format<_Float16>(hipChannelFormatKindFloat, channels, normalizes);
      format<float>(hipChannelFormatKindFloat, channels, normalizes);
    }
  format<uint8_t>(hipChannelFormatKindUnsigned, 4, true, true);
}

// Coordinates that are not finite stay inside the texture, and a texel with no weight does not count.
void extremes() {
  std::vector<float> floats(4 * 4, 3);
  std::fill_n(&floats[4], 4, NAN);
  hipChannelFormatDesc desc = hipCreateChannelDesc<float4>();
  hipArray_t array;
  OK(hipMallocArray(&array, &desc, 4));
  int size[] = {4, 1, 1};
  fill_array(array, floats.data(), 16, size);
  std::vector<Query> queries(64);
  float positions[] = {0.125f, 0.625f, INFINITY, -INFINITY, NAN, 3e38f, -3e38f, 1e10f};
  for (int i = 0; i < 64; i++) queries[i].at[0] = positions[i % 8];
  for (int round = 0; round < 8; round++) {
    hipTextureDesc how = {};
    how.addressMode[0] = hipTextureAddressMode(round % 4), how.filterMode = hipTextureFilterMode(round / 4),
    how.normalizedCoords = 1;
    std::vector<float4> results = run<LINE>(resource_of(array), how, queries);
    for (int i = 0; i < 8; i++)
      REQUIRE(results[i].x == 3 || (i > 1 && round % 4 == hipAddressModeBorder && results[i].x == 0),
              "round %d gave %g at %g", round, results[i].x, positions[i]);
  }
  OK(hipFreeArray(array));
}

int main() {
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  is_gfx90a = !strncmp(device.gcnArchName, "gfx90a", 6);
  shapes(), formats(), extremes();
  return pass("samples agree with the model");
}
