#include "tuning/tuning.hpp"

#include <map>

#include "ir/diagnostic.hpp"

namespace ricci {

Tuning tuning_for(DeviceKind kind) {
#define RICCI_ON_CPU(name, cpu, gpu) cpu,
#define RICCI_ON_GPU(name, cpu, gpu) gpu,
  return kind == DeviceKind::cpu ? Tuning{RICCI_TUNING(RICCI_ON_CPU)} : Tuning{RICCI_TUNING(RICCI_ON_GPU)};
#undef RICCI_ON_CPU
#undef RICCI_ON_GPU
}

void Tuning::set(std::string_view name, std::int64_t value) {
#define RICCI_FIELD(field, cpu, gpu) {#field, &Tuning::field},
  static const std::map<std::string_view, std::int64_t Tuning::*> fields = {RICCI_TUNING(RICCI_FIELD)};
#undef RICCI_FIELD
  if (!fields.contains(name)) throw Error(ErrorKind::value, concat("there is no tuning value ", name));
  this->*fields.at(name) = value;
}

}  // namespace ricci
