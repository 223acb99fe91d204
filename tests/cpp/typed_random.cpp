// A random expression that reuses its parts means what it means as a tree of text, with every parenthesis written.
// Random control does what the same loops do in C++.

#include <array>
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

namespace control {

using Integer = std::int64_t;
using ricci::Symbol;
using ricci::typed::Program;

constexpr Integer length = 5;

struct State {
  std::array<Integer, length> x = {3, 1, 4, 1, 5}, y = {};
  Integer a = 1, b = 2;
  std::vector<Integer> indices = {0};  ///< the innermost is last
};

struct Value {
  Symbol symbol;
  std::function<Integer(const State&)> in;
};

enum class Flow : std::uint8_t { goes_on, breaks, continues };

struct Code {
  Program program;
  std::function<Flow(State&)> run;
};

/// Every value that it makes is a subscript of `x` and `y`, so that nothing fails and every loop ends.
class ControlMaker {
 public:
  explicit ControlMaker(int seed) : random_(seed) {}

  Code sequence(int depth) {
    Code first = item(depth);
    if (random_() % 3 == 0) return first;
    const Code second = item(depth);
    return {program(first.program, second.program), [=](State& state) {
              const Flow flow = first.run(state);
              return flow == Flow::goes_on ? second.run(state) : flow;
            }};
  }

 private:
  Value leaf() {
    switch (random_() % 3) {
      case 0: return {a_, [](const State& state) { return state.a; }};
      case 1: return {b_, [](const State& state) { return state.b; }};
      default: return {indices_.back(), [](const State& state) { return state.indices.back(); }};
    }
  }

  Value value() {
    const Value u = leaf(), v = leaf();
    return {mod(x_(mod(u.symbol, length)) + v.symbol, length),
            [=](const State& state) { return (state.x[u.in(state) % length] + v.in(state)) % length; }};
  }

  static Code plain(const Program& typed, const std::function<void(State&)>& change) {
    return {typed, [=](State& state) { return change(state), Flow::goes_on; }};
  }

  Code assignment() {
    const Value u = value(), v = value();
    switch (random_() % 5) {
      case 0: return plain(a_() = u.symbol, [=](State& state) { state.a = u.in(state); });
      case 1: return plain(x_(u.symbol) = v.symbol, [=](State& state) { state.x[u.in(state)] = v.in(state); });
      case 2: return plain(y_(u.symbol) += v.symbol, [=](State& state) { state.y[u.in(state)] += v.in(state); });
      case 3: return plain(side_by_side(x_() = y_, y_() = x_), [](State& state) { std::swap(state.x, state.y); });
      default:
        return plain(side_by_side(a_() = u.symbol, b_() = v.symbol),
                     [=](State& state) { std::tie(state.a, state.b) = std::pair(u.in(state), v.in(state)); });
    }
  }

  Code jump() {
    if (random_() % 2 == 0) return {ricci::break_(), [](State&) { return Flow::breaks; }};
    return {ricci::continue_(), [](State&) { return Flow::continues; }};
  }

  Code branch(int depth) {
    const Value u = value(), v = value();
    const Code first = indices_.size() > 1 && random_() % 2 == 0 ? jump() : sequence(depth);
    const auto typed = if_(u.symbol < 2, first.program);
    if (random_() % 2 == 0) return {typed, [=](State& state) { return u.in(state) < 2 ? first.run(state) : Flow{}; }};
    const Code second = item(depth), third = item(depth);
    return {typed.else_if(v.symbol > 2, second.program).else_(third.program), [=](State& state) {
              return (u.in(state) < 2 ? first : v.in(state) > 2 ? second : third).run(state);
            }};
  }

  /// A `while` counts its own steps, and computes its bound anew for each.
  Code loop(int depth, bool is_while) {
    const Symbol index("i" + std::to_string(++loops_));
    const Value stop = value();
    indices_.push_back(index);
    const Code body = sequence(depth);
    indices_.pop_back();
    return plain(is_while ? program(index() = -1, while_(index < stop.symbol, index() += 1, body.program))
                          : block(index.in(stop.symbol + 1), body.program),
                 [=](State& state) {
                   const Integer last = stop.in(state);
                   Flow flow = Flow::goes_on;
                   for (Integer step = 0; flow != Flow::breaks && step <= (is_while ? stop.in(state) : last); ++step) {
                     state.indices.push_back(step);
                     flow = body.run(state);
                     state.indices.pop_back();
                   }
                 });
  }

  Code item(int depth) {
    switch (depth == 0 ? 0 : random_() % 5) {
      case 0: return assignment();
      case 1: return loop(depth - 1, true);
      case 2: return loop(depth - 1, false);
      default: return branch(depth - 1);
    }
  }

  const Symbol a_{"a"}, b_{"b"}, x_{"x"}, y_{"y"};
  std::mt19937 random_;
  std::vector<Symbol> indices_ = {0};
  int loops_ = 0;
};

HOST_TEST(typed_random_control) {
  setenv("RICCI_CXX", "no-compiler", 1);
  const Symbol a("a"), b("b"), x("x"), y("y");
  for (int seed = 0; seed < 100; ++seed) {
    const Code code = ControlMaker(seed).sequence(3);
    State expected, got;
    code.run(expected);
    const Program typed = program(a() = got.a, b() = got.b, code.program, x(0) += 10 * a, y(0) += 10 * b);
    expected.x[0] += 10 * expected.a;
    expected.y[0] += 10 * expected.b;
    try {
      const Kernel kernel(typed);
      kernel({{"x", ricci::view(got.x)}, {"y", ricci::view(got.y)}});
      EXPECT(got.x == expected.x && got.y == expected.y);
    } catch (const std::exception& error) {
      throw std::logic_error(std::string(typed) + "\n" + error.what());
    }
  }
}

}  // namespace control
}  // namespace
