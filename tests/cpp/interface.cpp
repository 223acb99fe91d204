// The C++ interface. With no arguments this lists its tests and their places; with a name and a place, it runs that.

#include <cstdlib>
#include <thread>

#include "harness.hpp"

thread_local std::size_t allocations = 0;

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  void* const memory = std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
// A sanitizer has its own, whose memory `free` must not get.
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace {

TEST(strided_views) {
  const Array memory = on(device, Floats{0, 1, 2, 3, 4, 5});
  const float* const last = memory.data<float>() + 5;
  const Array Y = Kernel("Y[i,j] = X[i,j]")({{"X", ricci::view(last, {3, 2}, {-1, -3}, device)}});
  EXPECT(Y.view().rank == 2 && Y.view().device == device);
  EXPECT(floats(Y) == (Floats{5, 2, 4, 1, 3, 0}));
}

TEST(counting_from_one) {
  const Kernel gather("y[i] = i * x[a[i]]", {.origin = 1});
  const Array x = on(device, Floats{10, 20});
  EXPECT(floats(gather({{"x", x}, {"a", on(device, std::vector{2, 1})}})) == (Floats{20, 20}));
  std::string position;
  try {
    gather({{"x", x}, {"a", on(device, std::vector{2, 0})}});
  } catch (const ricci::Error& error) {
    position = error.field("position");
  }
  EXPECT(position == "i = 2");
  EXPECT(throws(ErrorKind::value, "origin is 0 or 1", [] { Kernel("y = 0", {.origin = -1}); }));
}

TEST(scalars_are_weak) {
  const Kernel kernel("y[i] = a * x[i] + b if c else 0");
  EXPECT(floats(kernel({{"x", on(device, Floats{1, 2})}, {"a", 0.5}, {"b", 1U}, {"c", true}})) == (Floats{1.5, 2}));
}

TEST(given_memory_is_the_result) {
  const Array out = on(device, Floats{0, 0});
  const Array y = Kernel("y[i] = -x[i]")({{"out", out}, {"x", on(device, Floats{1, 2})}});
  EXPECT(y.view().data == out.view().data);
  EXPECT(floats(out) == (Floats{-1, -2}));
}

TEST(a_length_from_data) {
  const Kernel kernel("y[k] = filter[i](x[i] if x[i] > 2)[k]; z[k] = y[k+1] - y[k]");
  EXPECT(floats(kernel({{"x", on(device, Floats{3, 1, 4, 9})}})) == (Floats{1, 5}));
  EXPECT(floats(kernel({{"x", on(device, Floats{3, 1, 0, 9})}})) == Floats{6});
}

TEST(several_results) {
  const Kernel kernel("low = min[i](x[i]); high = max[i](x[i]); return low, high");
  const Array x = on(device, Floats{3, 1, 4});
  const std::vector<Array> results = kernel.run({{"x", x}});
  EXPECT(results.size() == 2 && floats(results[0]) == Floats{1} && floats(results[1]) == Floats{4});
  EXPECT(throws(ErrorKind::type, "run", [&] { kernel({{"x", x}}); }));
}

TEST(a_gradient_is_a_kernel) {
  const Kernel backward = Kernel("y[t] = x[t] + g * (y[t-1] ?? 0)").gradient({"x", "g"});
  const Array ones = on(device, Floats{1, 1, 1});
  const Array half = on(device, Floats{0.5});
  const ricci::View g = ricci::view(half.data<float>(), {}, device);
  const std::vector<Array> gradients = backward.run({{"x", ones}, {"g", g}, {"grad y", ones}});
  EXPECT(floats(gradients[0]) == (Floats{1.75, 1.5, 1}) && floats(gradients[1]) == Floats{3});
  const Array second = backward.gradient({"g"})({{"x", ones}, {"g", g}, {"grad y", ones}, {"grad2 grad g", g}});
  EXPECT(floats(second) == Floats{1});
  EXPECT(throws(ErrorKind::type, "\"grad y\" is missing", [&] { backward.run({{"x", ones}, {"g", g}}); }));
  EXPECT(throws(ErrorKind::value, "shape", [&] { backward.run({{"x", ones}, {"g", g}, {"grad y", half}}); }));
  EXPECT(throws(ErrorKind::type, "no axes", [&] { backward.run({{"x", ones}, {"g", 0.5}, {"grad y", ones}}); }));
}

TEST(tangents_and_batches_are_kernels) {
  const Kernel discount("y[t] = x[t] + g * (y[t-1] ?? 0)");
  const Array ones = on(device, Floats{1, 1, 1});
  const Array numbers = on(device, Floats{0.5, 2});
  const ricci::View g = ricci::view(numbers.data<float>(), {}, device);
  const Kernel forward = discount.tangent({"y"});
  EXPECT(floats(forward({{"x", ones}, {"g", g}, {"tangent x", ones}})) == (Floats{1, 1.5, 1.75}));
  EXPECT(floats(discount.batch({"g"})({{"x", ones}, {"g", numbers}})) == (Floats{1, 1.5, 1.75, 1, 3, 7}));
  const Kernel hessian = discount.gradient({"g"}).tangent({"grad g"}).batch({"tangent2 g"});
  EXPECT(floats(hessian({{"x", ones}, {"g", g}, {"grad y", ones}, {"tangent2 g", numbers}})) == (Floats{1, 4}));
  EXPECT(throws(ErrorKind::type, "\"tangent x\" is missing", [&] { forward({{"x", ones}, {"g", g}}); }));
  EXPECT(throws(ErrorKind::type, "twice", [&] { static_cast<void>(discount.batch({"x", "x"})); }));
  EXPECT(throws(ErrorKind::type, "at least one", [&] { static_cast<void>(discount.tangent({})); }));
}

TEST(bad_calls_say_why) {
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

TEST(a_host_pointer_is_not_launched_on) {
  Floats host = {1, 2};
  const auto call = [&] { Kernel("x[i] *= 2")({{"x", ricci::view(host.data(), {2}, device)}}); };
  if (device == ricci::cpu()) {
    call();
    EXPECT(host == (Floats{2, 4}));
  } else {
    EXPECT(throws(ErrorKind::value, "not all of it is in that device's memory", call));
  }
}

TEST(deferred_checks) {
  const Kernel gather("y[i] = x[a[i]]", {.check = ricci::Check::deferred});
  EXPECT(floats(gather({{"x", on(device, Floats{7})}, {"a", on<int>(device, {0, 1})}})) == (Floats{7, 0}));
  EXPECT(throws(ErrorKind::index, "at i = 1", ricci::synchronize));
  ricci::synchronize();
}

TEST(threads_share_a_kernel) {
  const Kernel total("y[t] = x[t] + (y[t-1] ?? 0)");
  Floats lasts(4);
  std::vector<std::thread> threads;
  for (std::size_t k = 0; k < lasts.size(); ++k)
    threads.emplace_back([&, k] { lasts[k] = floats(total({{"x", on(device, Floats(30'000 + k, 1))}})).back(); });
  for (std::thread& thread : threads) thread.join();
  EXPECT(lasts == (Floats{30'000, 30'001, 30'002, 30'003}));
}

TEST(a_warm_call_allocates_nothing) {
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

TEST(explain) {
  const std::string text = Kernel("s = sum[i](x[i])").explain({{"x", on(device, Floats(100))}});
  EXPECT(text.find("form: reduction") != std::string::npos);
}

}  // namespace

int main(int count, char** words) try {
  if (count == 3) {
    tests().at(words[1]).run(std::string_view(words[2]) == "gpu" ? ricci::cuda() : ricci::cpu());
  } else {
    for (const auto& [name, test] : tests()) std::printf("%s %s\n", name.c_str(), test.places);
  }
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
