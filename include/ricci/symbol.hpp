#pragma once

// The expressions of the typed form. They record what is done to them, and statement.hpp makes programs of them.

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ricci/functions.hpp"
#include "ricci/view.hpp"

// Symbols live on the host. The mark only lets a `__host__ __device__` template take them without a warning.
#ifdef __CUDACC__
#define RICCI_CALLABLE __host__ __device__
#else
#define RICCI_CALLABLE
#endif

namespace ricci::typed {

struct Node;
struct Access;
class Indices;
class Program;
class Statement;

template <class T>
inline constexpr bool never = false;

/// A name, a number, or an expression of those. A variable of this type behaves as a number would: assigning to it
/// changes the variable alone. Assigning to `name(subscripts)` itself gives a `Statement`.
///
/// Results are const, so that a function with a `T&` parameter can take them. Its `T` is then `const Symbol`, which is
/// why a const variable can be assigned too, unless it declares a name.
class Symbol {
 public:
  /// An array, a host scalar or an index, as in the text. Throws unless `name` is an identifier, and not reserved.
  explicit Symbol(std::string_view name);

  /// Zero.
  RICCI_CALLABLE Symbol();
  /// A literal. It is weak, whatever its C++ type: it takes the type of the arrays beside it.
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  RICCI_CALLABLE Symbol(T number) : Symbol(Widened{}, static_cast<Wide<T>>(number)) {}
  template <class T>
  Symbol(const std::complex<T>& number) : Symbol(Widened{}, std::complex<double>(number)) {}

  RICCI_CALLABLE Symbol(const Symbol& other);
  RICCI_CALLABLE ~Symbol();

  /// An element of the array of this name. With no subscripts, the target for a single number.
  template <class... Subscripts>
  [[nodiscard]] const Symbol operator()(const Subscripts&... subscripts) const {
    static_assert((std::is_convertible_v<const Subscripts&, Symbol> && ...), "a subscript is a symbol or an integer");
    return element({Symbol(subscripts)...});
  }

  /// `x.shape[axis]`.
  [[nodiscard]] const Symbol extent(int axis) const;
  /// `a ?? otherwise`.
  [[nodiscard]] RICCI_CALLABLE const Symbol value_or(const Symbol& otherwise) const;
  /// `detach(a)`.
  [[nodiscard]] RICCI_CALLABLE const Symbol detach() const;
  /// `i in range(...)`.
  [[nodiscard]] Indices in(const Symbol& stop) const;
  [[nodiscard]] Indices in(const Symbol& start, const Symbol& stop) const;
  [[nodiscard]] Indices in(const Symbol& start, const Symbol& stop, const Symbol& step) const;

  // Statements that make the whole array of this name. They are members so as to hide no function of the user's.

  /// `H = zeros(n, m)`.
  template <class... Extents>
  [[nodiscard]] Program zeros(const Symbol& first, const Extents&... others) const;
  /// `H = zeros_like(x)`.
  [[nodiscard]] Program zeros_like(const Symbol& array) const;
  /// `w = [a, b, c]`. With extents, the items fill its rows in turn.
  [[nodiscard]] Program table(const std::vector<Symbol>& items, const std::vector<Count>& extents = {}) const;

#define RICCI_ASSIGNMENT(op)                                            \
  RICCI_CALLABLE Symbol& operator op(const Symbol& value)&;             \
  RICCI_CALLABLE const Symbol& operator op(const Symbol& value) const&; \
  [[nodiscard]] Statement operator op(const Symbol& value) const&&;
  RICCI_ASSIGNMENT(=)
  RICCI_ASSIGNMENT(+=)
  RICCI_ASSIGNMENT(-=)
  RICCI_ASSIGNMENT(*=)
  RICCI_ASSIGNMENT(/=)
  RICCI_ASSIGNMENT(|=)
  RICCI_ASSIGNMENT(&=)
#undef RICCI_ASSIGNMENT

  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  RICCI_CALLABLE explicit operator T() const {
    static_assert(never<T>, "a symbol has no value yet: branch with where(c, a, b), and convert with cast<T>(v)");
    return {};
  }

