#pragma once

#include "ricci/adapters.hpp"
#include "ricci/array.hpp"
#include "ricci/error.hpp"
#include "ricci/kernel.hpp"
#include "ricci/statement.hpp"
#include "ricci/symbol.hpp"
#include "ricci/view.hpp"
