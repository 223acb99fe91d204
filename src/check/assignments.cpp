// Assignments of whole arrays, and to several targets, as assignments to one element.

#include "check/flat_builder.hpp"

namespace ricci {
namespace {

using syntax::NodeId;
using Role = FlatAssignment::Role;

class AssignmentWriter {
 public:
  AssignmentWriter(FlatBuilder& builder, Span span) : builder_(builder), flat_(builder.flat), span_(span) {}

  void assign(const syntax::Assignment& assignment) {
    const syntax::Node value = flat_.nodes[assignment.value];
    const auto* const call = value.as<syntax::Call>();
    const bool is_zeros =
        call && (call->name == "zeros" || call->name == "zeros_like") && !builder_.is_defined(call->name);
    const bool is_made = flat_.dialect == syntax::Dialect::python && !assignment.loops.empty();
    if (!is_zeros && !value.as<syntax::List>()) return builder_.emit({assignment, is_made ? Role::typed : Role::plain});

    const std::string name = flat_.name_of(assignment.target);
    if (!flat_.nodes[assignment.target].operands.empty() || assignment.update || assignment.filter ||
        !assignment.loops.empty()) {
      refuse(ErrorKind::value, "a whole array is assigned to a name alone", {assignment.span},
             concat("write ", name, " = ", quote(flat_.source, value.span)));
    }
    if (!is_zeros) return table(name, assignment.value);
    const NodeId zero = builder_.number(std::int64_t{0}, value.span);
    if (call->name == "zeros") return fill(name, value.operands, Role::whole, [&](const auto&) { return zero; });
    if (value.operands.size() != 1 || !is_bare(value.operands[0]))
      refuse(ErrorKind::value, "zeros_like takes the name of an array", {value.span});
    const NodeId typed = builder_.add(syntax::Call{std::string(cast_like)}, {value.operands[0], zero}, value.span);
    fill(name, shape_of(flat_.name_of(value.operands[0])), Role::typed, [&](const auto&) { return typed; });
  }

  void unpack(syntax::Unpacking all) {
    const syntax::Node first = flat_.nodes[all.values[0]];
    if (const auto* shape = first.as<syntax::Shape>(); shape && first.operands.empty() && all.values.size() == 1) {
      all.values = shape_of(shape->array.text);
      if (!builder_.rank_of(shape->array.text))
        all.values.assign(all.targets.size(), builder_.extent(shape->array.text, 0, span_));
    }
    if (all.values.size() != all.targets.size()) {
      refuse(ErrorKind::value,
             concat("there are ", all.targets.size(), " targets, but ", counted(all.values.size(), "value", "values")),
             {span_});
    }
    const auto is_whole = [&](NodeId id) { return is_bare(id) && builder_.rank_of(flat_.name_of(id)) > 0U; };
    if (any_of(all.values, is_whole)) return swap(all);
    const auto has_index = [&](NodeId id) { return builder_.has_index(id); };
    const bool is_single = all.rest.loops.empty() && !any_of(all.targets, has_index) && !any_of(all.values, has_index);
    keep_what_is_overwritten(all, is_single);
    for (std::size_t k = 0; k < all.targets.size(); ++k) {
      syntax::Assignment one = all.rest;
      one.target = all.targets[k];
      one.value = all.values[k];
      if (one.filter) one.filter = builder_.renamed(*one.filter, k == 0 ? FlatBuilder::Renames{} : kept_);
      if (k > 0 && !kept_.empty()) one.value = builder_.renamed(one.value, kept_);
      assign(one);
    }
  }

 private:
  [[nodiscard]] bool is_bare(NodeId id) const {
    return flat_.nodes[id].as<syntax::Reference>() && flat_.nodes[id].operands.empty();
  }

  std::vector<NodeId> shape_of(const std::string& array) {
    std::vector<NodeId> extents;
    for (std::size_t axis = 0; axis < builder_.rank_of(array).value_or(0); ++axis)
      extents.push_back(builder_.extent(array, axis, span_));
    return extents;
  }

  void fill(const std::string& name, const std::vector<NodeId>& shape, Role role,
            const std::function<NodeId(const std::vector<NodeId>&)>& value_at) {
    FlatAssignment made{{.span = span_}, role};
    std::vector<NodeId> element;
    for (const NodeId extent : shape) {
      const syntax::Name index{concat("axis ", element.size()), span_};
      made.loops.push_back({index, syntax::RangeCall{{extent}}});
      element.push_back(builder_.name(index.text, span_));
    }
    made.target = builder_.add(syntax::Reference{name}, element, span_);
    made.value = value_at(element);
    builder_.emit(std::move(made));
  }

  void copy(const std::string& to, const std::string& from, Role role) {
    fill(to, shape_of(from), role,
         [&](const std::vector<NodeId>& element) { return builder_.add(syntax::Reference{from}, element, span_); });
  }

