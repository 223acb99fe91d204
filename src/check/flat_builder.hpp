#pragma once

#include <set>

#include "check/callees.hpp"
#include "check/flat.hpp"

namespace ricci {

/// Adds nodes, statements and blocks to a flat program, and knows what its names are so far.
class FlatBuilder {
 public:
  using NodeId = syntax::NodeId;
  using Renames = std::map<std::string, std::string>;

  FlatBuilder(const syntax::Syntax& syntax, const std::vector<ArgumentType>& arguments, std::string_view cpp);

  [[nodiscard]] std::string new_name(std::string_view stem) { return concat(stem, " ", ++names_); }
  NodeId add(decltype(syntax::Node::kind) kind, std::vector<NodeId> operands, Span span);
  NodeId name(const std::string& text, Span span) { return add(syntax::Reference{text}, {}, span); }
  NodeId number(const Scalar& value, Span span) { return add(syntax::Number{value}, {}, span); }
  NodeId extent(const std::string& array, std::size_t axis, Span span);
  /// A copy with nodes of its own.
  NodeId renamed(NodeId id, Renames renames);
  syntax::Binder renamed(syntax::Binder binder, const Renames& renames);

  /// Whether `test` holds for the node or one under it. It also gets the indices that reductions bind there.
  bool any_under(NodeId id, const std::function<bool(NodeId, const std::vector<std::string>&)>& test) const;
  /// None for a name that is no array yet.
  [[nodiscard]] std::optional<std::size_t> rank_of(const std::string& name) const;
  /// Whether an argument or a target outside functions has this name.
  [[nodiscard]] bool is_taken(const std::string& name) const {
    return ranks_.contains(name) || on_host_.contains(name) || assignment_counts_.contains(name);
  }
  /// Whether it has a name that can only be an index of its own statement.
  [[nodiscard]] bool has_index(NodeId id) const;
  /// Whether it plainly has only host scalars and extents.
  [[nodiscard]] bool is_on_host(NodeId id) const;
  [[nodiscard]] const syntax::Function* function_named(const std::string& name) const;
  /// Whether the user has defined a function of this name, in any way.
  [[nodiscard]] bool is_defined(const std::string& name) const;

  /// Appends it to the innermost open block.
  void emit(FlatAssignment assignment);
  std::size_t open(FlatBlock block);
  void close() { block_ = flat.blocks[block_.value()].parent; }

  Flat flat;
  /// Sees each statement before it is appended.
  std::function<void(const FlatAssignment&)> prepare;

 private:
  CppNames cpp_;
  std::map<std::string, const syntax::Function*> functions_;
  std::map<std::string, std::size_t> ranks_;
  std::set<std::string> on_host_;
  std::map<std::string, int> assignment_counts_;
  std::optional<std::size_t> block_;
  std::size_t names_ = 0;
};

/// Emits the statements that an assignment stands for: several if it has several targets or whole arrays.
void emit_assignment(FlatBuilder& builder, const syntax::Assignment& assignment);
/// It has a value for each target, or a shape.
void emit_unpacking(FlatBuilder& builder, syntax::Unpacking unpacking);

}  // namespace ricci
