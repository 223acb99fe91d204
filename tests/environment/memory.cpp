// On each device, allocations that fail are errors, and calls leak nothing. Takes the numbers of calls to make on each.

#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ricci/ricci.hpp>

#define EXPECT(condition) ((condition) ? void() : throw std::logic_error("expected " #condition))

namespace {

using ricci::Array;
using ricci::ErrorKind;

template <class Call>
std::string error_of(ErrorKind kind, Call call) {
  try {
    call();
  } catch (const ricci::Error& error) {
    if (error.kind() != kind) throw;
    return error.what();
  }
  throw std::logic_error("a call did not fail");
}

long heap_bytes() {
  const auto heap = mallinfo2();
  return static_cast<long>(heap.uordblks + heap.hblkhd);
}

std::int64_t first_of(const Array& array) { return *ricci::copy(array.view(), ricci::cpu()).data<std::int64_t>(); }

void test(ricci::Device device, long calls) {
  const ricci::Kernel fill("y[k] = sum[i](a[i]) for k in range(n)");
  const ricci::Kernel count("c[k] = 0 for k in range(n); c[a[i]] += 1; s = sum[i](c[a[i]])");
  const std::int64_t bins[] = {1, 1, 0};
  const Array a = ricci::copy(ricci::view(bins, {3}), device);

  // The first has a huge result, and the second huge scratch memory.
  for (const ricci::Kernel* kernel : {&fill, &count}) {
    const std::string text = error_of(ErrorKind::environment, [&] { (*kernel)({{"a", a}, {"n", 1L << 45}}); });
    EXPECT(text.find("out of memory") != std::string::npos || text.find("allocate") != std::string::npos);
  }
  EXPECT(first_of(fill({{"a", a}, {"n", 2}})) == 2);
  EXPECT(first_of(count({{"a", a}, {"n", 2}})) == 5);

  std::vector<const void*> addresses(calls / 4);
  const auto repeat = [&](long rounds) {
    for (long round = 0; round < rounds; ++round) {
      addresses[round] = fill({{"a", a}, {"n", 2}}).view().data;
      count({{"a", a}, {"n", 2}});
      error_of(ErrorKind::index, [&] { count({{"a", a}, {"n", 1}}); });
      error_of(ErrorKind::type, [&] { count({{"a", a}}); });
    }
  };
  repeat(calls / 40);
  const long before = heap_bytes();
  repeat(calls / 4);
  const long grown = heap_bytes() - before;
  // The least that one kind of call can leak is 32 bytes a round.
  if (grown >= 24 * (calls / 4)) throw std::logic_error("the heap grew by " + std::to_string(grown) + " bytes");
  // A device's memory is not on the heap, but if it is freed, then its addresses come round again.
  std::sort(addresses.begin(), addresses.end());
  EXPECT(std::unique(addresses.begin(), addresses.end()) - addresses.begin() < 10000);
}

}  // namespace

int main(int count, char** words) try {
  EXPECT(count == 3);
  test(ricci::cpu(), std::atol(words[1]));
  std::puts("the CPU is sound");
  test(ricci::cuda(), std::atol(words[2]));
  std::puts("the GPU is sound");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
