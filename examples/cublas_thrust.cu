// z = h(Ax), and y = h(y) on a vector that cuBLAS has just left on the device. cuBLAS, ricci and Thrust share one
// stream, and nothing waits between them. Exits with 1 if a result is wrong.
//
//   nvcc -std=c++20 -Iinclude examples/cublas_thrust.cu build/libricci.a -lcublas

#include <cublas_v2.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>

#include <cstdio>
#include <ricci/ricci.hpp>

namespace {

template <class T>
__host__ __device__ T h(T& d) {
  return d + 5;
}

void check(bool worked, const char* what) {
  if (!worked) throw std::runtime_error(what);
}

void run(cudaStream_t stream, cublasHandle_t cublas) {
  const ricci::Symbol A("A"), x("x"), y("y"), z("z"), i("i"), j("j");
  const ricci::Kernel layer(z(i) = h(sum(j, A(i, j) * x(j))));
  const ricci::Kernel activate(y(i) = h(y(i)));

  // Small whole numbers, so that every order of summation is exact.
  constexpr int rows = 300, columns = 200, leading = 320;
  thrust::host_vector<float> host_matrix(leading * columns), host_input(columns), expected(rows);
  for (std::size_t k = 0; k < host_matrix.size(); ++k) host_matrix[k] = static_cast<float>(k % 7);
  for (std::size_t k = 0; k < host_input.size(); ++k) host_input[k] = static_cast<float>(k % 3);
  float expected_total = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    float product = 0;
    for (std::size_t column = 0; column < columns; ++column)
      product += host_matrix[row + column * leading] * host_input[column];
    expected_total += expected[row] = h(product);
  }

  const thrust::device_vector<float> matrix = host_matrix, input = host_input;
  thrust::device_vector<float> fused(rows), in_two_steps(rows);

  const float one = 1, zero = 0;
  check(cublasSgemv(cublas, CUBLAS_OP_N, rows, columns, &one, matrix.data().get(), leading, input.data().get(), 1,
                    &zero, in_two_steps.data().get(), 1) == CUBLAS_STATUS_SUCCESS,
        "cuBLAS failed to multiply");
  activate({{"y", ricci::view(in_two_steps)}}, stream);
  layer({{"A", ricci::column_major(matrix, rows, columns, leading)},
         {"x", ricci::view(input)},
         {"z", ricci::view(fused)}},
        stream);
  const float total = thrust::reduce(thrust::cuda::par.on(stream), fused.begin(), fused.end());

  // The same kernel runs on the CPU, given host vectors.
  thrust::host_vector<float> on_cpu(rows);
  layer({{"A", ricci::column_major(host_matrix, rows, columns, leading)},
         {"x", ricci::view(host_input)},
         {"z", ricci::view(on_cpu)}});

  check(total == expected_total, "Thrust's total is wrong");
  check(thrust::host_vector<float>(fused) == expected, "h(Ax) is wrong");
  check(thrust::host_vector<float>(in_two_steps) == expected, "h of cuBLAS's product is wrong");
  check(on_cpu == expected, "h(Ax) is wrong on the CPU");
  std::printf("cuBLAS, ricci and Thrust agree: the total is %g\n", static_cast<double>(total));
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  cublasHandle_t cublas = nullptr;
  check(cudaStreamCreate(&stream) == cudaSuccess, "there is no GPU");
  check(cublasCreate(&cublas) == CUBLAS_STATUS_SUCCESS && cublasSetStream(cublas, stream) == CUBLAS_STATUS_SUCCESS,
        "cuBLAS failed to start");
  run(stream, cublas);
  cublasDestroy(cublas);
  cudaStreamDestroy(stream);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
