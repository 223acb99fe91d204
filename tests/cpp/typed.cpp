// The typed form: the text that it stands for, what it computes, and what it refuses.

#include <algorithm>
#include <cmath>

#include "harness.hpp"

namespace {

using ricci::Symbol;

const Symbol A("A"), a("a"), b("b"), c("c"), g("g"), s("s"), x("x"), y("y"), z("z"), i("i"), j("j"), k("k"), t("t");

void reads_as(std::string_view text, std::string_view expected) {
  if (text != expected) throw std::logic_error("expected " + std::string(expected) + "\nbut got  " + std::string(text));
  const Kernel parsed(text);
}

void value_reads_as(const Symbol& value, const std::string& expected) { reads_as(s() = value, "s = " + expected); }

bool near(const Floats& got, const Floats& expected) {
  return std::ranges::equal(got, expected, [](float u, float v) { return std::abs(u - v) <= 1e-5F * std::abs(v); });
}

template <class T>
T h(T& d) {
  return d + 5;
}

template <class T>
T newton_root(T& d, int steps) {
  T root = d;  // NOLINT(performance-unnecessary-copy-initialization): T may be const Symbol
  for (int step = 0; step < steps; ++step) {
    root += d / root;
    root /= T(2);
  }
  return root;
}

TEST(typed_five_jobs) {
  const Array u = on(device, Floats{0, 1, 2, 3});
  EXPECT(floats(Kernel(c(k) = a(k) * b(k))({{"a", u}, {"b", u}})) == Floats{0, 1, 4, 9});
  EXPECT(floats(Kernel(y(i) *= x(i))({{"x", u}, {"y", on(device, Floats{5, 5, 5, 5})}})) == Floats{0, 5, 10, 15});

  const Kernel layer(z(i) = h(sum(j, A(i, j) * x(j))));
  const ricci::View matrix = ricci::view(u.data<float>(), {2, 2}, device);
  EXPECT(floats(layer({{"A", matrix}, {"x", on(device, Floats{1, 10})}})) == Floats{15, 37});

  const Kernel bins(c(a(i)) += b(i), {.deterministic = true});
  EXPECT(floats(bins({{"c", on(device, Floats(3))}, {"a", on<int>(device, {2, 0, 2, 0})}, {"b", u}})) ==
         Floats{4, 0, 2});
  EXPECT(floats(Kernel(y(t) = x(t) + g * y(t - 1).value_or(0))({{"x", u}, {"g", 0.5}})) == Floats{0, 1, 2.5, 4.25});
}

HOST_TEST(typed_statements) {
  reads_as(z(i) = h(sum(j, A(i, j) * x(j))), "z[i] = sum[j](A[i,j] * x[j]) + 5");
  reads_as(z(i) = y(i), "z[i] = y[i]");
  reads_as((y(i) -= y(i - 1)).in_order(), "y[i] -= y[i - 1] in order");
  reads_as(program(y(i) /= 2, a(i) |= 1, b(i) &= x(-1)), "y[i] /= 2\na[i] |= 1\nb[i] &= x[-1]");
  reads_as((A(i, j) = 0).over({i.in(g), j.in(1, x.extent(0), 2).reversed()}).when(j < i).when(a(i) || b(j)),
           "A[i,j] = 0 for i in range(g), j in reversed(range(1, x.shape[0], 2)) if j < i and (a[i] or b[j])");
  reads_as(y(i) = sum(k.in(a(i), a(i + 1)), x(k), x(k) > 0),
           "y[i] = sum[k in range(a[i], a[i + 1])](x[k] if x[k] > 0)");
  value_reads_as(prod({i, j}, A(i, j)) + min_over(i, max_over(j, A(i, j))),
                 "prod[i, j](A[i,j]) + min[i](max[j](A[i,j]))");
  value_reads_as(mean(i, any(j, all(k, a))) + argmin(i, argmax(j, logsumexp(k, a))),
                 "mean[i](any[j](all[k](a))) + argmin[i](argmax[j](logsumexp[k](a)))");
  value_reads_as(variance(i, standard_deviation(j, a)) + first_of(i, last_of(j, a)),
                 "var[i](std[j](a)) + first[i](last[j](a))");
  value_reads_as(sample_variance(i, sample_standard_deviation(j, a), i > 0),
                 "var[i](std[j](a, ddof=1) if i > 0, ddof=1)");
  value_reads_as(sort_at(j, x(j), -1) + argsort_at(j.in(g), x(j), j > 0, k) + filter_at(j, j, x(j) > 0, k + 1),
                 "sort[j](x[j])[-1] + argsort[j in range(g)](x[j] if j > 0)[k] + filter[j](j if x[j] > 0)[k + 1]");
  value_reads_as(median(j, x(j)) + quantile(j, x(j), j > 0, g / 2) + bisect(j, x(j) < g),
                 "median[j](x[j]) + quantile[j](x[j] if j > 0, g / 2) + bisect[j](x[j] < g)");
  value_reads_as(random_uniform(g, {i}) + random_normal(g, {i, j + 1}), "uniform(g, i) + normal(g, i, j + 1)");

  const auto fibonacci = program(a() = 0, b() = 1, block(t.in(g), y(t) = cast<float>(a), c() = a + b, a() = b, b() = c),
                                 s() = sum(i, y(i)));
  const std::vector<Array> results = Kernel(fibonacci.returning(y, s)).run({{"g", 6}});
  EXPECT(floats(results.at(0)) == Floats{0, 1, 1, 2, 3, 5} && floats(results.at(1)) == Floats{12});
}

HOST_TEST(typed_control_reads_as_text) {
  reads_as(block(i.in(g), block(j.in(i), s() += 1), s() *= 2),
           "for i in range(g):\n  for j in range(i):\n    s += 1\n  s *= 2");
  reads_as(while_(true, s() += 1, if_(s < 3, ricci::continue_()), ricci::break_()),
           "while True:\n  s += 1\n  if s < 3:\n    continue\n  break");
  const auto outer = if_(a, if_(b, s() = 1));
  reads_as(outer.else_if(c, s() = 2, z() = 3).else_(s() = 4),
           "if a:\n  if b:\n    s = 1\nelif c:\n  s = 2\n  z = 3\nelse:\n  s = 4");
  reads_as(outer, "if a:\n  if b:\n    s = 1");
  reads_as(side_by_side(a(i) = b(i), b(i) = c(i), c(i) = a(i)).over(i.in(g)).when(x(i) > 0),
           "a[i], b[i], c[i] = b[i], c[i], a[i] for i in range(g) if x[i] > 0");
  reads_as(program(A.zeros(g, 3), y.zeros_like(x), a.table({0.5, -g}), b.table({1, 2, 3, 4, 5, 6}, {3, 1, 2})),
           "A = zeros(g, 3)\ny = zeros_like(x)\na = [0.5, -g]\nb = [[[1, 2]], [[3, 4]], [[5, 6]]]");

  const Symbol loop("while"), other("elif"), jump("break");
  reads_as(program(loop() = 1, if_(loop, jump() = 2), other(i) = x(i)),
           "while = 1\nif while:\n  break = 2\nelif[i] = x[i]");
}

TEST(typed_while_and_branches_match_plain_loops) {
  const std::vector<int> starts = {1, 6, 7, 27, 0, 97};
  Floats expected;
  for (int value : starts) {
    int steps = 0;
    while (value != 1) {
      if (value == 0 || steps == 115) {
        steps = -1;
        break;
      }
      value = value % 2 == 0 ? value / 2 : 3 * value + 1;
      ++steps;
    }
    expected.push_back(static_cast<float>(steps));
  }
  const auto step = if_(c == 0 || s == 115, s() = -1, ricci::break_())
                        .else_if(mod(c, 2) == 0, c() = floor_div(c, 2))
                        .else_(c() = 3 * c + 1);
  const Kernel collatz(block(i.in(a.extent(0)), c() = a(i), s() = 0, while_(c != 1, step, s() += 1),  //
                             y(i) = cast<float>(s)));
  EXPECT(floats(collatz({{"a", on(device, starts)}})) == expected);
}

TEST(typed_dependent_bounds_match_plain_loops) {
  const std::vector<int> starts = {0, 2, 2, 5}, columns = {1, 2, 0, 1, 2};
  const Floats values = {1, -2, 3, 4, 5};
  Floats expected(values.size());
  for (int row = 0; row < 3; ++row) {
    for (int item = starts[row]; item < starts[row + 1]; ++item) {
      if (values[item] < 0) continue;
      expected[columns[item]] += values[item] * static_cast<float>(row + 1);
    }
  }
  const auto rows = i.in(a.extent(0) - 1), items = k.in(a(i), a(i + 1));
  const auto add = y(c(k)) += x(k) * cast<float>(i + 1);
  const ricci::typed::Program blocks = block(rows, block(items, if_(x(k) < 0, ricci::continue_()), add));
  for (const auto& loops : std::vector{blocks, program(add.over({rows, items}).when(x(k) >= 0))}) {
    const Kernel kernel(program(y.zeros_like(x), loops));
    EXPECT(floats(kernel({{"a", on(device, starts)}, {"c", on(device, columns)}, {"x", on(device, values)}})) ==
           expected);
  }
}

TEST(typed_swaps_and_tables_match_plain_loops) {
  const Floats weights = {0.25, 0.5, 0.25}, start = {0, 0, 64, 0, 0, 128};
  Floats now = start, next(now.size());
  while (std::ranges::max(now) > 20) {
    for (std::size_t at = 1; at + 1 < now.size(); ++at)
      next[at] = weights[0] * now[at - 1] + weights[1] * now[at] + weights[2] * now[at + 1];
    next.front() = next.back() = 0;
    std::swap(now, next);
  }
  const auto smooth = (y(i) = sum(k, c(k) * x(i + k - 1))).over(i.in(1, x.extent(0) - 1));
  const auto steps = while_(max_over(i, x(i)) > 20, smooth, y(0) = 0, y(-1) = 0, side_by_side(x() = y, y() = x));
  const Array state = on(device, start);
  Kernel(program(c.table({weights.begin(), weights.end()}), y.zeros_like(x), steps).returning(x))({{"x", state}});
  EXPECT(floats(state) == now);

  const auto fibonacci = program(A.zeros(2, g), side_by_side(a() = 0, b() = 1),
                                 block(t.in(g), A(1, t) = cast<float>(a), side_by_side(a() = b, b() = a + b)));
  EXPECT(floats(Kernel(fibonacci.returning(A))({{"g", 5}})) == Floats{0, 0, 0, 0, 0, 0, 1, 1, 2, 3});
}

HOST_TEST(typed_reuse_in_conditions_and_tables) {
  const Symbol root = newton_root(s, 30);
  const auto count = program(s() = cast<float>(Symbol(1)), while_(root < 2.5, s() += 1), y.table({root * root, -root}));
  EXPECT(near(floats(Kernel(count)(std::span<const ricci::Argument>())), {7, -std::sqrt(7.0F)}));
}

HOST_TEST(typed_precedence) {
  value_reads_as(a - (b - c) - a / (b * c), "a - (b - c) - a / (b * c)");
  value_reads_as(a + (b + c), "a + (b + c)");
  value_reads_as(-(a + b) * -c, "-(a + b) * -c");
  value_reads_as(pow(-a, b) + -pow(a, b) + pow(-2, pow(a, -1)), "(-a) ** b + -a ** b + (-2) ** (a ** (-1))");
  value_reads_as(a & (b == c), "a & (b == c)");
  value_reads_as(((a | b) & ~c) << (a + 1), "((a | b) & ~c) << a + 1");
  value_reads_as((!a) == b, "(not a) == b");
  value_reads_as((a < b) != (b >= c), "(a < b) != (b >= c)");
  value_reads_as(!(a && b) || (+a <= (b >> 1)), "not (a and b) or a <= b >> 1");
  value_reads_as(floor_div(a, mod(b, c)) + bit_xor(a, rint(fabs(b))), "a // (b % c) + xor(a, round(abs(b)))");
  value_reads_as((x(i) + 1).value_or(pow(a, 2)) * 2, "((x[i] + 1) ?? (a ** 2)) * 2");
  value_reads_as((x(i) + 1).detach() * x(i), "detach(x[i] + 1) * x[i]");
  value_reads_as(x(i).value_or(y(i).value_or(-1)), "x[i] ?? (y[i] ?? -1)");
  value_reads_as(where(a, cast<bool>(b), cast(c, ricci::DType::bfloat16)), "where(a, bool(b), bfloat16(c))");
}

HOST_TEST(typed_literals_are_exact) {
  using Limits = std::numeric_limits<double>;
  value_reads_as(2.0, "2.0");
  value_reads_as(true, "True");
  value_reads_as(std::uint8_t{200}, "200");
  value_reads_as(std::numeric_limits<std::uint64_t>::max(), "18446744073709551615");
  value_reads_as(-std::numeric_limits<Symbol>::infinity() + std::numeric_limits<Symbol>::quiet_NaN(), "-inf + nan");
  const auto computed = [](auto value) {
    return *Kernel(s() = value)(std::span<const ricci::Argument>()).template data<decltype(value)>();
  };
  EXPECT(computed(std::numeric_limits<std::int64_t>::min()) == std::numeric_limits<std::int64_t>::min());
  for (const double value : {0.1, double{0.1F}, 1e22, Limits::max(), Limits::denorm_min()})
    EXPECT(computed(value) == value);
  EXPECT(std::signbit(computed(-0.0)));
  const std::complex<double> corner = computed(std::complex<double>(-0.0, 2));
  EXPECT(std::signbit(corner.real()) && corner == std::complex<double>(0, 2));
  value_reads_as(std::complex<float>(1, -2), "conj(1.0 + 2.0j)");
}

HOST_TEST(typed_functions_all_exist) {
  Symbol total;
#define CALL_1(name) total += name(x(i));
#define CALL_2(name) total += name(x(i), 2);
#define CALL(name, arity, ...) CALL_##arity(name)
  RICCI_TYPED_FUNCTIONS(CALL)
  EXPECT(Kernel(y(i) = total).explain({{"x", on(device, Floats{1})}}).find("form: map") != std::string::npos);
}

HOST_TEST(typed_generic_code_matches_its_floats) {
  const auto f = [](auto d) {
    using T = decltype(d);
    using std::clamp, std::exp, std::max, std::pow;
    T term = 1, series = 0;
    for (int n = 1; n < 12; ++n) series += term, term *= d / T(n);
    d += 1;
    return series - exp(-d) + max(d, T(1.5)) * clamp(d, T(0), T(2)) + pow(d, T(3));
  };
  const Array input = on(device, Floats{-0.5, 0.25, 2});
  EXPECT(near(floats(Kernel(y(i) = f(x(i)))({{"x", input}})), {f(-0.5F), f(0.25F), f(2.0F)}));
  EXPECT(floats(input) == Floats{-0.5, 0.25, 2});

  Symbol copy = x(i);
  const Symbol before = copy;
  copy *= 2;
  reads_as(
      y(i) = [](auto& d) { return d += 1; }(x(i)), "y[i] = x[i] + 1");
  reads_as(y(i) = copy + before, "y[i] = x[i] * 2 + x[i]");
}

HOST_TEST(typed_reuse_stays_linear) {
  const Array squares = on(device, Floats{4, 9, 16});
  const auto roots = y(i) = newton_root(x(i), 100);
  EXPECT(std::string_view(roots).size() < 10'000);
  EXPECT(near(floats(Kernel(roots)({{"x", squares}})), {2, 3, 4}));

  const auto rotate = [](auto u) {
    auto v = u / 2;
    for (int step = 0; step < 40; ++step) {
      const auto next = 0.8F * u - 0.6F * v;
      v = 0.6F * u + 0.8F * v;
      u = next;
    }
    return u;
  };
  EXPECT(near(floats(Kernel(y(i) = rotate(x(i)))({{"x", squares}})), {rotate(4.0F), rotate(9.0F), rotate(16.0F)}));

  // Inside a reduction, around one, and on an array that is assigned twice.
  const auto nested = program(z(i) = x(i), z(i) *= z(i), s() = newton_root(sum(j, newton_root(z(j), 30)) - 4, 30));
  EXPECT(near(floats(Kernel(nested)({{"x", squares}})), {5}));

  Symbol rereads = 1;
  for (int step = 0; step < 100; ++step) rereads = (rereads + x(i) / rereads) / 2;
  EXPECT(std::string_view(y(i) = rereads).size() < 10'000);

  Symbol chain = x(i);
  for (int step = 0; step < 1500; ++step) chain += 1;
  EXPECT(std::string_view(y(i) = chain).size() == 11 + 4 * 1500);
}

HOST_TEST(typed_reuse_keeps_the_meaning) {
  const Array squares = on(device, Floats{4, 9, 16});
  const auto run = [&](const Symbol& value) { return floats(Kernel(y(i) = value)({{"x", squares}})); };
  const Symbol earlier = newton_root(x(i - 1), 30);
  EXPECT(near(run(where(i > 0, earlier * earlier, 0) + x(i)), {4, 13, 25}));
  EXPECT(near(run(earlier.value_or(1) + x(i)), {5, 11, 19}));

  // One node, in which i is two different indices.
  const Symbol root = newton_root(x(i), 30);
  EXPECT(near(run(root + root * sum(i, root)), {20, 30, 40}));

  // Each branch reads x, so it can be shared; but a read in a branch is checked, and does not narrow the range.
  const auto masked = [](Symbol value) {
    for (int step = 0; step < 30; ++step) value = where(i > step, value + 1, value);
    return value;
  };
  EXPECT(run(masked(x(i))) == Floats{4, 10, 18});
  EXPECT(throws(ErrorKind::index, "out of bounds", [&] { run(masked(x(i + 1)) + x(i)); }));

  // One node, which is widened in a subscript and wraps beside it.
  Symbol twice = cast<std::uint8_t>(x(i) * 8);
  for (int step = 0; step < 30; ++step) twice = max(twice, twice + 0);
  twice += twice;
  EXPECT(run(x(floor_div(twice, 128)) + twice) == Floats{4 + 64, 9 + 144, 16 + 0});

  EXPECT(throws(ErrorKind::value, "once for every j", [&] {
    Kernel(y(i) += newton_root(x(j), 30) + x(i))({{"x", squares}, {"y", on(device, Floats(3))}});
  }));
}

HOST_TEST(typed_refusals) {
  const auto refuses = [](std::string_view text, const std::function<void()>& make) {
    return throws(ErrorKind::value, text, make);
  };
  for (const char* const name : {"", "2x", "x y", "x]; y[0", "x#", "x\n", "\xff"})
    EXPECT(refuses("is not a name", [&] { Symbol{name}; }));
  for (const char* const name : {"if", "inf", "pi", "True", "_v1"}) EXPECT(refuses("reserved", [&] { Symbol{name}; }));
  reads_as(Symbol("sum")(i) = Symbol("γ") * Symbol("exp")(i), "sum[i] = γ * exp[i]");

  EXPECT(refuses("write s() = ", [] { s = sum(i, x(i)); }));
  const Symbol less = a < b;
  EXPECT(refuses("a < b && b < c", [&] { return less < c; }));
  EXPECT(refuses("do not chain", [&] { return c == less; }));
  EXPECT(refuses("max_over(j", [] { return max(j, A(i, j)); }));
  value_reads_as(max(g, g * x(i)) + min(x(i), i), "max(g, g * x[i]) + min(x[i], i)");
  EXPECT(refuses("x[i] + 1 cannot be assigned", [] { return x(i) + 1 = 2; }));
  EXPECT(refuses("an array must be a name, not x[i]", [] { return x(i)(j); }));
  EXPECT(refuses("an index must be a name", [] { return sum(x(j), j); }));
  EXPECT(refuses("a result must be a name", [] { return (y(i) = x(i)).returning(y(i)); }));
  EXPECT(refuses("returning once", [] { return program((s() = 1).returning(s), a() = 2); }));
  EXPECT(refuses("break is not in a loop", [] { Kernel(program(s() = 1, if_(g > 0, ricci::break_()))); }));
  EXPECT(refuses("a() = a + b", [] { return side_by_side(a() = b, b() += a); }));
  EXPECT(refuses("on the whole", [] { return side_by_side((a(i) = 0).when(i > 0), b(i) = 1); }));
  EXPECT(refuses("an array must be a name, not y[i]", [] { return y(i).zeros(3); }));
  EXPECT(refuses("an array must be a name, not x[i]", [] { return y.zeros_like(x(i)); }));
  EXPECT(refuses("no items", [] { return y.table({}); }));
  EXPECT(refuses("3 items cannot have the extents {2, 2}", [] { return y.table({1, 2, 3}, {2, 2}); }));
  EXPECT(refuses("cannot have the extents", [] { return y.table({1, 2}, {-1, -2}); }));
  EXPECT(refuses("one index", [] { return block({t.in(2), k.in(2)}, s() = 1); }));
  EXPECT(refuses("i needs a range", [] { Kernel((y(i) = 0).over(i)); }));
  EXPECT(refuses("imaginary", [] { Symbol{std::complex<double>(0, INFINITY)}; }));
  EXPECT(refuses("T(1.0)", [] { return pow(Symbol(10), 30); }));
  EXPECT(refuses("T(1.0)", [] {
    Symbol factorial = 1;
    for (int n = 1; n < 25; ++n) factorial *= n;
  }));
  EXPECT(refuses("deeper than the limit", [] {
    for (Symbol total;;) total += x(i);
  }));
  EXPECT(refuses("limit of 200 steps", [] { return y(i) = newton_root(x(i), 500); }));
  EXPECT(refuses("once it is written out", [] {
    Symbol value = x(i);
    for (int step = 0; step < 40; ++step) value = sum(j, value) + sum(k, value);
    return y(i) = value;
  }));
  EXPECT(throws(ErrorKind::type, "y[i] = x[i] + z[i]\n                ^", [&] {
    Kernel(y(i) = x(i) + z(i))({{"x", on(device, Floats{1})}});
  }));
}

}  // namespace
