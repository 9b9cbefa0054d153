// @ts-check
/// <reference path="blocks.js" />
// Draws blocks by address and time.
//
// Live blocks never overlap, so giving each pixel to the block under its centre
// costs one step for each block and one for each pixel, however many blocks there
// are. A block that is under no centre still tints the pixels that it crosses, if
// they are empty, so that a small block that splits a large hole shows. The table
// of pixels' owners then answers the pointer too.

/** None of these is red, which marks a failure. */
const streamColours = [
  [66, 128, 222], [240, 160, 48], [46, 170, 130], [156, 110, 214], [70, 190, 218],
  [168, 182, 60], [226, 134, 188], [160, 120, 88], [104, 118, 150], [20, 118, 124],
];

/** @param {number} stream */
const streamColour = (stream) => `rgb(${streamColours[stream % streamColours.length].join(' ')})`;

class BlockMap {
  /** For each pixel, from the bottom left: 1 + the index of its block, negated for a tint, or 0. */
  owners = new Int32Array(0);
  image = new ImageData(1, 1);

  /** @param {Blocks} blocks */
  constructor(blocks) { this.blocks = blocks; }

  /** @param {CanvasRenderingContext2D} c @param {Plot} plot @param {Placement} placement @param {number} end The time at which all blocks stop. */
  paint(c, plot, placement, end) {
    const width = Math.round(plot.width * plot.scale), height = Math.round(plot.height * plot.scale);
    if (this.image.width !== width || this.image.height !== height || this.owners.length === 0) {
      this.image = new ImageData(width, height);
      this.owners = new Int32Array(width * height);
    }
    this.assign(plot, placement, end);
    this.colour(plot, end);
    const {e: left, f: top} = c.getTransform();
    c.putImageData(this.image, left, top);
  }

  /** @param {Plot} plot @param {Placement} placement @param {number} end */
  assign(plot, {offset}, end) {
    const {owners, image: {width, height}, blocks: {from, to, size}} = this;
    const xLo = plot.x.lo, yLo = plot.y.lo, xScale = width / plot.x.span, yScale = height / plot.y.span;
    // Blocks come in order of time, so a row's tints only ever move right.
    const tinted = new Int32Array(height);
    owners.fill(0);
    for (let i = 0, count = Math.min(lastAtMost(from, plot.x.hi) + 1, offset.length); i < count; i++) {
      const x0 = Math.max((from[i] - xLo) * xScale, 0), x1 = Math.min((Math.min(to[i], end) - xLo) * xScale, width);
      const y0 = Math.max((offset[i] - yLo) * yScale, 0), y1 = Math.min((offset[i] + size[i] - yLo) * yScale, height);
      if (x1 <= x0 || y1 <= y0) continue;
      const left = (x0 + 0.5) | 0, right = (x1 + 0.5) | 0, bottom = (y0 + 0.5) | 0, top = (y1 + 0.5) | 0;
      if (left < right && bottom < top) {
        for (let row = bottom; row < top; row++) owners.fill(i + 1, row * width + left, row * width + right);
        continue;
      }
      const stop = Math.ceil(x1) | 0;
      for (let row = y0 | 0; row < y1; row++) {
        if (tinted[row] >= stop) continue;
        for (let at = row * width + Math.max(x0 | 0, tinted[row]); at < row * width + stop; at++) owners[at] ||= -(i + 1);
        tinted[row] = stop;
      }
    }
  }

  /** Neighbours of one stream differ in shade, and blocks with room for an edge get one. @param {Plot} plot @param {number} end */
  colour(plot, end) {
    const {owners, image: {width, height, data}, blocks: {from, to, size, stream}} = this;
    const wide = (4 * plot.x.span) / plot.width, tall = (4 * plot.y.span) / plot.height;
    let previous = 0, red = 0, green = 0, blue = 0, alpha = 0, edged = false;
    for (let row = 0; row < height; row++) {
      for (let column = 0, at = row * width, out = 4 * (height - 1 - row) * width; column < width; column++, at++, out += 4) {
        const owner = owners[at], changed = owner !== previous;
        if (changed && owner !== 0) {
          const i = Math.abs(owner) - 1, rgb = streamColours[stream[i] % streamColours.length];
          const shade = 0.92 + 0.16 * ((i * 0.618034) % 1);
          red = rgb[0] * shade;
          green = rgb[1] * shade;
          blue = rgb[2] * shade;
          alpha = owner > 0 ? 255 : 110;
          edged = size[i] >= tall && Math.min(to[i], end) - from[i] >= wide;
        }
        previous = owner;
        const light = edged && ((changed && column > 0) || (row > 0 && owners[at - width] !== owner)) ? 0.72 : 1;
        data[out] = red * light;
        data[out + 1] = green * light;
        data[out + 2] = blue * light;
        data[out + 3] = owner === 0 ? 0 : alpha;
      }
    }
  }

  /** Returns the index of the block that is drawn at a point or just beside it, or -1. @param {Plot} plot @param {number} x @param {number} y */
  blockAt(plot, x, y) {
    const {width, height} = this.image;
    const column = Math.floor(((x - plot.x.lo) / plot.x.span) * width), row = Math.floor(((y - plot.y.lo) / plot.y.span) * height);
    const radius = Math.round(plot.reach * plot.scale);
    let nearest = 0, least = Infinity;
    for (let up = -radius; up <= radius; up++) {
      for (let across = -radius; across <= radius; across++) {
        const owner = this.owners[clamp(row + up, 0, height - 1) * width + clamp(column + across, 0, width - 1)];
        if (owner && Math.hypot(up, across) < least) [nearest, least] = [owner, Math.hypot(up, across)];
      }
    }
    return Math.abs(nearest) - 1;
  }
}
