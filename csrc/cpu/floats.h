// Products of floats and of doubles. They need kernels that have `float_gram`.
#pragma once

#include "kernels.h"

namespace segacil::cpu {

// out[left.rows][right.columns] = left right.
template <class Real>
void multiply(const Machine& machine, const Matrix<Real>& left, const Matrix<Real>& right,
              Real* out);

// The same, where `lower` is symmetric and only its lower triangle is read.
void multiply_symmetric(const Machine& machine, const Matrix<double>& lower,
                        const Matrix<double>& right, double* out);

// lower += sign h^T h, on and below the diagonal. Its rows are `pitch` apart.
void add_outer(const Machine& machine, const Matrix<double>& h, double sign, double* lower,
               Index pitch);

}  // namespace segacil::cpu
