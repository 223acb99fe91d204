// Each line with a comment must fail to compile, with that comment in the message.

#include <ricci/ricci.hpp>

void refused(const ricci::Symbol& a, std::vector<bool>& bits) {
  if (a > 0) return;                                 // branch with where(c, a, b)
  static_cast<void>(a % 2);                          // write mod(a, b)
  static_cast<void>(a ^ 2);                          // write pow(a, b) or bit_xor(a, b)
  static_cast<void>(round(a));                       // write rint(v)
  static_cast<void>(a("i"));                         // a subscript is a symbol or an integer
  static_cast<void>(a(1) = a(0) = 1);                // operator=
  if_(a, a() = 1).else_(a() = 2).else_(a() = 3);     // else_
  static_cast<void>(a.zeros(3).when(a));             // when
  std::numeric_limits<ricci::Symbol>::epsilon();     // epsilon
  ricci::view(std::vector<float>(3));                // would dangle
  ricci::column_major(std::vector<int>(), 0, 0, 0);  // would dangle
  ricci::view(bits);                                 // vector<bool> packs its bits
}