  void table(const std::string& name, NodeId list) {
    std::vector<NodeId> shape;
    std::vector<NodeId> level = {list};
    for (; flat_.nodes[level[0]].as<syntax::List>();) {
      const std::size_t length = flat_.nodes[level[0]].operands.size();
      std::vector<NodeId> next;
      for (const NodeId row : level) {
        const syntax::Node& node = flat_.nodes[row];
        if (!node.as<syntax::List>() || node.operands.size() != length || length == 0)
          refuse(ErrorKind::value, "the rows of a table must have one length, of at least 1", {node.span});
        next.insert(next.end(), node.operands.begin(), node.operands.end());
      }
      shape.push_back(builder_.number(static_cast<std::int64_t>(length), span_));
      level = std::move(next);
    }
    if (level.size() > limits::table_items) {
      refuse(ErrorKind::value, concat("the table has more than the limit of ", limits::table_items, " items"), {span_},
             "pass it as an array");
    }
    fill(name, shape, Role::whole,
         [&](const std::vector<NodeId>& element) { return element_of(flat_.nodes[list].operands, 0, element); });
  }

  /// Halves the items, of which the first has this position, until one is left.
  NodeId element_of(std::vector<NodeId> items, std::int64_t first, std::span<const NodeId> element) {
    if (items.size() == 1)
      return element.size() == 1 ? items[0] : element_of(flat_.nodes[items[0]].operands, 0, element.subspan(1));
    const std::int64_t half = std::ssize(items) / 2;
    const NodeId is_early =
        builder_.add(syntax::Comparison{{"<"}}, {element[0], builder_.number(first + half, span_)}, span_);
    return builder_.add(syntax::Logic{syntax::Connective::choice},
                        {is_early, element_of({items.begin(), items.begin() + half}, first, element),
                         element_of({items.begin() + half, items.end()}, first + half, element)},
                        span_);
  }

  void swap(const syntax::Unpacking& all) {
    const auto names_in = [&](const std::vector<NodeId>& nodes) {
      std::set<std::string> names;
      for (const NodeId id : nodes) names.insert(is_bare(id) ? flat_.name_of(id) : "");
      return names;
    };
    const std::set<std::string> names = names_in(all.targets);
    if (names != names_in(all.values) || names.size() < all.targets.size() || names.contains("") || all.rest.filter ||
        !all.rest.loops.empty()) {
      refuse(ErrorKind::value, "whole arrays can only change places", {span_},
             "write A, B = B, A, or copy one with indices: B[i] = A[i]");
    }
    std::vector<std::string> spares;
    for (const NodeId value : all.values)
      copy(spares.emplace_back(builder_.new_name("spare")), flat_.name_of(value), Role::typed);
    for (std::size_t k = 0; k < spares.size(); ++k) copy(flat_.name_of(all.targets[k]), spares[k], Role::swap);
  }

  /// Where a value reads an earlier target: single numbers are all computed first, and arrays are copied.
  void keep_what_is_overwritten(syntax::Unpacking& all, bool is_single) {
    std::set<std::string> overwritten;
    for (std::size_t k = 0; k + 1 < all.targets.size(); ++k) {
      const std::string name = flat_.name_of(all.targets[k]);
      const auto reads_it = [&](NodeId root) {
        return builder_.any_under(root, [&](NodeId id, const auto& /*bound*/) {
          const auto* const call = flat_.nodes[id].as<syntax::Call>();
          return call ? is_single && builder_.function_named(call->name) != nullptr
                      : flat_.nodes[id].as<syntax::Reference>() && flat_.name_of(id) == name;
        });
      };
      if (any_of(std::span(all.values).subspan(k + 1), reads_it) || (all.rest.filter && reads_it(*all.rest.filter)))
        overwritten.insert(name);
    }
    if (is_single && !all.rest.filter) {
      for (NodeId& value : overwritten.empty() ? std::span<NodeId>{} : std::span(all.values)) {
        const NodeId held = builder_.name(builder_.new_name("value"), flat_.nodes[value].span);
        assign({.target = held, .value = std::exchange(value, held), .span = span_});
      }
      return;
    }
    for (const std::string& name : overwritten) copy(kept_[name] = builder_.new_name(name), name, Role::whole);
  }

  FlatBuilder& builder_;
  const Flat& flat_;
  Span span_;
  FlatBuilder::Renames kept_;
};

}  // namespace

void emit_assignment(FlatBuilder& builder, const syntax::Assignment& assignment) {
  AssignmentWriter(builder, assignment.span).assign(assignment);
}

void emit_unpacking(FlatBuilder& builder, syntax::Unpacking unpacking) {
  const Span span = unpacking.rest.span;
  AssignmentWriter(builder, span).unpack(std::move(unpacking));
}

}  // namespace ricci
