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

// subtract is C -= ABᵀ, where C is rows × cols, A and B have depth columns, and all columns are ld apart.
func (p *product) subtract(c, a, b []float64, rows, cols, depth, ld int, lower bool) {
	p.c, p.rows, p.cols, p.ld, p.lower = c, rows, cols, ld, lower
	for k := 0; k < depth && !p.job.Poll(0); k += blockDepth {
		p.a, p.depth = a[k*ld:], min(blockDepth, depth-k)
		p.packB(b[k*ld:])
		p.job.Team.Run((p.rows+blockRows-1)/blockRows, cols*p.depth, p)
	}
}

// Do multiplies the blocks of rows [lo, hi).
func (p *product) Do(worker, _, lo, hi int) {
	packed := p.packedA[worker*(len(p.packedA)/p.job.Team.Size()):]
	for top := lo * blockRows; top < min(hi*blockRows, p.rows) && p.job.Context().Err() == nil; top += blockRows {
		rows := min(blockRows, p.rows-top)
		p.packA(packed, p.a[top:], rows)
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

func (p *product) packA(packed, a []float64, rows int) {
	for k := range p.depth {
		column := a[k*p.ld:][:rows]
		for i := 0; i < rows; i += tileRows {
			var strip [tileRows]float64
			if i+tileRows <= rows {
				strip = [tileRows]float64(column[i:])
			} else {
				copy(strip[:], column[i:])
			}
			*(*[tileRows]float64)(packed[i*p.depth+k*tileRows:]) = strip
		}
	}
}

func (p *product) packB(b []float64) {
	for k := range p.depth {
		column := b[k*p.ld:][:p.cols]
		for j := 0; j < len(column); j += tileCols {
			var strip [tileCols]float64
			if j+tileCols <= len(column) {
				strip = [tileCols]float64(column[j:])
			} else {
				copy(strip[:], column[j:])
			}
			*(*[tileCols]float64)(p.packedB[j*p.depth+k*tileCols:]) = strip
		}
	}
}
