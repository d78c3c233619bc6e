// The bits of each floating-point type, with a GPU's rounding.
#pragma once

#include "spmdcheck/kernels/ptx/ptx.h"

namespace spmdcheck::emulator {

class Lowering;

/// Exact. Bits above the type's are ignored.
double decode(uint64_t bits, Type type);

/// Any NaN becomes the one that a GPU gives. With `stays_finite`, an overflow gives the largest number.
uint64_t encode(double value, Type type, Rounding rounding = Rounding::nearest, bool stays_finite = false);
uint64_t encode_integer(uint64_t magnitude, bool is_negative, Type type, Rounding rounding);

/// A denormal of that type becomes a zero.
double flushed(double value, Type type);

/// Rounds as the instruction says, after its `.sat` or `.relu`, and then flushes.
uint64_t encode_result(double value, Type type, const Instruction& how);

/// The sum of two elements of a type, or of two pairs, as an atomic takes it.
uint64_t float_sum(uint64_t a, uint64_t b, Type type, bool flushes);

/// Takes the statement's `.rn`, `.ftz` and the like.
void take_float_modifiers(Lowering& lowering, Instruction& instruction);

}  // namespace spmdcheck::emulator
