#pragma once

#include "ricci/array.hpp"
#include "ricci/error.hpp"
#include "ricci/kernel.hpp"
#include "ricci/view.hpp"
