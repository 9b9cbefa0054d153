// @ts-check
/// <reference path="steps.js" />
// Reads what package blockmap packs.

/**
 * The log's blocks, in the order of their allocation. Times are lines of the log.
 * @typedef {object} Blocks
 * @property {Float64Array} from
 * @property {Float64Array} to Infinity if it is never freed.
 * @property {Float64Array} size
 * @property {Float64Array} stream
 * @property {Float64Array} freedOn
 */

/**
 * Where one stack put the blocks, as far as it got.
 * @typedef {object} Placement
 * @property {Float64Array} offset Of each block, on the map's axis.
 * @property {number} extent The top of the highest block.
 * @property {(offset: number) => number} address
 * @property {Steps} reserved
 */

const addressUnit = 256;

/** Returns a function that reads the next column. @param {string} base64 */
async function unpack(base64) {
  const text = atob(base64), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const plain = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  const data = new Uint8Array(await new Response(plain).arrayBuffer());
  let at = 0;
  const varint = () => {
    for (let value = 0, weight = 1; ; weight *= 128) { // shifts would stop at 32 bits
      const byte = data[at++];
      value += (byte & 127) * weight;
      if (!(byte & 128)) return value;
    }
  };
  return ({rising = false, unit = 1} = {}) => {
    const column = new Float64Array(varint());
    for (let i = 0; i < column.length; i++) column[i] = varint() * unit + (rising && i > 0 ? column[i - 1] : 0);
    return column;
  };
}

/** @param {string} base64 @returns {Promise<Blocks>} */
async function readBlocks(base64) {
  const column = await unpack(base64);
  const from = column({rising: true}), to = column();
  for (let i = 0; i < to.length; i++) to[i] = to[i] > 0 ? from[i] + to[i] : Infinity;
  return {from, to, size: column(), stream: column(), freedOn: column()};
}

/** @param {string} base64 @param {Blocks} blocks @returns {Promise<Placement>} */
async function readPlacement(base64, blocks) {
  const column = await unpack(base64);
  const offset = column({unit: addressUnit});
  const runOffsets = column({rising: true, unit: addressUnit}), runAddresses = column({rising: true, unit: addressUnit});
  let extent = 0;
  for (let i = 0; i < offset.length; i++) extent = Math.max(extent, offset[i] + blocks.size[i]);
  return {
    offset, extent,
    reserved: {xs: column({rising: true}), ys: column()},
    address(at) {
      const run = lastAtMost(runOffsets, at);
      return runAddresses[run] + (at - runOffsets[run]);
    },
  };
}

/**
 * Sums the first count blocks, for each line up to last.
 * @param {Blocks} blocks @param {number} count @param {number} last
 * @returns {{xs: Uint32Array, ys: Float64Array, peakLine: number}}
 */
function liveBytes({from, to, size}, count, last) {
  const xs = new Uint32Array(last + 1), ys = new Float64Array(last + 1);
  for (let i = 0; i < count; i++) {
    ys[from[i]] += size[i];
    if (to[i] <= last) ys[to[i]] -= size[i];
  }
  let peakLine = 0;
  for (let line = 1; line <= last; line++) {
    xs[line] = line;
    ys[line] += ys[line - 1];
    if (ys[line] > ys[peakLine]) peakLine = line;
  }
  return {xs, ys, peakLine};
}
