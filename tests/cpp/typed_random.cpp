// A random expression that reuses its parts means what it means as a tree of text, with every parenthesis written.

#include <cstdlib>
#include <random>

#include "harness.hpp"

namespace {

struct Twin {
  ricci::Symbol symbol;
  std::string text;
};

Twin random_twin(std::mt19937& random) {
  const ricci::Symbol x("x"), i("i");
  std::vector<Twin> pool = {{x(i), "x[i]"}, {x(i - 1), "x[i-1]"}, {x(i + 1), "x[i+1]"}, {i, "i"}, {-0.5, "(-0.5)"}};
  const auto pick = [&] { return pool[pool.size() - 1 - random() % (random() % 4 == 0 ? pool.size() : 3)]; };
  while (pool.back().text.size() < 1500) {
    const auto [u, U] = pick();
    const auto [v, V] = pick();
    const auto [w, W] = pick();
    // NOLINTBEGIN(performance-inefficient-string-concatenation)
    const std::vector<Twin> choices = {
        {u - v, U + "-" + V},
        {u + -v, U + "+(-" + V + ")"},
        {sin(u * v), "sin(" + U + "*" + V + ")"},
        {u / (2 + pow(v, 2)), U + "/(2+" + V + "**2)"},
        {where(u < 0.5, v, w), V + " if " + U + "<0.5 else " + W},
        {where(i > 0 && u > 0, v - 1, v), V + "-1 if i>0 and " + U + ">0 else " + V},
        {(u + x(i - 2)).value_or(v), "(" + U + "+x[i-2])??" + V},
        {x(cast<int>(u > v)) - u, "x[int32(" + U + ">" + V + ")]-" + U},
        {u - mean(i.in(1, 3), v), U + "-mean[i in range(1,3)](" + V + ")"},
    };
    // NOLINTEND(performance-inefficient-string-concatenation)
    const Twin& chosen = choices[random() % choices.size()];
    pool.push_back({chosen.symbol, "(" + chosen.text + ")"});
  }
  return pool.back();
}

/// The bytes of the updated array, or the kind of error.
std::string outcome(std::string_view source) {
  const std::vector<double> x = {0.3, -1, 2, 0.7, 5};
  std::vector<double> y(x.size());
  try {
    Kernel(source, {.regroup = false})({{"x", ricci::view(x)}, {"y", ricci::view(y)}});
  } catch (const ricci::Error& error) {
    EXPECT(error.kind() != ErrorKind::internal);
    return std::to_string(static_cast<int>(error.kind()));
  }
  return {reinterpret_cast<const char*>(y.data()), y.size() * sizeof(double)};
}

HOST_TEST(typed_random_expressions) {
  // With no compiler the interpreter runs, which for so small an array is far quicker.
  setenv("RICCI_CXX", "no-compiler", 1);
  const ricci::Symbol x("x"), y("y"), i("i");
  constexpr int seeds = 200;
  int shared_and_ran = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(seed);
    const Twin twin = random_twin(random);
    const auto typed = y(i) = x(i) + twin.symbol;
    const std::string expected = outcome("y[i] = x[i] + " + twin.text);
    if (outcome(typed) != expected) throw std::logic_error(std::string(typed) + "\ndiffers from\n" + twin.text);
    shared_and_ran += std::string_view(typed).starts_with("def") && expected.size() > 1 ? 1 : 0;
  }
  EXPECT(shared_and_ran > seeds / 4);
}

}  // namespace
