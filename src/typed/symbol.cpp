// Names, literals, elements and indices.

#include <array>
#include <cmath>

#include "ir/containers.hpp"
#include "syntax/characters.hpp"
#include "syntax/token.hpp"
#include "typed/print.hpp"

namespace ricci::typed {
namespace {

/// Those that an argument of the same name would hide.
constexpr auto constants = std::to_array<std::string_view>({"True", "False", "inf", "nan", "pi"});

bool is_identifier(std::string_view name) {
  for (std::size_t at = 0; at < name.size();) {
    const auto character = decode_utf8(name.substr(at));
    if (!character || !(at == 0 ? starts_name(character->code) : continues_name(character->code))) return false;
    at += character->bytes;
  }
  return !name.empty();
}

NodePointer name_node(std::string_view name) {
  if (!is_identifier(name))
    throw to_error({ErrorKind::value, "this is not a name", {Span{}}, "use a letter, then letters, digits and _"},
                   name);
  // The functions that share values are named with a leading underscore.
  if (is_keyword(name) || contains(constants, name) || name.starts_with('_'))
    throw Error(ErrorKind::value, concat("the name ", name, " is reserved\n  give the symbol another"));
  return make_node({.form = Form::name, .text = canonical_name(name)});
}

NodePointer literal_node(std::string text, std::optional<std::int64_t> integer = std::nullopt) {
  const Level level = text.starts_with('-') ? Level::sign : Level::atom;
  return make_node({.form = Form::literal, .text = std::move(text), .level = level, .integer = integer});
}

/// Signs are applied last, because a sum would lose that of a zero.
std::string complex_text(std::complex<double> value) {
  if (!std::isfinite(value.imag())) {
    throw Error(ErrorKind::value, "a literal's imaginary part must be finite\n  pass the number as an argument");
  }
  const bool negated = std::signbit(value.real());
  return concat(negated ? "-" : "", negated != std::signbit(value.imag()) ? "conj(" : "(",
                real_text(std::abs(value.real())), " + ", real_text(std::abs(value.imag())), "j)");
}

}  // namespace

NodePointer make_node(Node node) {
  constexpr int deepest = 2000;
  std::vector<std::string> bound;
  const auto include = [&](const NodePointer& part) {
    node.depth = std::max(node.depth, part->depth + 1);
    for (const std::string& name : part->names) {
      if (!contains(bound, name) && !contains(node.names, name)) node.names.push_back(name);
    }
  };
  if (node.form == Form::name) node.names = {node.text};
  for (const NodePointer& outside : {node.position, node.quantile}) {
    if (outside) include(outside);
  }
  for (const Binder& binder : node.binders) {
    for (const NodePointer& bound_of_range : binder.bounds) include(bound_of_range);
    bound.push_back(binder.name);
  }
  for (const NodePointer& operand : node.operands) include(operand);
  if (node.depth > deepest) {
    throw Error(ErrorKind::value, concat("an expression is deeper than the limit of ", deepest,
                                         " operations\n  write the loop as a reduction, a recurrence or a block"));
  }
  return std::make_shared<const Node>(std::move(node));
}

const std::string& name_in(const Symbol& symbol, std::string_view role) {
  const NodePointer& node = Access::node(symbol);
  if (node->form != Form::name) throw Error(ErrorKind::value, concat(role, " must be a name, not ", sketch(*node)));
  return node->text;
}

Symbol::Symbol(std::string_view name) : node_(name_node(name)), declares_(true) {}
Symbol::Symbol() : Symbol(0) {}
Symbol::Symbol(Widened, bool number) : node_(literal_node(number ? "True" : "False")) {}
Symbol::Symbol(Widened, std::int64_t number) : node_(literal_node(std::to_string(number), number)) {}
Symbol::Symbol(Widened, std::uint64_t number)
    : node_(literal_node(std::to_string(number),
                         std::in_range<std::int64_t>(number) ? std::optional<std::int64_t>(number) : std::nullopt)) {}
Symbol::Symbol(Widened, double number) : node_(literal_node(real_text(number))) {}
Symbol::Symbol(Widened, std::complex<double> number) : node_(literal_node(complex_text(number))) {}
Symbol::Symbol(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
Symbol::Symbol(const Symbol& other) : node_(other.node_) {}
Symbol::~Symbol() = default;

Symbol Symbol::element(std::initializer_list<Symbol> subscripts) const {
  Node node{.form = subscripts.size() == 0 ? Form::name : Form::element, .text = name_in(*this, "an array")};
  for (const Symbol& subscript : subscripts) node.operands.push_back(subscript.node_);
  return Access::symbol(std::move(node));
}

const Symbol Symbol::extent(int axis) const {
  return Access::symbol({.form = Form::extent, .text = concat(name_in(*this, "an array"), ".shape[", axis, "]")});
}

Indices Symbol::in(const Symbol& stop) const { return Access::ranged(*this, {stop}); }
Indices Symbol::in(const Symbol& start, const Symbol& stop) const { return Access::ranged(*this, {start, stop}); }
Indices Symbol::in(const Symbol& start, const Symbol& stop, const Symbol& step) const {
  return Access::ranged(*this, {start, stop, step});
}

Indices::Indices(const Symbol& index) : list_{{Symbol(name_in(index, "an index")), {}}} {}

Indices::Indices(std::initializer_list<Indices> several) {
  if (several.size() == 0) throw Error(ErrorKind::value, "a list of indices is empty");
  for (const Indices& part : several) list_.insert(list_.end(), part.list_.begin(), part.list_.end());
}

Indices Indices::reversed() const {
  Indices result = *this;
  for (Index& index : result.list_) {
    const std::string& name = Access::node(index.name)->text;
    if (index.bounds.empty())
      throw Error(ErrorKind::value, concat(name, " has no range to reverse\n  write ", name, ".in(n).reversed()"));
    index.reversed = !index.reversed;
  }
  return result;
}

Indices Access::ranged(const Symbol& index, std::vector<Symbol> bounds) {
  Indices result(index);
  result.list_[0].bounds = std::move(bounds);
  return result;
}

std::vector<Binder> Access::binders(const Indices& indices) {
  std::vector<Binder> result;
  for (const Indices::Index& index : indices.list_) {
    result.push_back({node(index.name)->text, {}, index.reversed});
    for (const Symbol& bound : index.bounds) result.back().bounds.push_back(node(bound));
  }
  return result;
}

}  // namespace ricci::typed

ricci::Symbol std::numeric_limits<ricci::Symbol>::infinity() { return numeric_limits<double>::infinity(); }
ricci::Symbol std::numeric_limits<ricci::Symbol>::quiet_NaN() { return numeric_limits<double>::quiet_NaN(); }
