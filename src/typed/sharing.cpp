#include "typed/sharing.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "ir/diagnostic.hpp"

namespace ricci::typed {
namespace {

// In nodes. They keep what people write by hand as it was written, and bound what is repeated.
constexpr std::size_t short_expression = 100;
constexpr std::size_t short_part = 12;

bool is_choice(const Node& node) { return node.form == Form::call && node.text == "where"; }

/// How many of its first operands a node computes outside any branch.
std::size_t unguarded_operands(const Node& node) {
  if (node.level == Level::fallback) return 0;
  return is_choice(node) || node.level == Level::both || node.level == Level::either ? 1 : node.operands.size();
}

/// The distinct nodes of an expression, operands first. Parameters and reductions are leaves. A node has other
/// vertices in subscripts than outside them.
class Graph {
 public:
  struct Vertex {
    const Node* node;
    std::vector<std::size_t> operands;
    std::size_t size = 1;  ///< as a tree
    std::size_t uses = 0;
    bool is_subscript = false;
  };
  using Set = std::vector<bool>;

  Graph(const Node& root, const Parameters& known) : known_(known) { add(root, false); }

  [[nodiscard]] std::span<const Vertex> vertices() const { return vertices_; }
  [[nodiscard]] std::size_t root() const { return vertices_.size() - 1; }
  [[nodiscard]] bool is_repeated(std::size_t k) const {
    return vertices_[k].uses > 1 && vertices_[k].size > short_part;
  }

  /// What is reached from `start` through the operands that `count` allows.
  template <class Count>
  [[nodiscard]] Set reached(std::size_t start, Count count) const {
    Set set(vertices_.size());
    set[start] = true;
    for (std::size_t k = start + 1; k-- > 0;) {
      const Vertex& vertex = vertices_[k];
      const std::size_t operands = set[k] ? std::min(count(*vertex.node), vertex.operands.size()) : 0;
      for (std::size_t slot = 0; slot < operands; ++slot) set[vertex.operands[slot]] = true;
    }
    return set;
  }

  /// What `start` computes whichever branches it takes.
  const Set& certain(std::size_t start) {
    if (const auto found = certain_.find(start); found != certain_.end()) return found->second;
    const Set unguarded = reached(start, unguarded_operands);
    Set set = unguarded;
    for (std::size_t k = 0; k <= start; ++k) {
      if (!unguarded[k] || !is_choice(*vertices_[k].node) || vertices_[k].operands.empty()) continue;
      const Set& chosen = certain(vertices_[k].operands[1]);
      const Set& other = certain(vertices_[k].operands[2]);
      for (std::size_t part = 0; part < k; ++part) set[part] = set[part] || (chosen[part] && other[part]);
    }
    return certain_[start] = std::move(set);
  }

 private:
  std::size_t add(const Node& node, bool is_subscript) {
    if (const auto found = positions_.find({&node, is_subscript}); found != positions_.end()) return found->second;
    Vertex vertex{.node = &node, .operands = {}, .is_subscript = is_subscript};
    const bool is_parameter = known_.contains(&node) && (!is_subscript || reads(node));
    if (!is_parameter && node.form == Form::reduction) {
      vertex.size = short_part + 1;
    } else if (!is_parameter) {
      for (const NodePointer& operand : node.operands) {
        const std::size_t position = add(*operand, is_subscript || node.form == Form::element);
        vertex.operands.push_back(position);
        vertex.size = std::min(vertex.size + vertices_[position].size, limits::nodes);
        ++vertices_[position].uses;
      }
    }
    vertices_.push_back(std::move(vertex));
    return positions_[{&node, is_subscript}] = root();
  }

  const Parameters& known_;
  std::vector<Vertex> vertices_;
  std::map<std::pair<const Node*, bool>, std::size_t> positions_;
  std::unordered_map<std::size_t, Set> certain_;
};

/// Whether two of the root's operands hold the same long part, which the root is certain to compute.
bool operands_repeat(Graph& graph) {
  std::vector<int> holders(graph.vertices().size());
  for (const std::size_t operand : graph.vertices().back().operands) {
    const Graph::Set held = graph.reached(operand, [](const Node& node) { return node.operands.size(); });
    for (std::size_t k = 0; k < holders.size(); ++k) holders[k] += held[k] ? 1 : 0;
  }
  for (std::size_t k = 0; k < holders.size(); ++k) {
    if (holders[k] > 1 && graph.is_repeated(k) && graph.certain(graph.root())[k]) return true;
  }
  return false;
}

}  // namespace

bool reads(const Node& node) {
  return node.form == Form::element || node.form == Form::extent || node.form == Form::reduction ||
         node.level == Level::fallback;
}

bool repeats_much(const Node& root, const Parameters& known) {
  const Graph graph(root, known);
  bool repeats = false;
  for (std::size_t k = 0; k < graph.root(); ++k) repeats = repeats || graph.is_repeated(k);
  return repeats && graph.vertices().back().size > short_expression;
}

std::vector<Round> values_to_share(const Node& root, const Parameters& known) {
  Graph graph(root, known);
  if (graph.vertices().back().size <= short_expression || !operands_repeat(graph)) return {};
  const Graph::Set& certain = graph.certain(graph.root());
  const Graph::Set is_unguarded = graph.reached(graph.root(), unguarded_operands);
  std::set<const Node*> unguarded;
  for (std::size_t k = 0; k < graph.root(); ++k) {
    if (is_unguarded[k]) unguarded.insert(graph.vertices()[k].node);
  }

  std::vector<Round> rounds;
  std::vector<std::size_t> ready_after(graph.root());  // rounds
  for (std::size_t k = 0; k < graph.root(); ++k) {
    const Graph::Vertex& vertex = graph.vertices()[k];
    for (const std::size_t operand : vertex.operands) ready_after[k] = std::max(ready_after[k], ready_after[operand]);
    const bool wanted = reads(*vertex.node) || (graph.is_repeated(k) && !vertex.is_subscript);
    if (!wanted || !certain[k] || known.contains(vertex.node)) continue;
    if (ready_after[k] == rounds.size()) rounds.emplace_back();
    rounds[ready_after[k]++].push_back({vertex.node, !unguarded.contains(vertex.node)});
  }
  return rounds;
}

std::vector<const Node*> parameters_used(const Node& root, const Parameters& known) {
  const Graph graph(root, known);
  std::vector<const Node*> used;
  for (const Graph::Vertex& vertex : graph.vertices()) {
    if (known.contains(vertex.node) && (!vertex.is_subscript || reads(*vertex.node))) used.push_back(vertex.node);
  }
  return used;
}

}  // namespace ricci::typed
