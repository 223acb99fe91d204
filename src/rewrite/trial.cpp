#include "rewrite/trial.hpp"

#include "ir/verify.hpp"
#include "schedule/planner.hpp"

namespace ricci {

Trial try_program(const Request& request, Program program, std::string_view rule) {
  verify(program, rule);
  Forms forms = classify(std::move(program));
  Sizes sizes(forms.program, request.arguments);
  Plan made = plan(request.with(forms, bind(forms.program, sizes), sizes));
  return {std::move(forms), std::move(made)};
}

}  // namespace ricci
