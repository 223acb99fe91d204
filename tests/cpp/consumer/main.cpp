#include <cstdio>
#include <ricci/ricci.hpp>

int main() {
  const ricci::Symbol s("s"), x("x"), i("i");
  const std::vector<int> values = {1, 2, 3};
  std::printf("%d\n", *ricci::Kernel(s() = max_over(i, x(i)))({{"x", ricci::view(values)}}).data<int>());
}
