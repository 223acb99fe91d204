#include "derive/repeats.hpp"

#include <set>

namespace ricci {
namespace {

/// Whether it is an integer from outside a reduction whose indices, and those of the reductions in it, are `bound`.
template <class Bound>
bool is_from_outside(const Expr& expr, const Bound& bound) {
  return is_integer(expr.type) && !any_of(expr.free, [&](IndexId index) { return bound.contains(index); });
}

/// What tells nodes of one kind apart, but for indices, and for how a load is guarded or a product is rounded.
std::size_t detail_of(ExprId id, const Expr& expr) {
  if (const auto* load = expr.as<Load>())
    return static_cast<std::size_t>(load->version) << 32 | static_cast<std::size_t>(load->array);
  if (const auto* apply = expr.as<Apply>()) return static_cast<std::size_t>(apply->op);
  if (const auto* conversion = expr.as<Convert>()) return static_cast<std::size_t>(conversion->to);
  if (const auto* reduce = expr.as<Reduce>()) return static_cast<std::size_t>(reduce->reducer);
  if (const auto* random = expr.as<Random>()) return random->stream;
  if (const auto* call = expr.as<Foreign>()) return std::hash<std::string>{}(call->name);
  return expr.operands.empty() ? static_cast<std::size_t>(id) : 0;
}

class Hasher {
 public:
  explicit Hasher(const Program& program) : program_(program) {}

  std::size_t of(ExprId id) {
    const Expr& expr = program_[id];
    if (!bound_.empty() && is_from_outside(expr, bound_)) return 0;
    if (const auto* value = expr.as<IndexValue>()) return bound_.at(value->index);
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    if (const auto* reduce = expr.as<Reduce>()) {
      for (const IndexId index : reduce->indices) bound_.emplace(index, bound_.size() + 1);
    }
    std::size_t hash = detail_of(id, expr) * 16 + expr.node.index();
    for (const ExprId operand : expr.operands) hash = (hash ^ (hash >> 29)) * 0x9E3779B97F4A7C15 + of(operand);
    return known_[id] = hash;
  }

 private:
  const Program& program_;
  std::map<IndexId, std::size_t> bound_;
  std::unordered_map<ExprId, std::size_t> known_;
};

class Matcher {
 public:
  Matcher(Program& program, Sizes& sizes) : program_(program), sizes_(sizes) {}

  Match run(ExprId pattern, ExprId other) {
    if (!agree(pattern, other, true)) return {};
    return {true, is_instance_ ? std::optional(values_) : std::nullopt};
  }

 private:
  /// False if they never do.
  bool agree(ExprId own, ExprId other, bool is_root = false) {
    const Expr& a = program_[own];
    const Expr& b = program_[other];
    if (!seen_.emplace(own, other).second) return true;
    if (is_root || !is_from_outside(a, bound_)) return agree_in_parts(own, other);
    if (a.uniform() && b.uniform()) return own == other || sizes_.integer(own) == sizes_.integer(other);
    const auto form = sizes_.affine(own);
    if (form && form->coefficients.size() == 1 && form->coefficients.begin()->second == 1) {
      assign(form->coefficients.begin()->first,
             program_.exprs.apply(Op::subtract, other, program_.exprs.given(form->constant)));
    } else if (!agree_in_parts(own, other)) {
      is_instance_ = false;
    }
    return true;
  }

  bool agree_in_parts(ExprId own, ExprId other) {
    const Expr& a = program_[own];
    const Expr& b = program_[other];
    if (a.node.index() != b.node.index() || a.type != b.type || a.operands.size() != b.operands.size()) return false;
    if (const auto* value = a.as<IndexValue>()) return bound_.at(value->index) == b.as<IndexValue>()->index;
    if (detail_of(own, a) != detail_of(other, b)) return false;
    if (const auto* reduce = a.as<Reduce>()) {
      for (std::size_t k = 0; k < reduce->indices.size(); ++k) bound_[reduce->indices[k]] = b.as<Reduce>()->indices[k];
    }
    return std::equal(a.operands.begin(), a.operands.end(), b.operands.begin(),
                      [&](ExprId one, ExprId another) { return agree(one, another); });
  }

  void assign(IndexId index, ExprId value) {
    const ExprId known = values_.emplace(index, value).first->second;
    const auto gap = sizes_.affine(program_.exprs.apply(Op::subtract, known, value));
    is_instance_ = is_instance_ && (known == value || (gap && gap->constant == 0 && gap->coefficients.empty()));
  }

  Program& program_;
  Sizes& sizes_;
  std::map<IndexId, IndexId> bound_;  ///< the other's index for each of the pattern's own
  std::set<std::pair<ExprId, ExprId>> seen_;
  Values values_;
  bool is_instance_ = true;
};

}  // namespace

std::size_t hash_of_pattern(const Program& program, ExprId reduction) { return Hasher(program).of(reduction); }

Match match(Program& program, Sizes& sizes, ExprId pattern, ExprId other) {
  Match found = Matcher(program, sizes).run(pattern, other);
  const auto has_value = [&](IndexId index) { return found.values->contains(index); };
  if (found.values && !all_of(program[pattern].free, has_value)) found.values.reset();
  return found;
}

bool is_same_computation(ProgramBuilder& builder, ExprId one, ExprId other) {
  const auto values = match(builder.program, builder.sizes, one, other).values;
  return values && all_of(*values, [&](const auto& entry) {
           const auto form = builder.sizes.affine(entry.second);
           return form && form->constant == 0 && form->coefficients == decltype(form->coefficients){{entry.first, 1}};
         });
}

}  // namespace ricci
