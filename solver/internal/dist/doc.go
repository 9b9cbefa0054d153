// Package dist spreads vectors and matrices over ranks, on top of kernels that
// know of one rank only. Every function here that takes an Env is collective, and so
// is every product with a [SELL]. A decision to call one must therefore rest on figures
// that all ranks share, never on the length of a rank's own part, which may be zero.
//
// Each rank owns a run of the rows, which a [Layout] records. It numbers its own
// columns first, and after them the ghosts: the other ranks' columns that its
// rows touch, which a [Halo] lists. With rows 4 to 7 of a tridiagonal matrix,
// say, its columns 0 to 3 are 4 to 7, and its columns 4 and 5 are 3 and 8. So
// every kernel sees an ordinary matrix with 32-bit indices, however long the whole is.
//
// On one rank there are no ghosts, and nothing is copied or sent. On more, matrices stay on
// the device, and the host deals only in lists of ghosts.
package dist
