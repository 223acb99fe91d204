#include "check/callees.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "syntax/definitions.hpp"

namespace ricci {
namespace {

/// What other libraries call things.
constexpr auto synonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"maximum", "max(a, b)"},
    {"minimum", "min(a, b)"},
    {"clamp", "clip(v, low, high)"},
    {"relu", "max(v, 0)"},
    {"pow", "a ** b"},
    {"power", "a ** b"},
    {"square", "v ** 2"},
    {"mod", "a % b"},
    {"fabs", "abs(v)"},
    {"ln", "log(v)"},
    {"float", "float32(v) or float64(v)"},
    {"double", "float64(v)"},
    {"rint", "round(v)"},
    {"complex", "re + 1j * im"},
    {"cumsum", "y[t] = (y[t-1] ?? 0) + x[t]"},
    {"zeros", "it as a whole right side: y = zeros(n)"},
    {"zeros_like", "it as a whole right side: y = zeros_like(x)"},
    {"empty", "y = zeros(n)"},
    {"empty_like", "y = zeros_like(x)"},
    {"ones", "y[i] = 1 for i in range(n)"},
    {"dot", "sum[j](a[j] * b[j])"},
    {"sorted", "sort[j](x[j])[k]"},
    {"topk", "-sort[j](-x[j])[k] for k in range(K)"},
    {"searchsorted", "bisect[j](a[j] < v)"},
    {"percentile", "quantile[j](x[j], 0.9)"},
    {"nonzero", "filter[j](j if x[j] != 0)[k]"},
    {"rand", "uniform(seed, i)"},
    {"random", "uniform(seed, i)"},
    {"randn", "normal(seed, i)"},
    {"range", "it after an index, as in for i in range(n)"},
});

bool in_identifier(char c) { return c == '_' || (static_cast<unsigned char>(c) < 0x80 && std::isalnum(c) != 0); }

}  // namespace

std::optional<Op> op_named(std::string_view name) {
  for (const Op op : named_ops()) {
    if (spelling_of(op) == name) return op;
  }
  return std::nullopt;
}

CppNames scan_cpp(std::string_view cpp) {
  CppNames names;
  int depth = 0;
  bool in_initializer = false;
  const auto skip_past = [&](std::size_t from, std::string_view closer) {
    return std::min(cpp.find(closer, from), cpp.size()) + closer.size();
  };
  for (std::size_t at = 0; at < cpp.size();) {
    const std::string_view rest = cpp.substr(at);
    const auto length =
        static_cast<std::size_t>(std::find_if_not(rest.begin(), rest.end(), in_identifier) - rest.begin());
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      at = skip_past(at + 2, rest[1] == '/' ? "\n" : "*/");
    } else if (length > 0) {
      const std::size_t next = rest.find_first_not_of(" \t\r\n", length);
      const bool declares = depth == 0 && !in_initializer && next != std::string_view::npos && rest[next] == '(';
      names.mentioned.emplace(rest.substr(0, length));
      if (declares) names.declared.emplace(rest.substr(0, length));
      at += length;
    } else {
      depth += rest[0] == '{' || rest[0] == '(' ? 1 : rest[0] == '}' || rest[0] == ')' ? -1 : 0;
      if (depth == 0 && (rest[0] == '=' || rest[0] == ';' || rest[0] == '>')) in_initializer = rest[0] == '=';
      ++at;
    }
  }
  return names;
}

void require_arity(std::string_view name, std::size_t arity, const syntax::Node& call) {
  if (call.operands.size() == arity) return;
  refuse(ErrorKind::type, concat(name, " takes ", counted(arity, "value", "values"), ", not ", call.operands.size()),
         {call.span});
}

void refuse_unknown_function(const std::string& name, Span span, std::vector<std::string> defined) {
  const std::string headline = concat("there is no function ", name);
  if (reducer_named(name)) {
    refuse(ErrorKind::value, concat(name, " needs the index that it runs over"), {span},
           concat("write ", name,
                  name == "quantile" ? "[j](x[j], 0.9)"
                  : name == "bisect" ? "[j](a[j] < v)"
                                     : "[j](x[j])",
                  is_sequence(*reducer_named(name)) ? "[k]" : ""));
  }
  if (name == "uniform" || name == "normal")
    refuse(ErrorKind::type, concat(name, " takes a seed and up to three indices"), {span},
           concat("write ", name, "(seed, i, j)"));
  if (const auto hint = syntax::hint_to_define(name)) refuse(ErrorKind::value, headline, {span}, *hint);
  for (const auto& [synonym, form] : synonyms) {
    if (synonym == name) refuse(ErrorKind::value, headline, {span}, concat("write ", form));
  }
  for (const Op op : named_ops()) {
    const OpFacts& facts = facts_of(op);
    if (facts.numpy_name == name)
      refuse(ErrorKind::value, headline, {span}, concat("write ", facts.name, facts.arity == 1 ? "(v)" : "(y, x)"));
    defined.emplace_back(spelling_of(op));
  }
  for (int type = 0; type < dtype_count; ++type) defined.emplace_back(name_of(static_cast<DType>(type)));
  defined.insert(defined.end(), {"clip", "where", "len", "uniform", "normal"});
  const std::string nearest = name.size() > 2 ? nearest_name(name, defined) : "";
  refuse(ErrorKind::value, headline, {span},
         concat(nearest.empty() ? "" : concat("did you mean ", nearest, "? If not, "),
                "define it above its use, with def ", name, "(v) = ..., or give it to the kernel in cpp or functions"));
}

}  // namespace ricci
