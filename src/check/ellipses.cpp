#include "check/ellipses.hpp"

#include <map>

#include "check/callees.hpp"

namespace ricci {
namespace {

using syntax::NodeId;

class EllipsisExpander {
 public:
  EllipsisExpander(syntax::Syntax& syntax, const LeadingAxes& leading) : syntax_(syntax), leading_(leading) {}

  void run() {
    is_in_function_ = true;
    for (syntax::Function& function : syntax_.functions) expand(function);
    is_in_function_ = false;
    expand(syntax_.body);
  }

 private:
  /// How a part of the text uses the `...` that is in scope around it.
  struct Uses {
    std::optional<Span> first;
    bool gives_ranges = false;  ///< it subscripts an array that has a shape

    void add(const Uses& other) {
      if (!first) first = other.first;
      gives_ranges = gives_ranges || other.gives_ranges;
    }
  };

  /// Each has a span of its own, by which passes know an index. Messages use only its beginning.
  [[nodiscard]] std::vector<syntax::Name> indices(Span at) const {
    std::vector<syntax::Name> names;
    for (std::uint32_t axis = 0; axis < leading_.count; ++axis)
      names.push_back({concat(syntax::ellipsis, "[", axis, "]"), {at.begin, at.begin + axis}});
    return names;
  }

  void insert_indices(std::vector<NodeId>& operands, std::ptrdiff_t position, Span at) {
    for (const syntax::Name& index : indices(at))
      operands.insert(operands.begin() + position++,
                      syntax_.nodes.add({syntax::Reference{index.text}, {}, index.span}));
  }

  NodeId number(std::int64_t value, Span at) { return syntax_.nodes.add({syntax::Number{value}, {}, at}); }

  void insert_binders(std::vector<syntax::Binder>& binders, Span at, bool with_ranges) {
    std::int64_t axis = 0;
    for (const syntax::Name& index : indices(at)) {
      syntax::Binder binder{index, std::nullopt};
      const syntax::Shape shape{{leading_.sources[0].text, at}};
      if (with_ranges)
        binder.range = syntax::RangeCall{{syntax_.nodes.add({shape, {number(axis, at)}, at})}, false, true};
      binders.insert(binders.begin() + axis++, std::move(binder));
    }
  }

  Uses expand(std::span<const NodeId> nodes) {
    Uses uses;
    for (const NodeId id : nodes) uses.add(expand(id));
    return uses;
  }

  Uses expand_bounds(std::span<const syntax::Binder> binders) {
    Uses uses;
    for (const syntax::Binder& binder : binders) {
      if (binder.range) uses.add(expand(binder.range->bounds));
    }
    return uses;
  }

  Uses expand(NodeId id) {
    syntax::Node& node = syntax_.nodes[id];
    if (auto* const reduction = std::get_if<syntax::Reduction>(&node.kind)) return expand(node, *reduction);
    const Uses inner = expand(node.operands);
    Uses uses = expand_own(node);
    uses.add(inner);
    return uses;
  }

  /// Of the node itself, and not of those under it.
  Uses expand_own(syntax::Node& node) {
    const auto* const call = node.as<syntax::Call>();
    if (call && arities_.contains(call->name)) {
      require_arity(call->name, arities_.at(call->name), node);
      insert_indices(node.operands, 0, node.span);
      return {node.span};
    }
    const auto dots = std::ranges::find_if(node.operands, [&](NodeId operand) {
      const auto* const name = syntax_.nodes[operand].as<syntax::Reference>();
      return name && name->name == syntax::ellipsis;
    });
    if (dots == node.operands.end()) return {};
    const Span at = syntax_.nodes[*dots].span;
    const std::ptrdiff_t position = dots - node.operands.begin();
    node.operands.erase(dots);
    insert_indices(node.operands, position, at);
    if (call && node.operands.size() > 4) {
      refuse(ErrorKind::type, concat(call->name, " takes a seed and up to three indices"), {at},
             concat("... stands for ", counted(leading_.count, "axis", "axes"),
                    " here; reshape the arrays so that they have fewer"));
    }
    return {at, !call && !unshaped_.contains(node.as<syntax::Reference>()->name)};
  }

  Uses expand(syntax::Node& node, syntax::Reduction& reduction) {
    const std::span<const NodeId> operands = node.operands;
    const std::size_t outside = reduction.has_argument ? 1 : 0;
    Uses uses = expand_bounds(reduction.binders);
    uses.add(expand(operands.first(operands.size() - outside)));
    if (const syntax::Name dots = reduction.binders[0].name; dots.text == syntax::ellipsis) {
      reduction.binders.erase(reduction.binders.begin());
      insert_binders(reduction.binders, dots.span, !uses.gives_ranges);
      // No axes have one position.
      if (reduction.binders.empty()) reduction.binders.push_back({dots, syntax::RangeCall{{number(1, dots.span)}}});
      uses = {};
    }
    uses.add(expand(operands.last(outside)));
    return uses;
  }

