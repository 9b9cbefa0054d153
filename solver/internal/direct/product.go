package direct

import "github.com/weir/weir/solver/internal/work"

// A block of A, of blockRows × blockDepth, stays in the second-level cache.
const blockRows, blockDepth = 10 * tileRows, 256

// product does C -= ABᵀ on column-major matrices, by packing A and B into strips as wide as a tile
// (Goto and van de Geijn, ACM TOMS 34, 2008). The threads share out the blocks of rows.
//
// The last strips are padded with zeros, so C must have a tile's room below it and to its right,
// whose values stay as they are.
type product struct {
	job              *work.Job
	packedA, packedB []float64 // a block for each worker, and all of B

	// The current operands.
	c, a                  []float64
	rows, cols, depth, ld int
	lower                 bool // only C's lower triangle is wanted
}

func newProduct(s *work.Scope, cols int) product {
	depth := min(blockDepth, cols)
	return product{
		job:     s.Job,
		packedA: work.Make[float64](s, s.Team.Size()*blockRows*depth),
		packedB: work.Make[float64](s, (cols+tileCols)*depth),
	}
}

// subtract is C -= ADBᵀ, where C is rows × cols, A and B have depth columns, and all columns are ld apart.
// D has the diagonal d, or is the identity if d is nil.
func (p *product) subtract(c, a, d, b []float64, rows, cols, depth, ld int, lower bool) {
	p.c, p.rows, p.cols, p.ld, p.lower = c, rows, cols, ld, lower
	for k := 0; k < depth && !p.job.Poll(0); k += blockDepth {
		p.a, p.depth = a[k*ld:], min(blockDepth, depth-k)
		for r := range p.depth {
			factor := 1.0
			if d != nil {
				factor = d[k+r]
			}
			pack(p.packedB[r*tileCols:], b[(k+r)*ld:][:cols], factor, tileCols, p.depth)
		}
		p.job.Team.Run((p.rows+blockRows-1)/blockRows, cols*p.depth, p)
	}
}

// Do multiplies the blocks of rows [lo, hi).
func (p *product) Do(worker, _, lo, hi int) {
	packed := p.packedA[worker*(len(p.packedA)/p.job.Team.Size()):]
	for top := lo * blockRows; top < min(hi*blockRows, p.rows) && p.job.Context().Err() == nil; top += blockRows {
		rows := min(blockRows, p.rows-top)
		for k := range p.depth {
			pack(packed[k*tileRows:], p.a[k*p.ld+top:][:rows], 1, tileRows, p.depth)
		}
		for j := 0; j < p.cols; j += tileCols {
			i := 0
			if p.lower {
				i = max(0, j-top) / tileRows * tileRows
			}
			if i >= rows {
				break
			}
			for ; i < rows; i += tileRows {
				tile(p.c[j*p.ld+top+i:], p.ld, packed[i*p.depth:], p.packedB[j*p.depth:], p.depth)
			}
		}
	}
}
