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
    if (call->name == "zeros")
      return fill(name, extents_in(value.operands, 1), Role::whole, [&](const auto&) { return zero; });
    if (value.operands.size() != 1 || !is_bare(value.operands[0]))
      refuse(ErrorKind::value, "zeros_like takes the name of an array", {value.span});
    const NodeId typed = builder_.add(syntax::Call{std::string(cast_like)}, {value.operands[0], zero}, value.span);
    fill(name, shape_of(flat_.name_of(value.operands[0])), Role::typed, [&](const auto&) { return typed; });
  }

  void unpack(syntax::Unpacking all) {
    all.values = extents_in(all.values, all.targets.size());
    if (all.values.size() != all.targets.size()) {
      refuse(ErrorKind::value,
             concat("this has ", counted(all.targets.size(), "target", "targets"), ", but ",
                    counted(all.values.size(), "value", "values")),
             {span_});
    }
    const auto is_whole = [&](NodeId id) { return is_bare(id) && builder_.rank_of(flat_.name_of(id)) > 0U; };
    if (any_of(all.values, is_whole)) return swap(all);
    const auto has_index = [&](NodeId id) { return builder_.has_index(id); };
    const bool is_single = all.rest.loops.empty() && !any_of(all.targets, has_index) && !any_of(all.values, has_index);
    if (!is_single) require_separate_iterations(all);
    if (!is_single || all.rest.filter) refuse_hidden_reads(all);
    keep_what_is_overwritten(all, is_single);
    for (std::size_t k = 0; k < all.targets.size(); ++k) {
      syntax::Assignment one = all.rest;
      one.target = all.targets[k];
      one.value = all.values[k];
      if (one.filter) one.filter = builder_.renamed(*one.filter, k == 0 ? FlatBuilder::Renames{} : kept_);
      if (k > 0 && !kept_.empty()) {
        one.value = builder_.renamed(one.value, kept_);
        for (syntax::Binder& binder : one.loops) binder = builder_.renamed(binder, kept_);
      }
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

  /// The values, or if they are one whole shape, its extents. A name that is no array is refused later, in its `count`.
  std::vector<NodeId> extents_in(const std::vector<NodeId>& values, std::size_t count) {
    const auto* const shape = values.size() == 1 ? flat_.nodes[values[0]].as<syntax::Shape>() : nullptr;
    if (!shape || !flat_.nodes[values[0]].operands.empty()) return values;
    const std::string array = shape->array.text;
    return builder_.rank_of(array) ? shape_of(array) : std::vector(count, builder_.extent(array, 0, span_));
  }

  void fill(const std::string& name, const std::vector<NodeId>& shape, Role role,
            const std::function<NodeId(const std::vector<NodeId>&)>& value_at) {
    FlatAssignment made{{.span = span_}, role};
    std::vector<NodeId> element;
    for (const NodeId extent : shape) {
      const syntax::Name index{concat("axis ", element.size()), span_};
      made.loops.push_back({index, syntax::RangeCall{{extent}, false, true}});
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
        append(next, node.operands);
      }
      shape.push_back(builder_.number(static_cast<std::int64_t>(length), span_));
      level = std::move(next);
    }
    if (level.size() > limits::table_items) {
      refuse(ErrorKind::value, concat("the table has more than the limit of ", limits::table_items, " items"), {span_},
             "pass it as an array");
    }
    for (const NodeId item : level) {
      const auto names_element = [&](NodeId id, const auto& /*bound*/) {
        return flat_.nodes[id].as<syntax::Reference>() && !is_bare(id) && builder_.has_index(id);
      };
      if (builder_.has_index(item) && builder_.any_under(item, names_element)) {
        refuse(ErrorKind::value, "an item of a table is one number, and has no index", {flat_.nodes[item].span},
               concat("fill an array with statements: ", name, "[i,0] = ...; ", name, "[i,1] = ..."));
      }
    }
    fill(name, shape, Role::whole, [&](const std::vector<NodeId>& element) {
      return element_of(flat_.nodes[list].operands, flat_.origin, element);
    });
  }

  /// Halves the items, of which the first has this position, until one is left.
  NodeId element_of(std::vector<NodeId> items, std::int64_t first, std::span<const NodeId> element) {
    if (items.size() == 1)
      return element.size() == 1 ? items[0]
                                 : element_of(flat_.nodes[items[0]].operands, flat_.origin, element.subspan(1));
    const std::int64_t half = std::ssize(items) / 2;
    const NodeId is_early =
        builder_.add(syntax::Comparison{{"<"}}, {element[0], builder_.number(first + half, span_)}, span_);
    return builder_.add(syntax::Logic{syntax::Connective::choice},
                        {is_early, element_of({items.begin(), items.begin() + half}, first, element),
                         element_of({items.begin() + half, items.end()}, first + half, element)},
                        span_);
  }

  void require_one_rank(const syntax::Unpacking& all) const {
    for (std::size_t k = 0; k < all.targets.size(); ++k) {
      const std::string to = flat_.name_of(all.targets[k]);
      const std::string from = flat_.name_of(all.values[k]);
      if (builder_.rank_of(to) == builder_.rank_of(from)) continue;
      if (!builder_.rank_of(to) || !builder_.rank_of(from)) {
        const std::string missing = written_name(builder_.rank_of(to) ? from : to);
        refuse(ErrorKind::value, concat(missing, " is not an array, and so cannot change places with one"), {span_},
               concat("pass an array, or make it first: ", missing, " = zeros_like(",
                      written_name(builder_.rank_of(to) ? to : from), ")"));
      }
      refuse(ErrorKind::value,
             concat(written_name(to), " has ", counted(builder_.rank_of(to).value_or(0), "axis", "axes"),
                    ", and cannot change places with ", written_name(from), ", which has ",
                    builder_.rank_of(from).value_or(0)),
             {span_});
    }
  }

  /// The elements of the array, as the nodes name them.
  [[nodiscard]] std::vector<NodeId> elements_under(const std::vector<NodeId>& roots, const std::string& array) const {
    std::vector<NodeId> found;
    for (const NodeId root : roots) {
      builder_.any_under(root, [&](NodeId id, const auto& /*bound*/) {
        if (flat_.nodes[id].as<syntax::Reference>() && flat_.name_of(id) == array) found.push_back(id);
        return false;
      });
    }
    return found;
  }

  /// Whether one axis has the index alone as its subscript in all of these elements.
  [[nodiscard]] bool separates(const std::string& index, const std::vector<NodeId>& elements) const {
    for (std::size_t axis = 0; axis < flat_.nodes[elements[0]].operands.size(); ++axis) {
      const auto has_it = [&](NodeId element) {
        const std::vector<NodeId>& subscripts = flat_.nodes[element].operands;
        return axis < subscripts.size() && is_bare(subscripts[axis]) && flat_.name_of(subscripts[axis]) == index;
      };
      if (all_of(elements, has_it)) return true;
    }
    return false;
  }

  /// Each target gets a loop of its own. That is the loop as written only if what one target passes to another stays
  /// within an iteration.
  void require_separate_iterations(const syntax::Unpacking& all) const {
    std::set<std::string> indices;
    for (const syntax::Binder& binder : all.rest.loops) indices.insert(binder.name.text);
    for (const NodeId target : all.targets) {
      builder_.any_under(target, [&](NodeId id, const std::vector<std::string>& bound) {
        if (is_bare(id) && builder_.has_index(id) && !contains(bound, flat_.name_of(id)))
          indices.insert(flat_.name_of(id));
        return false;
      });
    }
    for (std::size_t k = 0; k < all.targets.size(); ++k) {
      const std::string name = flat_.name_of(all.targets[k]);
      std::vector<NodeId> others(all.rest.filter ? 1 : 0, all.rest.filter.value_or(NodeId{}));
      for (std::size_t other = 0; other < all.targets.size(); ++other) {
        const std::vector<NodeId>& subscripts = flat_.nodes[all.targets[other]].operands;
        if (other == k) continue;
        others.push_back(all.values[other]);
        append(others, subscripts);
      }
      std::vector<NodeId> elements = elements_under(others, name);
      if (elements.empty()) continue;
      append(elements, elements_under({all.targets[k], all.values[k]}, name));
      for (const std::string& index : indices) {
        if (separates(index, elements)) continue;
        refuse(ErrorKind::value,
               concat(quote(flat_.source, flat_.nodes[elements[0]].span),
                      " could mean the old value or the new, since this statement also writes ", written_name(name)),
               {flat_.nodes[elements[0]].span},
               concat("for the loop as written, put the assignment in a block: for ", index,
                      " in range(n): ...\nfor the old values, write to other names"));
      }
    }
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
    require_one_rank(all);
    std::vector<std::string> spares;
    for (const NodeId value : all.values)
      copy(spares.emplace_back(builder_.new_name("spare")), flat_.name_of(value), Role::typed);
    for (std::size_t k = 0; k < spares.size(); ++k) copy(flat_.name_of(all.targets[k]), spares[k], Role::swap);
  }

  /// A function's reads could not be sent to a copy.
  void refuse_hidden_reads(const syntax::Unpacking& all) const {
    std::set<std::string> targets;
    for (const NodeId target : all.targets) targets.insert(flat_.name_of(target));
    std::vector<const syntax::Function*> called;
    const auto note_call = [&](NodeId id, const auto& /*bound*/) {
      const auto* const call = flat_.nodes[id].as<syntax::Call>();
      const auto* const function = call ? builder_.function_named(call->name) : nullptr;
      if (function && !contains(called, function)) called.push_back(function);
      return false;
    };
    for (const NodeId value : all.values) builder_.any_under(value, note_call);
    if (all.rest.filter) builder_.any_under(*all.rest.filter, note_call);
    for (std::size_t k = 0; k < called.size(); ++k) {
      const syntax::Function& function = *called[k];
      for (std::size_t node = function.first_node; node < function.end_node; ++node) {
        const auto id = static_cast<NodeId>(node);
        note_call(id, nullptr);
        const auto is_it = [&](const syntax::Name& parameter) { return parameter.text == flat_.name_of(id); };
        if (!flat_.nodes[id].as<syntax::Reference>() || !targets.contains(flat_.name_of(id)) ||
            flat_.nodes[id].operands.empty() || any_of(function.parameters, is_it))
          continue;
        refuse(ErrorKind::value,
               concat(function.name.text, " reads ", flat_.name_of(id), ", which is one of several targets here"),
               {span_}, concat("pass the element to ", function.name.text, ", or put the assignment in a block"));
      }
    }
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
      const auto bounds_read_it = [&](const syntax::Binder& binder) {
        return any_of(binder.range.value().bounds, reads_it);
      };
      if (any_of(std::span(all.values).subspan(k + 1), reads_it) || any_of(all.rest.loops, bounds_read_it) ||
          (all.rest.filter && reads_it(*all.rest.filter)))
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