  void expand(syntax::Function& function) {
    const Uses uses = function.body.empty() ? expand(function.value) : expand(function.body);
    if (!uses.first) return;
    arities_.emplace(function.name.text, function.parameters.size());
    const std::vector<syntax::Name> names = indices(*uses.first);
    function.parameters.insert(function.parameters.begin(), names.begin(), names.end());
  }

  /// Only the body of a function has uses that are not its statements' own.
  Uses expand(syntax::Body& body) {
    Uses uses;
    for (syntax::Item& item : body) {
      std::visit(Overloaded{[&](syntax::Assignment& one) {
                              uses.add(statement({&one.target, 1}, {&one.value, 1}, one));
                            },
                            [&](syntax::Unpacking& all) { uses.add(statement(all.targets, all.values, all.rest)); },
                            [&](syntax::Loop& loop) {
                              if (loop.binder)
                                uses.add(one_value(expand_bounds({&*loop.binder, 1}), "a block's bound", "max"));
                              uses.add(expand(loop.body));
                            },
                            [&](syntax::Branch& branch) {
                              uses.add(one_value(expand(branch.condition), "a condition", "any"));
                              uses.add(expand(branch.then));
                              uses.add(expand(branch.otherwise));
                            },
                            [&](syntax::Scope& scope) { uses.add(expand(scope.body)); },
                            [&](const syntax::Jump& jump) { uses.add(expand(jump.values)); }},
                 item.kind);
    }
    return uses;
  }

  [[nodiscard]] Uses one_value(const Uses& uses, std::string_view what, std::string_view reducer) const {
    if (is_in_function_ || !uses.first) return uses;
    refuse(ErrorKind::value, concat(what, " is one value, but this has one for each position in ..."), {*uses.first},
           concat("for one answer, put it in a reduction over those axes, as in ", reducer,
                  "[...](v[...])\nfor a block at each position, move the block into a def, and call that"));
  }

  Uses statement(std::span<const NodeId> targets, std::span<const NodeId> values, syntax::Assignment& clauses) {
    for (const NodeId target : targets) note_target(syntax_.nodes[target]);
    Uses shared = expand_bounds(clauses.loops);
    if (clauses.filter) shared.add(expand(*clauses.filter));
    std::vector<Uses> lefts;
    std::vector<Uses> rights;
    for (const NodeId target : targets) lefts.push_back(expand(target));
    for (const NodeId value : values) rights.push_back(expand(value));
    unshaped_.clear();

    Uses all;
    bool needs_ranges = false;
    for (std::size_t k = 0; k < targets.size(); ++k) {
      Uses own = lefts[k];
      own.add(rights[std::min(k, rights.size() - 1)]);
      own.add(shared);
      needs_ranges = needs_ranges || !own.gives_ranges;
      all.add(own);
    }
    if (is_in_function_ || !all.first) return all;
    for (std::size_t k = 0; k < targets.size(); ++k) {
      if (!lefts[k].first && !clauses.update) refuse_not_on_left(targets[k], *all.first, values, targets.size() > 1);
    }
    if (needs_ranges) insert_binders(clauses.loops, *all.first, true);
    return {};
  }

  void note_target(const syntax::Node& target) {
    const syntax::Reference& array = *target.as<syntax::Reference>();
    if (is_in_function_ || !array.has_ellipsis) return;
    const bool is_source = any_of(leading_.sources, [&](const syntax::Name& one) { return one.text == array.name; });
    if (assigned_.insert(array.name).second && !is_source) unshaped_.insert(array.name);
  }

  [[noreturn]] void refuse_not_on_left(NodeId target, Span use, std::span<const NodeId> values,
                                       bool has_several) const {
    const syntax::Node& node = syntax_.nodes[target];
    if (has_several) {
      refuse(ErrorKind::value, "a statement with ... needs it in each of its targets", {node.span, use},
             "give this target a statement of its own");
    }
    std::string subscripts(syntax::ellipsis);
    for (const NodeId id : node.operands) subscripts += "," + quote(syntax_.source, syntax_.nodes[id].span);
    refuse(ErrorKind::value, "... is not on the left, and it is unclear what to do with those axes", {use},
           concat("for one result at each position, write ", node.as<syntax::Reference>()->name, "[", subscripts,
                  "] on the left\nto add up over them, write sum[...](",
                  quote(syntax_.source, syntax_.nodes[values[0]].span), ")"));
  }

  syntax::Syntax& syntax_;
  const LeadingAxes& leading_;
  bool is_in_function_ = false;
  std::map<std::string, std::size_t> arities_;  ///< as they were written, of the functions that use `...`
  std::set<std::string> assigned_;
  std::set<std::string> unshaped_;  ///< the arrays that this statement is the first to assign
};

}  // namespace

syntax::Syntax expand_ellipses(syntax::Syntax syntax, const LeadingAxes& leading) {
  EllipsisExpander(syntax, leading).run();
  return syntax;
}

}  // namespace ricci
