#pragma once

#include <map>

#include "ir/program.hpp"
#include "syntax/syntax.hpp"

namespace ricci {

struct FlatAssignment : syntax::Assignment {
  enum class Role : std::uint8_t {
    plain,
    flag,   ///< takes the truth of its value
    bound,  ///< of a block's range, and no statement at all if the host knows it
    whole,  ///< its loops are the shape of its target
    typed,  ///< the same, and its value has the target's type, whatever else is assigned to that
    swap,   ///< a copy between arrays of one type
  };
  Role role = Role::plain;
  std::optional<std::size_t> block{};
};

struct FlatBlock {
  std::optional<syntax::Binder> binder{};
  std::string flag{};  ///< the name of its condition, if it has one
  bool truth = true;
  bool is_branch = false;
  bool is_function = false;  ///< the body of one call, which does not run where it stands: see inline_calls.hpp
  std::optional<std::size_t> parent{};
  Span span{};

  [[nodiscard]] bool is_loop() const { return !is_branch && !is_function; }
};

/// A call of a function that has a body. Its names are its own.
struct FlatCall {
  std::size_t block = 0;
  std::vector<std::string> parameters;
  std::string result;
};

/// A program in which each statement has one target, and flags do what jumps did. The names that it adds hold a space.
struct Flat : syntax::Syntax {
  std::vector<FlatAssignment> assignments{};
  std::vector<FlatBlock> blocks{};
  std::map<syntax::NodeId, FlatCall> calls{};

  /// Outermost first.
  [[nodiscard]] std::vector<std::size_t> blocks_around(const FlatAssignment& assignment) const {
    std::vector<std::size_t> around;
    for (auto block = assignment.block; block; block = blocks[*block].parent) around.insert(around.begin(), *block);
    return around;
  }
};

/// Built-in functions that only those statements call.
inline constexpr std::string_view cast_like = "cast like";      ///< an array's name, and a value
inline constexpr std::string_view count_steps = "count steps";  ///< a start, a stop and a step

[[nodiscard]] Flat flatten(const syntax::Syntax& syntax, const std::vector<ArgumentType>& arguments,
                           std::string_view cpp);

}  // namespace ricci
