#pragma once

#include <map>

#include "check/callees.hpp"
#include "check/terms.hpp"

namespace ricci {

/// Turns the expressions of one statement after another into terms.
class TermResolver {
 public:
  /// The program has all its arrays already.
  TermResolver(const Flat& syntax, std::string_view cpp, Program& program, Resolved& resolved);

  /// Forgets the last statement's indices. What is resolved from here on belongs to `statement`.
  void begin(ResolvedStatement& statement);
  /// From here on, the array has been assigned; with `alias`, it stands for that value.
  void assigned(ArrayId array, std::optional<TermId> alias = std::nullopt);
  /// Puts an index in scope for the statement.
  IndexId bind(const syntax::Binder& binder);
  /// Returns its index, which is in scope until `leave_block`.
  IndexId enter_block(const FlatBlock& block);
  void leave_block() { blocks_.pop_back(); }
  [[nodiscard]] std::optional<ArrayId> array_named(const std::string& name) const;
  /// Of an array that the program defines.
  [[nodiscard]] bool is_assigned_once(ArrayId array) const { return assignment_counts_.at(array) == 1; }

  TermId resolve(syntax::NodeId id, Guarding guarding);
  TermId condition(syntax::NodeId id, Guarding guarding);
  TermId element(const syntax::Node& node, ArrayId array, Guarding guarding, bool is_target);

  TermId add(decltype(Term::node) node, std::vector<TermId> operands, Span span) {
    return resolved_.add(std::move(node), std::move(operands), span, program_);
  }

 private:
  /// The names that a statement, or the body of a function, has to itself. Later ones hide earlier ones.
  struct Frame {
    std::vector<std::pair<std::string, std::variant<TermId, IndexId>>> locals;
    const syntax::Function* function = nullptr;
  };

  [[nodiscard]] std::optional<IndexId> block_index_named(const std::string& name) const;
  [[nodiscard]] std::optional<std::size_t> scalar_named(const std::string& name) const;
  std::optional<TermId> local(const std::string& name, Span span);
  ArrayId readable_array(const std::string& name, Span span);
  void refuse_array_as_index(const syntax::Node& subscript) const;
  IndexId new_index(const syntax::Name& name);
  WrittenRange range(const syntax::RangeCall& call, Span span, Guarding guarding);

  TermId reference(const syntax::Node& node, const std::string& name, Guarding guarding);
  TermId extent(const syntax::Name& array, std::int64_t axis, Span span);
  TermId operation(const syntax::Node& node, Op op, Guarding guarding);
  TermId comparison(const syntax::Node& node, const syntax::Comparison& chain, Guarding guarding);
  TermId logic(const syntax::Node& node, syntax::Connective connective, Guarding guarding);
  TermId reduction(const syntax::Node& node, const syntax::Reduction& written, Guarding guarding);
  TermId call(const syntax::Node& node, const std::string& name, Guarding guarding);
  TermId body_call(const syntax::Node& node, const FlatCall& written, Guarding guarding);
  std::optional<TermId> internal_call(const syntax::Node& node, const std::string& name, Guarding guarding);
  TermId expand(const syntax::Node& node, const syntax::Function& function, Guarding guarding);
  TermId replay(const syntax::Node& node, const syntax::Traced& function, Guarding guarding);
  std::optional<TermId> built_in(const syntax::Node& node, const std::string& name, Guarding guarding);
  std::vector<TermId> arguments(const syntax::Node& node, Guarding guarding);
  [[nodiscard]] std::optional<std::int64_t> integer_literal(syntax::NodeId id) const;

  const Flat& syntax_;
  CppNames cpp_;
  Program& program_;
  Resolved& resolved_;
  std::map<std::string, ArrayId> arrays_;
  std::map<std::string, std::size_t> scalars_;
  std::map<std::string, const syntax::Function*> functions_;
  std::map<ArrayId, int> assignment_counts_;
  std::map<ArrayId, std::optional<TermId>> assigned_;
  std::vector<std::pair<IndexId, const FlatBlock*>> blocks_;
  ResolvedStatement* statement_ = nullptr;
  Frame frame_;
  int expansion_depth_ = 0;
  int reduction_depth_ = 0;
};

}  // namespace ricci
