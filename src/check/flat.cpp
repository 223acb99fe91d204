#include "check/flat.hpp"

#include <utility>

#include "check/flat_builder.hpp"

namespace ricci {
namespace {

using syntax::Body;
using syntax::Jump;
using syntax::NodeId;
using Role = FlatAssignment::Role;

/// Whether the items have a jump of this kind that leaves them.
bool has_jump(std::span<const syntax::Item> items, Jump::Kind kind) {
  return any_of(items, [&](const syntax::Item& item) {
    if (const auto* branch = item.as<syntax::Branch>())
      return has_jump(branch->then, kind) || has_jump(branch->otherwise, kind);
    if (const auto* loop = item.as<syntax::Loop>()) return kind == Jump::Kind::returns && has_jump(loop->body, kind);
    return item.as<Jump>() && item.as<Jump>()->kind == kind;
  });
}

bool may_jump(const syntax::Item& item) {
  return any_of(std::array{Jump::Kind::breaks, Jump::Kind::continues, Jump::Kind::returns}, [&](Jump::Kind kind) {
    return has_jump({&item, 1}, kind);
  });
}

/// Whether no path reaches their end.
bool always_jumps(const Body& items) {
  return any_of(items, [](const syntax::Item& item) {
    if (const auto* branch = item.as<syntax::Branch>())
      return always_jumps(branch->then) && always_jumps(branch->otherwise);
    if (const auto* loop = item.as<syntax::Loop>()) return !loop->binder && !has_jump(loop->body, Jump::Kind::breaks);
    return item.as<Jump>() != nullptr;
  });
}

/// Items that run one after another, though they may be from several bodies.
using ItemSpan = std::span<const syntax::Item* const>;

class Flattener {
 public:
  explicit Flattener(FlatBuilder& builder) : builder_(builder), flat_(builder.flat) {
    builder.prepare = [this](const FlatAssignment& assignment) { add_calls(assignment); };
  }

  void sequence(const Body& body, ItemSpan after = {}) {
    if (body.empty()) return sequence(after);
    std::vector<const syntax::Item*> items;
    for (const syntax::Item& item : body) items.push_back(&item);
    items.insert(items.end(), after.begin(), after.end());
    sequence(items);
  }

 private:
  void sequence(ItemSpan items) {
    for (std::size_t k = 0; k < items.size(); ++k) {
      const syntax::Item& item = *items[k];
      const auto rest = items.subspan(k + 1);
      const auto* const choice = item.as<syntax::Branch>();
      if (choice && (always_jumps(choice->then) || always_jumps(choice->otherwise)))
        return branch(*choice, item.span, rest);
      add(item);
      if (item.as<Jump>()) return;
      if (rest.empty() || !may_jump(item)) continue;
      return under(flag_of(builder_.name(exits_.back().passes, item.span), item.span), true, item.span,
                   [&] { sequence(rest); });
    }
  }

  /// A loop or a function's body, which jumps leave.
  struct Exit {
    bool is_loop = false;
    std::string goes_on;  ///< a loop's flag that it takes another step
    std::string passes;   ///< the flag that nothing has jumped, in this step
    std::vector<std::string> results{};
  };

  void add(const syntax::Item& item) {
    std::visit(Overloaded{[&](const syntax::Assignment& one) {
                            emit_assignment(builder_, renamed(one, one.target, one.value));
                          },
                          [&](const syntax::Unpacking& all) { unpack(all); },
                          [&](const syntax::Loop& written) { loop(written, item.span); },
                          [&](const syntax::Branch& written) { branch(written, item.span, {}); },
                          [&](const syntax::Scope& written) { scope(written.body, {}, item.span); },
                          [&](const Jump& written) { jump(written, item.span); }},
               item.kind);
  }

  NodeId renamed(NodeId id) { return renames_.empty() && !function_ ? id : builder_.renamed(id, renames_); }

  syntax::Assignment renamed(syntax::Assignment assignment, NodeId target, NodeId value) {
    const FlatBuilder::Renames outside = renames_;
    for (syntax::Binder& binder : assignment.loops) {
      binder = builder_.renamed(binder, renames_);
      renames_.erase(binder.name.text);
    }
    assignment.target = renamed(target);
    assignment.value = renamed(value);
    if (assignment.filter) assignment.filter = renamed(*assignment.filter);
    renames_ = outside;
    return assignment;
  }

  void unpack(const syntax::Unpacking& written) {
    syntax::Unpacking all{{}, {}, renamed(written.rest, written.targets[0], written.values[0])};
    for (const NodeId target : written.targets) all.targets.push_back(renamed(written.rest, target, target).target);
    for (const NodeId value : written.values) all.values.push_back(renamed(written.rest, value, value).value);
    const syntax::Node first = flat_.nodes[all.values[0]];
    const auto* const call = first.as<syntax::Call>();
    const auto* const function = call && all.values.size() == 1 ? builder_.function_named(call->name) : nullptr;
    // Each result has a call of its own.
    if (function) all.values.clear();
    for (std::size_t k = 0; function && k < function->results; ++k)
      all.values.push_back(builder_.renamed(builder_.add(syntax::Call{call->name, k}, first.operands, first.span), {}));
    emit_unpacking(builder_, std::move(all));
  }

