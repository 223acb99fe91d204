#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "check/flat.hpp"
#include "check/inline_calls.hpp"

namespace ricci {

enum class TermId : std::uint32_t {};

/// What stands between an access and the top of its statement.
enum class Guarding : std::uint8_t { none, branch, fallback };

namespace term {

/// Operands: the subscripts.
struct Element {
  ArrayId array;
  Guarding guarding;
  bool is_target = false;
  std::uint32_t from_end = 0;  ///< a bit for each axis whose subscript was a negative literal
  bool is_in_reduction = false;
};
/// A name that is assigned once, from host scalars and extents.
struct Alias {
  TermId value;
};
struct Cast {
  std::optional<DType> to{};      ///< with neither this nor the next, its operand's own
  std::optional<ArrayId> like{};  ///< the array whose type it is to
  bool is_weak = false;           ///< it gives one of Python's own numbers
};
/// Its operand as a condition.
struct Truth {};
/// `a ?? b`.
struct Fallback {};
/// Operands: the body, and the filter if there is one.
struct Reduction {
  Reducer reducer;
  std::vector<IndexId> indices;
  Guarding guarding;
  std::optional<TermId> argument{};  ///< `ddof`, a quantile or a position
  bool from_end = false;             ///< that position is a negative literal
};
/// Operands: the seed, and up to three indices.
struct Draw {
  bool is_normal;
};
/// Operands: a function's arguments, then its body, in which they are shared.
struct Expansion {};
/// One use of a function's argument, which is its operand. That has been computed before the function's body, and so
/// not in the 64 bits of a subscript or a total there.
struct Parameter {};

struct CppCall {
  std::string name;
};
/// Of a function that has a body.
struct BodyCall {
  std::vector<ArrayId> parameters;
  ArrayId result;
};
/// Of a range. Operands: its start, stop and step.
struct StepCount {};

}  // namespace term

/// An expression whose names are resolved and whose functions are expanded, but which has no types yet.
struct Term {
  std::variant<Literal, HostScalar, Extent, IndexValue, term::Element, term::Alias, Apply, term::Cast, term::Truth,
               Select, term::Fallback, term::Reduction, term::Expansion, term::Parameter, term::CppCall, term::BodyCall,
               term::StepCount, term::Draw, Require>
      node;
  std::vector<TermId> operands;
  Span span;
  std::vector<IndexId> free;  ///< without the index of a block
  bool data = false;          ///< it reads an array, calls C++, reduces, draws a random number or states a requirement

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&node);
  }
  [[nodiscard]] bool is(Op op) const { return as<Apply>() != nullptr && as<Apply>()->op == op; }
  [[nodiscard]] bool on_host() const { return !data && free.empty(); }
};

struct WrittenRange {
  TermId start;
  TermId stop;
  TermId step;
  bool reversed = false;
  bool is_axis = false;  ///< it counts from 0, whatever the origin
};

struct ResolvedStatement {
  const FlatAssignment* written = nullptr;
  std::optional<std::size_t> outermost_loop;  ///< of the blocks around it
  ArrayId array{};
  TermId target{};  ///< an `Element`
  TermId value{};   ///< for an update, the whole new value
  std::optional<TermId> filter;
  std::vector<IndexId> loops;
  std::vector<IndexId> reduced;
  std::vector<TermId> elements;  ///< all that it reads, and its target
  std::vector<TermId> sequences;
  bool is_alias = false;
};

/// Operands come before their users.
struct Resolved {
  Table<TermId, Term> terms;
  Table<IndexId, std::optional<WrittenRange>> ranges;
  std::vector<ResolvedStatement> statements;
  std::vector<std::optional<BlockHeader>> blocks;  ///< none for those with no statement
  std::vector<BodyCall> calls;

  const Term& operator[](TermId id) const { return terms[id]; }
  /// The term, or if it is a parameter or is detached, what it stands for.
  [[nodiscard]] const Term& behind(TermId id) const {
    return terms[id].as<term::Parameter>() || terms[id].is(Op::detach) ? behind(terms[id].operands[0]) : terms[id];
  }
  TermId add(decltype(Term::node) node, std::vector<TermId> operands, Span span, const Program& program);
};

/// Gives `program`, which so far has only its arguments, its arrays, indices and results.
[[nodiscard]] Resolved resolve(const Flat& syntax, std::string_view cpp, Program& program);

/// Applies Einstein's rule to the indices of a statement that are not on its left, or refuses them.
void settle_indices(const syntax::Syntax& syntax, const Program& program, Resolved& resolved,
                    ResolvedStatement& statement);

/// Refuses a name that should have been an argument.
[[noreturn]] void refuse_missing(const syntax::Syntax& syntax, const Program& program, const std::string& name,
                                 Span span, const std::string& alternative = {});

}  // namespace ricci
