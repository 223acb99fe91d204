#include "syntax/syntax.hpp"

namespace ricci::syntax {

void for_each_target(const Body& body, const std::function<void(NodeId target, NodeId value)>& visit) {
  for (const Item& item : body) {
    std::visit(Overloaded{[&](const Assignment& one) { visit(one.target, one.value); },
                          [&](const Unpacking& all) {
                            for (std::size_t k = 0; k < all.targets.size(); ++k)
                              visit(all.targets[k], all.values[std::min(k, all.values.size() - 1)]);
                          },
                          [&](const Loop& loop) { for_each_target(loop.body, visit); },
                          [&](const Branch& branch) {
                            for_each_target(branch.then, visit);
                            for_each_target(branch.otherwise, visit);
                          },
                          [&](const Scope& scope) { for_each_target(scope.body, visit); }, [](const Jump&) {}},
               item.kind);
  }
}

}  // namespace ricci::syntax
