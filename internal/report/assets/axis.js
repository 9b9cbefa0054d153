// @ts-check
/// <reference path="dom.js" />

/** @typedef {(lo: number, hi: number, count: number) => [number, string][]} Ticker About count values, with labels. */

/** The range that plots show of one quantity. Plots that share an axis zoom together. */
class Axis {
  /** @type {(() => void)[]} */
  listeners = [];
  min = 0;
  max = 1;
  lo = 0;
  hi = 1;

  /**
   * @param {string} name
   * @param {Ticker} ticks
   * @param {number} [narrowest] The least span to zoom to. With none, the axis does not zoom.
   */
  constructor(name, ticks, narrowest = Infinity) {
    this.name = name;
    this.ticks = ticks;
    this.narrowest = narrowest;
  }

  get span() { return this.hi - this.lo; }
  get zooms() { return this.narrowest < Infinity; }
  get zoomed() { return this.lo > this.min || this.hi < this.max; }

  /** Sets the whole range and shows it, without a redraw. @param {number} min @param {number} max */
  cover(min, max) {
    this.lo = this.min = min;
    this.hi = this.max = max > min ? max : min + 1;
  }

  /** Shows the nearest range that is allowed. @param {number} lo @param {number} hi */
  show(lo, hi) {
    const span = Math.max(hi - lo, this.narrowest);
    if (span >= this.max - this.min) {
      this.cover(this.min, this.max);
    } else {
      this.lo = clamp((lo + hi - span) / 2, this.min, this.max - span);
      this.hi = this.lo + span;
    }
    for (const listener of this.listeners) listener();
  }

  /** @param {number} factor Of the span. @param {number} [about] The value that stays in place. */
  zoom(factor, about = this.lo + this.span / 2) {
    if (this.zooms) factor = Math.max(factor, this.narrowest / this.span);
    this.show(about - (about - this.lo) * factor, about + (this.hi - about) * factor);
  }

  /** @param {number} share Of the span. */
  pan(share) { this.show(this.lo + share * this.span, this.hi + share * this.span); }

  reset() { this.show(this.min, this.max); }
}

/** @param {number} value @param {number} lo @param {number} hi */
const clamp = (value, lo, hi) => Math.min(Math.max(value, lo), hi);

/**
 * Ticks at multiples of 1, 2 or 5 times a power of ten.
 * @param {number} lo
 * @param {number} hi
 * @param {number} count
 * @param {{size: number, name: string}} unit
 * @param {number} finest The least step.
 * @returns {[number, string][]}
 */
function roundTicks(lo, hi, count, unit, finest) {
  const rough = Math.max((hi - lo) / count, finest) / unit.size;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((m) => m * power >= rough) ?? 10);
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  /** @type {[number, string][]} */
  const ticks = [];
  for (let k = Math.ceil(lo / unit.size / step) + 0; k * step * unit.size <= hi; k++) { // + 0 turns -0 into 0
    ticks.push([k * step * unit.size, k === 0 ? '0' : `${number(k * step, decimals)} ${unit.name}`.trim()]);
  }
  return ticks;
}

/** @type {Ticker} */
const wholeTicks = (lo, hi, count) => roundTicks(lo, hi, count, {size: 1, name: ''}, 1);

/** @type {Ticker} */
const byteTicks = (lo, hi, count) => roundTicks(lo, hi, count, byteUnit(hi), 1);

/** @type {Ticker} */
const secondTicks = (lo, hi, count) => roundTicks(lo, hi, count, hi < 1 ? {size: 1e-3, name: 'ms'} : {size: 1, name: 's'}, 1e-6);

/** For an axis of base-ten logarithms. @type {Ticker} */
const decadeTicks = (lo, hi, count) => wholeTicks(lo, hi, count).map(([power]) => [power, power === 0 ? '1' : `1e${power}`]);

/**
 * Returns the index of the last value that is at most x, or -1.
 * @param {ArrayLike<number>} rising
 * @param {number} x
 */
function lastAtMost(rising, x) {
  let lo = 0, hi = rising.length;
  while (lo < hi) {
    const middle = (lo + hi) >>> 1;
    if (rising[middle] <= x) lo = middle + 1;
    else hi = middle;
  }
  return lo - 1;
}
