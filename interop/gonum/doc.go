// Package gonum moves gonum's matrices and vectors in and out of Weir, and lends
// Weir's multigrid to gonum's iterative methods as a preconditioner.
//
//   - [CSR] and [View] convert between a mat.Matrix and a sparse.CSR.
//   - [Upload] and [Download] copy dense data to and from a device buffer.
//   - [Solve] is solver.Solver.Solve for gonum's vectors.
//   - [AMG.PreconSolve] applies one multigrid cycle, and [Preconditioner] any solver.
//
// As in gonum, an empty destination is resized, and any other must have the
// right shape. Unlike there, a wrong shape is an error: a device.ErrInvalid.
package gonum
