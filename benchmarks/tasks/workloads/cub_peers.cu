// What a CUDA expert would write with CUB: each step becomes a function, and the scan composes them.
// Rows are laid end to end, and a row's first step ignores its input. Row lengths are powers of two.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#define BOTH __host__ __device__

namespace {

struct Inputs {
  const float* x;
  const float* gates;
  float gain;
  int row_mask;
};

struct alignas(8) Affine {
  float scale, shift;
  BOTH static Affine step(Inputs in, int i) {
    return {(i & in.row_mask) == 0 ? 0.0f : in.gates ? in.gates[i] : in.gain, in.x[i]};
  }
  BOTH Affine then(Affine next) const { return {scale * next.scale, next.scale * shift + next.shift}; }
  BOTH float value() const { return shift; }
};

struct Clamped {
  float shift, low, high;
  BOTH static Clamped step(Inputs in, int i) { return {in.x[i], 0.0f, 10.0f}; }
  BOTH float apply(float level) const { return fminf(fmaxf(level + shift, low), high); }
  BOTH Clamped then(Clamped next) const { return {shift + next.shift, next.apply(low), next.apply(high)}; }
  BOTH float value() const { return apply(0.0f); }
};

struct alignas(8) Biquad {  // (y[t], y[t-1]) = [a b; c d] (y[t-1], y[t-2]) + (u, v)
  float a, b, c, d, u, v;
  BOTH static Biquad step(Inputs in, int i) {
    const int t = i & in.row_mask;
    const float u = 0.2f * in.x[i] + (t > 0 ? 0.4f * in.x[i - 1] : 0.0f) + (t > 1 ? 0.2f * in.x[i - 2] : 0.0f);
    return t > 0 ? Biquad{0.6f, -0.4f, 1, 0, u, 0} : Biquad{0, 0, 0, 0, u, 0};
  }
  BOTH Biquad then(Biquad n) const {
    return {n.a * a + n.b * c, n.a * b + n.b * d,       n.c * a + n.d * c,
            n.c * b + n.d * d, n.a * u + n.b * v + n.u, n.c * u + n.d * v + n.v};
  }
  BOTH float value() const { return u; }
};

template <class F>
struct Step {
  Inputs in;
  BOTH F operator()(int i) const { return F::step(in, i); }
};

template <class F>
struct Compose {
  BOTH F operator()(F first, F next) const { return first.then(next); }
};

template <class F>
struct Value {
  BOTH float operator()(F function) const { return function.value(); }
};

}  // namespace

#define SCAN(name, F)                                                                                                 \
  extern "C" int name(const float* x, const float* gates, float gain, float* y, int count, int row, void* scratch,    \
                      size_t scratch_bytes) {                                                                         \
    auto in = thrust::make_transform_iterator(thrust::counting_iterator<int>(0), Step<F>{{x, gates, gain, row - 1}}); \
    auto out = thrust::make_transform_output_iterator(y, Value<F>{});                                                 \
    return cub::DeviceScan::InclusiveScan(scratch, scratch_bytes, in, out, Compose<F>{}, count);                      \
  }

SCAN(affine_scan, Affine)
SCAN(clamped_scan, Clamped)
SCAN(biquad_scan, Biquad)

// With no scratch, it only says how much it needs.
extern "C" int sort_keys(const float* x, float* y, int count, void* scratch, size_t* scratch_bytes) {
  return cub::DeviceRadixSort::SortKeys(scratch, *scratch_bytes, x, y, count);
}
