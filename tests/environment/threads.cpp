// Many threads call shared and separate kernels of every form, cold and then warm, on "cpu" or "gpu".

#include <atomic>
#include <cstdio>
#include <latch>
#include <ricci/ricci.hpp>
#include <thread>

namespace {

using ricci::Array;
using ricci::Kernel;

struct Form {
  const char* source;
  double (*last)(double n);  ///< the last element of the result, for n ones in x and i % 4 in a
};

constexpr Form forms[] = {
    {"y[i] = 2 * x[i] + a[i]", [](double) { return 5.0; }},
    {"s = sum[i](x[i] * a[i])", [](double n) { return 1.5 * n; }},
    {"c[k] = 0.0 * x[0] for k in range(4); c[a[i]] += x[i]", [](double n) { return n / 4; }},
    {"y[t] = (y[t-1] ?? 0) + x[t] * a[t]", [](double n) { return 1.5 * n; }},
    {"y[t] = (2 * (y[t-1] ?? 0) * (y[t-1] ?? 0)) % 2 + x[t] + a[t]", [](double) { return 4.0; }},
    {"y[i] = x[a[i]]", [](double) { return 1.0; }},
};

std::atomic<int> failures = 0;
std::atomic<int> deferred_errors = 0;

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "wrong: %s\n", what);
  ++failures;
}

void call_every_form(const std::vector<Kernel>& shared, std::size_t first, std::size_t n, ricci::Device device) {
  const std::vector<double> ones(n, 1);
  std::vector<int> bins(n);
  for (std::size_t i = 0; i < n; ++i) bins[i] = static_cast<int>(i % 4);
  const Array x = ricci::copy(ricci::view(ones.data(), {n}), device);
  const Array a = ricci::copy(ricci::view(bins.data(), {n}), device);
  for (std::size_t turn = 0; turn < shared.size(); ++turn) {
    const std::size_t k = (first + turn) % shared.size();
    for (const Kernel& kernel : {shared[k], Kernel(forms[k].source)}) {
      const Array result = ricci::copy(kernel({{"x", x}, {"a", a}}).view(), ricci::cpu());
      expect(result.data<double>()[result.size() - 1] == forms[k].last(static_cast<double>(n)), forms[k].source);
    }
    expect(!shared[k].explain({{"x", x}, {"a", a}}).empty(), "explain");
  }
  try {
    shared.back()({{"x", ricci::view(x.data<double>(), {2}, device)}, {"a", a}});
    expect(false, "a subscript out of bounds was let through");
  } catch (const ricci::Error& error) {
    expect(error.kind() == ricci::ErrorKind::index, error.what());
  }
  Kernel("y[i] = x[a[i]]",
         {.check = ricci::Check::deferred})({{"x", ricci::view(x.data<double>(), {2}, device)}, {"a", a}});
  // Any thread may be the one to learn of it.
  try {
    ricci::synchronize();
  } catch (const ricci::Error& error) {
    expect(std::string_view(error.what()).find("axis 0 of x has 2 elements") != std::string_view::npos, error.what());
    ++deferred_errors;
  }
}

}  // namespace

int main(int count, char** words) {
  constexpr int threads = 6;
  const bool gpu = count > 1 && std::string_view(words[1]) == "gpu";
  std::vector<Kernel> shared;
  for (const Form& form : forms) shared.emplace_back(form.source);
  std::latch ready(threads);
  std::vector<std::thread> callers;
  for (int thread = 0; thread < threads; ++thread) {
    callers.emplace_back([&, thread] {
      ready.arrive_and_wait();
      // The large size reaches the thread pool, and the memory that is kept for reuse.
      for (int round = 0; round < 6; ++round)
        call_every_form(shared, thread / 2,
                        round % 2 == 0 ? 64
                        : gpu          ? 1 << 13
                                       : 1 << 19,
                        gpu ? ricci::cuda() : ricci::cpu());
    });
  }
  for (std::thread& caller : callers) caller.join();
  expect(deferred_errors > 0, "no deferred error was raised");
  std::printf("%d failures\n", failures.load());
  return failures == 0 ? 0 : 1;
}
