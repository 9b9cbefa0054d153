// A client of both libraries in C++.
#include <amgx_c.h>
#include <weir.h>

static_assert(AMGX_GET_MODE_VAL(AMGX_MatPrecision, AMGX_mode_dZCI) == AMGX_matComplex && AMGX_mode_dDDI == 8193, "the modes are AmgX's");

int main() {
  AMGX_SAFE_CALL(AMGX_initialize())
  return weir_malloc(1, 0, nullptr) == nullptr;
}
