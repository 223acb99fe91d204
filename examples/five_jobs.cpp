// The five jobs from C++, on the GPU if there is one and on the CPU. Exits with 1 if a result is wrong.

#include <cmath>
#include <cstdio>
#include <ricci/ricci.hpp>
#include <vector>

namespace {

template <class T>
ricci::Array on(ricci::Device device, const std::vector<T>& values) {
  return ricci::copy(ricci::view(values.data(), {values.size()}), device);
}

template <class T>
bool show(const char* title, const ricci::Array& result, const std::vector<T>& expected) {
  const ricci::Array host = ricci::copy(result.view(), ricci::cpu());
  bool right = host.size() == static_cast<std::int64_t>(expected.size());
  std::printf("  %-28s", title);
  for (std::size_t k = 0; right && k < expected.size(); ++k) {
    const double value = host.data<T>()[k];
    std::printf(" %g", value);
    right = std::abs(value - expected[k]) <= 1e-5 * std::abs(expected[k]);
  }
  std::printf("%s\n", right ? "" : "  WRONG");
  return right;
}

bool product(ricci::Device device) {
  const ricci::Kernel multiply("C[k] = A[k] * B[k]");
  const ricci::Array C = multiply({{"A", on<float>(device, {1, 2, 3})}, {"B", on<float>(device, {4, 5, 6})}});
  return show<float>("1. a product", C, {4, 10, 18});
}

bool product_in_place(ricci::Device device) {
  const ricci::Array x = on<int>(device, {1, 2, 4, 8, 16, 32});
  const ricci::Array y = on<int>(device, {2, 5, 10, 20, 40, 50});
  ricci::Kernel("y[i] *= x[i]")({{"x", x}, {"y", y}});
  return show<int>("2. integers, in place", y, {2, 10, 40, 160, 640, 1600});
}

bool own_function(ricci::Device device) {
  const ricci::Options options{.cpp = "template <class T> __host__ __device__ T h(T& d) { return d + 5; }"};
  const ricci::Array matrix = on<float>(device, {1, 2, 3, 4, 5, 6});
  const ricci::Array vector = on<float>(device, {0, 1, 2, 3});

  // Raw pointers, such as cuBLAS takes and leaves.
  const float* A = matrix.data<float>();
  auto* y = vector.data<float>();
  const ricci::Kernel layer("z[i] = h(sum[j](A[i,j] * x[j]))", options);
  const ricci::Array z = layer({{"A", ricci::view(A, {2, 3}, device)}, {"x", ricci::view(y, {3}, device)}});
  ricci::Kernel("y[i] = h(y[i])", options)({{"y", ricci::view(y, {4}, device)}});
  return show<float>("3. z = h(Ax)", z, {13, 22}) && show<float>("   y = h(y)", vector, {5, 6, 7, 8});
}

bool bins(ricci::Device device) {
  const ricci::Array c = on(device, std::vector<float>(8));
  ricci::Kernel("c[a[i]] += b[i]")({{"a", on<int>(device, {1, 2, 3, 1, 2, 3, 2, 1})},
                                    {"b", on<float>(device, {.1, .2, .1, .5, .1, .2, .1, .5})},
                                    {"c", c}});
  return show<float>("4. adding into bins", c, {0, 1.1, 0.4, 0.3, 0, 0, 0, 0});
}

bool discounted_sum(ricci::Device device) {
  const ricci::Array d = on<float>(
      device, {0.200713, 0.652811, 0.242768, 0.661561, 0.560284, 0.929563, 0.96326, 0.864514, 0.857594, 0.663797});
  const ricci::Kernel discount("y[b,t] = d[b,t] + 0.99 * 0.95 * (y[b,t-1] ?? start)");
  const ricci::Array y = discount({{"d", ricci::view(d.data<float>(), {1, 10}, device)}, {"start", 0}});

  const ricci::Array more = on<double>(device, {0.3103473087262907, 0.08905740732693901, 0.39324464076213617});
  const ricci::Array resumed =
      discount({{"d", ricci::view(more.data<double>(), {1, 3}, device)}, {"start", 0.5570557429416012}});
  return show<float>("5. a discounted sum", y,
                     {0.200713, 0.841581, 1.03428, 1.6343, 2.09734, 2.90211, 3.6927, 4.33749, 4.93701, 5.30705}) &&
         show<double>("   from a start value", resumed, {0.8342582349628667, 0.873677277309515, 1.214938120071735});
}

}  // namespace

int main() {
  std::vector<ricci::Device> devices = {ricci::cpu()};
  if (ricci::cuda_device_count() > 0) devices.push_back(ricci::cuda());
  bool right = true;
  try {
    for (const ricci::Device device : devices) {
      std::printf("C++, on the %s\n", device == ricci::cpu() ? "CPU" : "GPU");
      for (const auto job : {product, product_in_place, own_function, bins, discounted_sum})
        right = job(device) && right;
    }
  } catch (const ricci::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  return right ? 0 : 1;
}
