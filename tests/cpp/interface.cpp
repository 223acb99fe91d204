// The C++ interface. With no arguments this lists its tests; with a test's name and "cpu" or "gpu", it runs that.

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <ricci/ricci.hpp>
#include <thread>

#define EXPECT(condition) ((condition) ? void() : throw std::logic_error("expected " #condition))

thread_local std::size_t allocations = 0;

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  void* const memory = std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace {

using ricci::Array;
using ricci::Device;
using ricci::ErrorKind;
using ricci::Kernel;
using Floats = std::vector<float>;

template <class T>
Array on(Device device, const std::vector<T>& values) {
  return ricci::copy(ricci::view(values.data(), {values.size()}), device);
}

Floats floats(const Array& array) {
  const Array host = ricci::copy(array.view(), ricci::cpu());
  return {host.data<float>(), host.data<float>() + host.size()};
}

bool throws(ErrorKind kind, std::string_view text, const std::function<void()>& call) {
  try {
    call();
  } catch (const ricci::Error& error) {
    std::puts(error.what());
    return error.kind() == kind && std::string_view(error.what()).find(text) != std::string_view::npos;
  }
  return false;
}

void strided_views(Device device) {
  const Array memory = on(device, Floats{0, 1, 2, 3, 4, 5});
  const float* const last = memory.data<float>() + 5;
  const Array Y = Kernel("Y[i,j] = X[i,j]")({{"X", ricci::view(last, {3, 2}, {-1, -3}, device)}});
  EXPECT(Y.view().rank == 2 && Y.view().device == device);
  EXPECT(floats(Y) == (Floats{5, 2, 4, 1, 3, 0}));
}

void scalars_are_weak(Device device) {
  const Kernel kernel("y[i] = a * x[i] + b if c else 0");
  EXPECT(floats(kernel({{"x", on(device, Floats{1, 2})}, {"a", 0.5}, {"b", 1U}, {"c", true}})) == (Floats{1.5, 2}));
}

void given_memory_is_the_result(Device device) {
  const Array out = on(device, Floats{0, 0});
  const Array y = Kernel("y[i] = -x[i]")({{"out", out}, {"x", on(device, Floats{1, 2})}});
  EXPECT(y.view().data == out.view().data);
  EXPECT(floats(out) == (Floats{-1, -2}));
}

void several_results(Device device) {
  const Kernel kernel("low = min[i](x[i]); high = max[i](x[i]); return low, high");
  const Array x = on(device, Floats{3, 1, 4});
  const std::vector<Array> results = kernel.run({{"x", x}});
  EXPECT(results.size() == 2 && floats(results[0]) == Floats{1} && floats(results[1]) == Floats{4});
  EXPECT(throws(ErrorKind::type, "run", [&] { kernel({{"x", x}}); }));
}

void bad_calls_say_why(Device device) {
  const Array x = on(device, Floats{1, 2});
  const Kernel doubling("x[i] *= 2");
  const float* const constant = x.data<float>();
  EXPECT(throws(ErrorKind::value, "^", [] { Kernel("y[i] = x[i] +"); }));
  EXPECT(throws(ErrorKind::value, "read-only", [&] { doubling({{"x", ricci::view(constant, {2}, device)}}); }));
  EXPECT(throws(ErrorKind::type, "twice", [&] { doubling({{"x", x}, {"x", x}}); }));
  EXPECT(throws(ErrorKind::value, "no memory", [&] { doubling({{"x", ricci::view<float>(nullptr, {2}, device)}}); }));
  EXPECT(throws(ErrorKind::value, "negative", [&] { doubling({{"x", ricci::view(x.data<float>(), {-2}, device)}}); }));
  EXPECT(throws(ErrorKind::type, "element type", [&] { static_cast<void>(x.data<int>()); }));
  EXPECT(floats(doubling({{"x", x}})) == (Floats{2, 4}));
}

void a_host_pointer_is_not_launched_on(Device device) {
  Floats host = {1, 2};
  const auto call = [&] { Kernel("x[i] *= 2")({{"x", ricci::view(host.data(), {2}, device)}}); };
  if (device == ricci::cpu()) {
    call();
    EXPECT(host == (Floats{2, 4}));
  } else {
    EXPECT(throws(ErrorKind::value, "not all of it is in that device's memory", call));
  }
}

void deferred_checks(Device device) {
  const Kernel gather("y[i] = x[a[i]]", {.check = ricci::Check::deferred});
  EXPECT(floats(gather({{"x", on(device, Floats{7})}, {"a", on<int>(device, {0, 1})}})) == (Floats{7, 0}));
  EXPECT(throws(ErrorKind::index, "at i = 1", ricci::synchronize));
  ricci::synchronize();
}

void threads_share_a_kernel(Device device) {
  const Kernel total("y[t] = x[t] + (y[t-1] ?? 0)");
  Floats lasts(4);
  std::vector<std::thread> threads;
  for (std::size_t k = 0; k < lasts.size(); ++k)
    threads.emplace_back([&, k] { lasts[k] = floats(total({{"x", on(device, Floats(30'000 + k, 1))}})).back(); });
  for (std::thread& thread : threads) thread.join();
  EXPECT(lasts == (Floats{30'000, 30'001, 30'002, 30'003}));
}

void a_warm_call_allocates_nothing(Device device) {
  const Array x = on(device, Floats(200'000, 1));
  const Array bins = on(device, std::vector<int>(200'000, 0));
  const Array total = on(device, Floats(1));
  const Kernel sum("s[k] = g * sum[i](x[i]) for k in range(1)");
  const Kernel add("c[a[i]] += x[i]");
  std::size_t before = 0;
  for (int round = 0; round < 2; ++round) {
    before = allocations;
    sum({{"out", total}, {"x", x}, {"g", 0.5}});
    add({{"c", total}, {"a", bins}, {"x", x}});
  }
  // The emulator makes allocations of its own.
  EXPECT(allocations == before || (device != ricci::cpu() && std::getenv("RICCI_CUDA_DRIVER") != nullptr));
  EXPECT(floats(total) == Floats{300'000});
}

void explain(Device device) {
  const std::string text = Kernel("s = sum[i](x[i])").explain({{"x", on(device, Floats(100))}});
  EXPECT(text.find("form: reduction") != std::string::npos);
}

}  // namespace

int main(int count, char** words) try {
#define TEST(name) \
  { #name, name }
  const std::map<std::string, void (*)(Device)> tests = {TEST(strided_views),
                                                         TEST(scalars_are_weak),
                                                         TEST(given_memory_is_the_result),
                                                         TEST(several_results),
                                                         TEST(bad_calls_say_why),
                                                         TEST(a_host_pointer_is_not_launched_on),
                                                         TEST(deferred_checks),
                                                         TEST(threads_share_a_kernel),
                                                         TEST(explain),
                                                         TEST(a_warm_call_allocates_nothing)};
  if (count == 3) {
    tests.at(words[1])(std::string_view(words[2]) == "gpu" ? ricci::cuda() : ricci::cpu());
  } else {
    for (const auto& test : tests) std::puts(test.first.c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
