// @ts-check
/// <reference path="plot.js" />

/**
 * A quantity that is ys[i] from xs[i] on. Where that is undefined it is not known.
 * @typedef {{xs: ArrayLike<number>, ys: ArrayLike<number | undefined>}} Steps
 */

/** @param {Steps} steps @param {number} x */
const valueAt = (steps, x) => steps.ys[lastAtMost(steps.xs, x)];

/** Returns the highest value from lo to hi. @param {Steps} steps @param {number} lo @param {number} hi */
function highest({xs, ys}, lo, hi) {
  let most = 0;
  for (let i = Math.max(lastAtMost(xs, lo), 0); i < xs.length && xs[i] <= hi; i++) most = Math.max(most, ys[i] ?? 0);
  return most;
}

/**
 * Draws steps up to end, with a tint below. Where many fall in one pixel it
 * draws their lowest and highest, so no spike is lost.
 * @param {CanvasRenderingContext2D} c @param {Plot} plot @param {Steps} steps @param {number} end @param {string} colour
 */
function paintSteps(c, plot, {xs, ys}, end, colour) {
  const last = Math.min(plot.left(end), plot.width);
  const perPixel = plot.x.span / plot.width, lo = plot.x.lo;
  let i = lastAtMost(xs, lo);
  c.fillStyle = colour;
  for (let left = 0; left < last; left++) {
    let low = ys[i] ?? Infinity, high = ys[i] ?? -Infinity;
    for (const next = Math.min(lo + (left + 1) * perPixel, end); i + 1 < xs.length && xs[i + 1] <= next;) {
      const y = ys[++i] ?? NaN;
      if (y < low) low = y;
      if (y > high) high = y;
    }
    if (high < low) continue;
    const top = plot.top(high), bottom = plot.top(low);
    c.globalAlpha = 0.16;
    c.fillRect(left, bottom, 1, plot.height - bottom);
    c.globalAlpha = 1;
    c.fillRect(left, top - 0.75, 1, bottom - top + 1.5);
  }
}

/**
 * A card with live and reserved bytes over time.
 * @param {object} o
 * @param {Axis} o.x
 * @param {number} o.height
 * @param {() => {live: Steps, reserved: Steps, end: number}} o.history
 * @param {(x: number) => Record<string, string>} o.when Names a time.
 * @param {(c: CanvasRenderingContext2D, plot: Plot) => void} [o.decorate]
 */
function memoryCard({x, height, history, when, decorate}) {
  const shown = {reserved: true, live: true};
  const names = /** @type {const} */ (['reserved', 'live']);
  const y = new Axis('', byteTicks);
  const plot = new Plot({
    label: 'Live and reserved bytes over time', height, x, y,
    prepare() {
      const h = history();
      y.cover(0, 1.25 * Math.max(1, ...names.map((name) => (shown[name] ? highest(h[name], x.lo, Math.min(x.hi, h.end)) : 0))));
    },
    paint(c) {
      const h = history();
      for (const name of names) if (shown[name]) paintSteps(c, plot, h[name], h.end, themed(name));
      decorate?.(c, plot);
    },
    describe(at) {
      const h = history(), live = valueAt(h.live, at);
      if (at > h.end || live === undefined) return null;
      return {x0: at, facts: {...when(at), live: bytes(live), reserved: bytes(valueAt(h.reserved, at) ?? 0)}};
    },
  });
  const legend = el('div', 'legend', ...names.map((name) => choice('checkbox', swatch(`var(--${name})`, name), true, (on) => {
    shown[name] = on;
    plot.redraw();
  })));
  return {plot, element: card('Memory over time', x.zooms ? [legend, plot.tools()] : [legend], plot.element)};
}