  void set(const std::string& name, NodeId value, Span span, Role role = Role::plain) {
    builder_.emit({{.target = builder_.name(name, span), .value = value, .span = span}, role});
  }
  void set_flag(const std::string& name, bool truth, Span span) {
    set(name, builder_.number(truth, span), span, Role::flag);
  }

  std::string flag_of(NodeId condition, Span span) {
    std::string flag = builder_.new_name("condition");
    set(flag, condition, span, Role::flag);
    return flag;
  }

  void under(const std::string& flag, bool truth, Span span, const std::function<void()>& add_body) {
    builder_.open({.flag = flag, .truth = truth, .is_branch = true, .span = span});
    add_body();
    builder_.close();
  }

  /// `rest` follows the side that does not always jump.
  void branch(const syntax::Branch& written, Span span, ItemSpan rest) {
    const std::string flag = flag_of(renamed(written.condition), span);
    for (const bool truth : {true, false}) {
      const Body& side = truth ? written.then : written.otherwise;
      under(flag, truth, span, [&] { sequence(side, always_jumps(side) ? ItemSpan{} : rest); });
    }
  }

  /// A name for the bound, so that it is evaluated once, and by a statement.
  NodeId held(NodeId bound, Span header) {
    const syntax::Node node = flat_.nodes[bound];
    if (node.as<syntax::Number>() || node.as<syntax::Shape>()) return bound;
    const std::string name = builder_.new_name("bound");
    set(name, bound, header, Role::bound);
    return builder_.name(name, node.span);
  }

  /// A range's step is the host's. With any other, the block counts its steps, and this gives the index.
  NodeId count_instead(syntax::Binder& binder, Span span) {
    const syntax::RangeCall range = binder.range.value();
    const NodeId count = held(builder_.add(syntax::Call{std::string(count_steps)}, range.bounds, span), span);
    binder = {{builder_.new_name("the step of " + binder.name.text + " in loop"), span}, {{{count}, range.reversed}}};
    const NodeId offset =
        builder_.add(syntax::Operation{Op::multiply}, {builder_.name(binder.name.text, span), range.bounds[2]}, span);
    return builder_.add(syntax::Operation{Op::add}, {range.bounds[0], offset}, span);
  }

  void loop(const syntax::Loop& written, Span span) {
    FlatBlock block{.span = span};
    std::optional<NodeId> index;
    const FlatBuilder::Renames outside = renames_;
    if (written.binder) {
      syntax::Binder& binder = block.binder.emplace(builder_.renamed(*written.binder, renames_));
      std::vector<NodeId>& bounds = binder.range.value().bounds;
      const bool step_varies = bounds.size() == 3 && !builder_.is_on_host(bounds[2]);
      for (NodeId& bound : bounds) bound = held(bound, span);
      renames_.erase(binder.name.text);
      if (function_ && builder_.is_taken(binder.name.text) && !step_varies)
        binder.name.text = renames_[written.binder->name.text] = builder_.new_name(binder.name.text + " in loop");
      if (step_varies) index = count_instead(binder, span);
    }
    Exit exit{true, builder_.new_name("go on"), {}};
    const bool ends_early =
        !written.binder || has_jump(written.body, Jump::Kind::breaks) || has_jump(written.body, Jump::Kind::returns);
    if (ends_early) set_flag(block.flag = exit.goes_on, true, span);
    builder_.open(std::move(block));
    exit.passes = has_jump(written.body, Jump::Kind::continues) ? builder_.new_name("pass") : exit.goes_on;
    if (exit.passes != exit.goes_on) set_flag(exit.passes, true, span);
    if (index) {
      const std::string& name = written.binder.value().name.text;
      set(renames_[name] = builder_.new_name(name + " in loop"), *index, span);
    }
    exits_.push_back(std::move(exit));
    sequence(written.body);
    exits_.pop_back();
    builder_.close();
    renames_ = outside;
  }

  void scope(const Body& body, std::vector<std::string> results, Span span) {
    exits_.push_back({false, {}, builder_.new_name("pass"), std::move(results)});
    set_flag(exits_.back().passes, true, span);
    // A boolean is the least of all types.
    for (const std::string& result : exits_.back().results) set(result, builder_.number(false, span), span);
    sequence(body);
    exits_.pop_back();
  }

  void jump(const Jump& written, Span span) {
    const std::vector<Exit> exits = exits_;
    const auto scope = std::find_if(exits.rbegin(), exits.rend(), [](const Exit& exit) { return !exit.is_loop; });
    for (std::size_t k = 0; k < written.values.size(); ++k) set(scope->results[k], renamed(written.values[k]), span);
    const auto end = std::next(written.kind == Jump::Kind::returns ? scope : exits.rbegin());
    for (auto exit = exits.rbegin(); exit != end; ++exit) {
      if (exit->passes != exit->goes_on) set_flag(exit->passes, false, span);
      if (exit->is_loop && written.kind != Jump::Kind::continues) set_flag(exit->goes_on, false, span);
    }
  }