 private:
  friend struct Access;
  struct Widened {};
  template <class T>
  using Wide =
      std::conditional_t<std::is_same_v<T, bool>, bool,
                         std::conditional_t<std::is_floating_point_v<T>, double,
                                            std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>>;

  RICCI_CALLABLE Symbol(Widened, bool number);
  RICCI_CALLABLE Symbol(Widened, std::int64_t number);
  RICCI_CALLABLE Symbol(Widened, std::uint64_t number);
  RICCI_CALLABLE Symbol(Widened, double number);
  Symbol(Widened, std::complex<double> number);
  explicit Symbol(std::shared_ptr<const Node> node);
  [[nodiscard]] Symbol element(std::initializer_list<Symbol> subscripts) const;
  [[nodiscard]] Program zeros_of(std::initializer_list<Symbol> extents) const;

  mutable std::shared_ptr<const Node> node_;
  bool declares_ = false;  ///< this very object was made from a string
};

/// What a reduction, a statement or a block runs over: `j`, `k.in(0, n)`, or several of those in braces.
class Indices {
 public:
  Indices(const Symbol& index);
  Indices(std::initializer_list<Indices> several);

  /// The same ranges, from last to first.
  [[nodiscard]] Indices reversed() const;

 private:
  friend struct Access;
  struct Index {
    Symbol name;
    std::vector<Symbol> bounds;
    bool reversed = false;
  };
  std::vector<Index> list_;
};

// clang-format off
#define RICCI_TYPED_FUNCTIONS(X) \
  X(abs, 1, ) X(sign, 1, ) X(floor, 1, ) X(ceil, 1, ) X(trunc, 1, ) X(isnan, 1, ) X(isinf, 1, ) X(isfinite, 1, ) \
  X(real, 1, ) X(imag, 1, ) X(conj, 1, ) X(angle, 1, ) X(fmin, 2, ) X(fmax, 2, ) RICCI_FUNCTIONS(X)

#define RICCI_OF_1(name) [[nodiscard]] RICCI_CALLABLE const Symbol name(const Symbol& a);
#define RICCI_OF_2(name) [[nodiscard]] RICCI_CALLABLE const Symbol name(const Symbol& a, const Symbol& b);
#define RICCI_DECLARE(name, arity, ...) RICCI_OF_##arity(name)

// These mean what they mean in the text. So `/` always gives a float, and `~` of a bool is its negation.
RICCI_TYPED_FUNCTIONS(RICCI_DECLARE)
RICCI_OF_1(operator+) RICCI_OF_1(operator-) RICCI_OF_1(operator~) RICCI_OF_1(operator!)
RICCI_OF_2(operator+) RICCI_OF_2(operator-) RICCI_OF_2(operator*) RICCI_OF_2(operator/)
RICCI_OF_2(operator&) RICCI_OF_2(operator|) RICCI_OF_2(operator<<) RICCI_OF_2(operator>>)
RICCI_OF_2(operator==) RICCI_OF_2(operator!=) RICCI_OF_2(operator<) RICCI_OF_2(operator<=)
RICCI_OF_2(operator>) RICCI_OF_2(operator>=) RICCI_OF_2(operator&&) RICCI_OF_2(operator||)
RICCI_OF_2(min) RICCI_OF_2(max)

// The text's `**`, `//`, `%`, `xor`, `round` and `abs`.
RICCI_OF_2(pow) RICCI_OF_2(floor_div) RICCI_OF_2(mod) RICCI_OF_2(bit_xor) RICCI_OF_1(rint) RICCI_OF_1(fabs)
#undef RICCI_OF_1
#undef RICCI_OF_2
#undef RICCI_DECLARE

// `sum(j, body)` is `sum[j](body)`, and `sum(j, body, filter)` is `sum[j](body if filter)`.
#define RICCI_REDUCTION(name)                                                   \
  [[nodiscard]] const Symbol name(const Indices& indices, const Symbol& body);  \
  [[nodiscard]] const Symbol name(const Indices& indices, const Symbol& body, const Symbol& filter);
RICCI_REDUCTION(sum) RICCI_REDUCTION(prod) RICCI_REDUCTION(min_over) RICCI_REDUCTION(max_over) RICCI_REDUCTION(mean)
RICCI_REDUCTION(any) RICCI_REDUCTION(all) RICCI_REDUCTION(argmin) RICCI_REDUCTION(argmax) RICCI_REDUCTION(logsumexp)
RICCI_REDUCTION(variance) RICCI_REDUCTION(standard_deviation) RICCI_REDUCTION(first_of) RICCI_REDUCTION(last_of)
// With `ddof=1`.
RICCI_REDUCTION(sample_variance) RICCI_REDUCTION(sample_standard_deviation)
RICCI_REDUCTION(median)
#undef RICCI_REDUCTION

// `sort_at(j, item, filter, k)` is `sort[j](item if filter)[k]`, and `quantile(j, item, q)` is `quantile[j](item, q)`.
#define RICCI_READ(name)                                                                          \
  [[nodiscard]] const Symbol name(const Indices& indices, const Symbol& item, const Symbol& place); \
  [[nodiscard]] const Symbol name(const Indices& indices, const Symbol& item, const Symbol& filter, const Symbol& place);
RICCI_READ(sort_at) RICCI_READ(argsort_at) RICCI_READ(filter_at) RICCI_READ(quantile)
#undef RICCI_READ
[[nodiscard]] const Symbol bisect(const Indices& index, const Symbol& test);

// `random_uniform(seed, {i, j})` is `uniform(seed, i, j)`.
[[nodiscard]] const Symbol random_uniform(const Symbol& seed, std::initializer_list<Symbol> indices);
[[nodiscard]] const Symbol random_normal(const Symbol& seed, std::initializer_list<Symbol> indices);

/// Only the chosen branch counts: the other raises nothing.
[[nodiscard]] RICCI_CALLABLE const Symbol where(const Symbol& condition, const Symbol& a, const Symbol& b);
// clang-format on

[[nodiscard]] RICCI_CALLABLE const Symbol clip(const Symbol& value, const Symbol& low, const Symbol& high);
/// `clip`, under the name that `using std::clamp` looks for.
[[nodiscard]] RICCI_CALLABLE const Symbol clamp(const Symbol& value, const Symbol& low, const Symbol& high);

[[nodiscard]] RICCI_CALLABLE const Symbol cast(const Symbol& value, DType type);
template <class T, DType type = dtype_of<T>()>
[[nodiscard]] RICCI_CALLABLE const Symbol cast(const Symbol& value) {
  return cast(value, type);
}

// C++ and ricci read these differently, so they do not compile.

template <class T = void>
RICCI_CALLABLE const Symbol operator%(const Symbol& a, const Symbol& /*b*/) {
  static_assert(never<T>, "% takes a's sign in C++ and b's in ricci: write mod(a, b) for the latter");
  return a;
}
template <class T = void>
RICCI_CALLABLE const Symbol operator^(const Symbol& a, const Symbol& /*b*/) {
  static_assert(never<T>, "^ is a power to some and an exclusive or to others: write pow(a, b) or bit_xor(a, b)");
  return a;
}
template <class T = void>
RICCI_CALLABLE const Symbol round(const Symbol& a) {
  static_assert(never<T>, "round takes ties away from zero in C++ and to even in ricci: write rint(v) for the latter");
  return a;
}

}  // namespace ricci::typed

namespace ricci {
using typed::Symbol;
}

/// A symbol's type is not known yet, so it has no other limits. The primary template would give 0 for each.
template <>
struct std::numeric_limits<ricci::Symbol> {
  static constexpr bool is_specialized = false;
  RICCI_CALLABLE static ricci::Symbol infinity();
  RICCI_CALLABLE static ricci::Symbol quiet_NaN();
};

#undef RICCI_CALLABLE
