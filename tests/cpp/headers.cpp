// Instantiates the templates of the public headers, for compilers to warn about. It is compiled, but not run.

#include <ricci/ricci.h>

#include <ricci/ricci.hpp>

#if __has_include(<ATen/dlpack.h>)
#include <ATen/dlpack.h>
bool writable(const DLTensor& plain, const DLManagedTensor& managed, DLManagedTensorVersioned* versioned) {
  return ricci::view(plain).writable && ricci::view(managed).writable && ricci::view(*versioned).writable;
}
#endif

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

template <class T>
ANYWHERE T h(T& d) {
  T result = T(2) * exp(d) + 0.5F;
  result += T();
  result = max(result, -d);
  return result;
}

template <class T>
ANYWHERE T rectified(T d) {
  return where(d > 0 && !isnan(d), cast<float>(d), std::numeric_limits<T>::infinity());
}

void use(std::vector<float>& values, const std::array<std::uint8_t, 4>& bytes, const double* pointer) {
  const ricci::Symbol x("x"), y("y"), s("s"), i("i"), j("j");
  const auto first = (y(i) = h(sum({i, j.in(3U)}, x(i, j, 0))) + std::complex<float>(1, 2)).when(true);
  const ricci::Kernel kernel(program(first, block(i.in(2), s() += rectified(s), s() = 1.0L)).returning(y, s),
                             {.deterministic = true});
  const auto step = if_(s > 1, ricci::break_()).else_if(s < 0, ricci::continue_()).else_(first, s() += 1);
  const ricci::Kernel control(program(y.zeros(2U, s), x.table({1, 0.5F}, {values.size(), 1}),
                                      while_(true, step, side_by_side(x() = y, y() = x, s() = 1))));
  const ricci::Array result = kernel({{"a", ricci::view(values, {2, values.size()})},
                                      {"b", ricci::view(std::span(bytes), ricci::cuda())},
                                      {"c", ricci::column_major(values, 2, 2L, values.size())},
                                      {"d", ricci::column_major(pointer, 2, 2, 2)},
                                      {"e", ricci::view(pointer, {2}, {-1})},
                                      {"f", 1U},
                                      {"g", -1},
                                      {"h", 0.5F},
                                      {"k", true}});
  values[0] = *result.data<float>();
}