  /// Whether the function has a body, or calls one that does.
  bool needs_body(const syntax::Function& function) {
    if (const auto known = needs_body_.find(&function); known != needs_body_.end()) return known->second;
    return needs_body_[&function] =
               !function.body.empty() || builder_.any_under(function.value, [&](NodeId id, const auto& /*bound*/) {
                 const auto* const call = flat_.nodes[id].as<syntax::Call>();
                 const auto* const callee = call ? builder_.function_named(call->name) : nullptr;
                 return callee && callee < &function && needs_body(*callee);
               });
  }

  void add_calls(const FlatAssignment& assignment) {
    std::vector<NodeId> roots = {assignment.target, assignment.value, assignment.filter.value_or(assignment.value)};
    for (const syntax::Binder& binder : assignment.loops) append(roots, binder.range.value().bounds);
    std::set<NodeId> calls;
    for (const NodeId root : flat_.functions.empty() ? std::vector<NodeId>{} : roots) {
      builder_.any_under(root, [&](NodeId id, const auto& /*bound*/) {
        if (flat_.nodes[id].as<syntax::Call>() && !flat_.calls.contains(id)) calls.insert(id);
        return false;
      });
    }
    for (const NodeId id : calls) {
      const auto* const function = builder_.function_named(flat_.nodes[id].as<syntax::Call>()->name);
      if (function && needs_body(*function)) add_call(id, *function);
    }
  }

  void refuse_bad_call(NodeId id, const syntax::Function& function) const {
    const syntax::Node& node = flat_.nodes[id];
    const std::string& name = function.name.text;
    if (&function == function_)
      refuse(ErrorKind::value, "a function cannot call itself", {node.span}, "write the repetition as a loop");
    if (function.name.span.begin > node.span.begin)
      refuse(ErrorKind::value, concat(name, " is defined after this use"), {node.span}, "move its def up");
    require_arity(name, function.parameters.size(), node);
    if (function.results > 1 && !node.as<syntax::Call>()->result)
      refuse(ErrorKind::value, concat(name, " has ", function.results, " results"), {node.span},
             concat("name each: a, b = ", name, "(...)"));
    if (!function.body.empty() && !always_jumps(function.body))
      refuse(ErrorKind::value, concat(name, " can reach its end without a return"), {function.name.span},
             "end it with return");
  }

  void name_locals(const Body& body, const std::string& call) {
    for_each_target(body, [&](NodeId target, NodeId /*value*/) {
      const std::string name = flat_.name_of(target);
      const bool is_first = renames_.emplace(name, concat(name, " in ", call)).second;
      if (is_first && !flat_.nodes[target].operands.empty() && builder_.rank_of(name) > 0U) {
        refuse(
            ErrorKind::value, concat("a function cannot write to ", name, ", which is outside it"),
            {flat_.nodes[target].span},
            "return the value and assign it where the function is called, or give the function's array another name");
      }
    });
  }

  void add_call(NodeId id, const syntax::Function& function) {
    refuse_bad_call(id, function);
    const Span span = function.name.span;
    const std::string own = builder_.new_name(function.name.text);
    const auto outside =
        std::tuple(std::exchange(renames_, {}), std::exchange(function_, &function), std::exchange(exits_, {}));
    FlatCall call{builder_.open({.is_function = true, .span = span}), {}, {}};
    for (const syntax::Name& parameter : function.parameters) {
      call.parameters.push_back(renames_[parameter.text] = concat(parameter.text, " in ", own));
      // It is written again where the call is inlined.
      set(call.parameters.back(), builder_.number(false, span), span);
    }
    name_locals(function.body, own);
    std::vector<std::string> results;
    while (results.size() < function.results) results.push_back(concat("result ", results.size(), " of ", own));
    call.result = results[flat_.nodes[id].as<syntax::Call>()->result.value_or(0)];
    scope(function.body.empty() ? Body{{Jump{Jump::Kind::returns, {function.value}}, span}} : function.body, results,
          span);
    builder_.close();
    builder_.flat.calls[id] = std::move(call);
    std::tie(renames_, function_, exits_) = outside;
  }

  FlatBuilder& builder_;
  const Flat& flat_;
  FlatBuilder::Renames renames_;
  const syntax::Function* function_ = nullptr;
  std::vector<Exit> exits_;
  std::map<const syntax::Function*, bool> needs_body_;
};

}  // namespace

Flat flatten(const syntax::Syntax& syntax, const std::vector<ArgumentType>& arguments, std::string_view cpp) {
  FlatBuilder builder(syntax, arguments, cpp);
  Flattener(builder).sequence(syntax.body);
  return std::move(builder.flat);
}

}  // namespace ricci
