#pragma once

#include <functional>
#include <memory>

#include "classify/recurrence.hpp"

namespace ricci {

/// A family of functions that holds a recurrence's step, and is closed under composition. A member is known by its
/// *summary*: what it makes of a few vectors, the *probes*. A vector stands for a state. All are expressions, to which
/// each function here adds.
class Monoid {
 public:
  using Vector = std::vector<ExprId>;
  /// Value `k` of what has become of a probe.
  using Summary = std::function<ExprId(ExprId probe, std::size_t k)>;

  Monoid() = default;
  Monoid(const Monoid&) = delete;
  Monoid& operator=(const Monoid&) = delete;
  virtual ~Monoid() = default;

  virtual Vector basis(ExprId probe) = 0;
  virtual Vector lift(const Vector& state) = 0;
  virtual Vector finish(const Vector& vector) = 0;
  /// One steady step.
  virtual Vector advance(const Vector& vector) = 0;
  /// Many, where they have a closed form.
  virtual std::optional<Vector> leap(const Vector& /*vector*/, ExprId /*steps*/) { return std::nullopt; }
  virtual Vector apply(const Summary& summary, const Vector& vector) = 0;
  /// With `warms_up`, a stretch's probe: what this makes of a vector that has taken the steps before that stretch.
  virtual Vector probe_from(const Vector& warmed) { return warmed; }

  /// With `may_amplify`, whether a steady step can enlarge an error in the state that it reads.
  virtual std::optional<ExprId> amplifies() { return std::nullopt; }

  std::string description;  ///< for `explain`
  std::int64_t probes = 0;
  bool is_native = false;      ///< it is an `Algebra`, for which the `scan` skeleton has a header that is faster
  bool is_exact = false;       ///< where a summary is right, it has the loop's own bits
  bool never_forgets = false;  ///< a guess of the state stays wrong
  bool warms_up = false;
  /// A state that is only near the loop's can then leave the range that the loop keeps to, as through a pole.
  bool may_amplify = false;

 protected:
  /// The first `count` values, in another type.
  static Vector converted(Exprs& exprs, const Vector& values, std::size_t count, DType type) {
    Vector made;
    for (std::size_t k = 0; k < count; ++k) made.push_back(exprs.convert(values[k], type));
    return made;
  }
};

struct MonoidOptions {
  std::int64_t most_probes = 0;
  bool regroups = false;
  bool may_amplify = false;  ///< the caller watches for that
  bool may_warm_up = false;  ///< in place of more probes
};

/// Null if the step is in none. What it finds may be wrong for some data, such as a start that no step would give, or
/// an overflow; whoever uses a summary must check.
[[nodiscard]] std::unique_ptr<Monoid> find_monoid(Program& program, Sizes& sizes, const Recurrence& recurrence,
                                                  const MonoidOptions& options);

// It tries these in order.

/// Linear, associative and clamped steps.
[[nodiscard]] std::unique_ptr<Monoid> find_native(Program& program, const Recurrence& recurrence);
/// A state with few values. Each is a probe, and a summary is a table of next states.
[[nodiscard]] std::unique_ptr<Monoid> find_table(Program& program, Sizes& sizes, const Recurrence& recurrence,
                                                 std::int64_t most_states);
/// Ratios of linear functions with one denominator. A summary is a matrix on homogeneous coordinates.
[[nodiscard]] std::unique_ptr<Monoid> find_projective(Program& program, const Recurrence& recurrence);
/// Steps that are linear over max-plus, min-plus, log-sum-exp or max-times. A summary is a matrix. The product
/// of many soon has rank one (Maleki, Musuvathi and Mytkowicz, 2014), so one probe that has warmed up can stand for
/// more.
[[nodiscard]] std::unique_ptr<Monoid> find_semiring(Program& program, const Recurrence& recurrence,
                                                    const MonoidOptions& options);

}  // namespace ricci
